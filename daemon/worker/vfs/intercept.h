/* The worker defines libc's file calls itself, so NVRTC's calls land here and not on the disk. */
#pragma once

#include <stdio.h>
#include <sys/stat.h>

#include "daemon/worker/pch/pch.h"
#include "daemon/worker/vfs/reports.h"

/* Paths under here are NVRTC's own. No such directory exists. */
#define VIRTUAL_TEMP_DIR "/kiln-scratch"
#define PCH_PATH VIRTUAL_TEMP_DIR "/pch"

/* Part of every path that comes from the stand-in working directory. */
#define PLACEHOLDER_STEP "/\x01k"

struct interception {
    struct vfs *vfs;
    struct reports *reports;
    struct pch *pch; /* what PCH_PATH stands for, if anything */
    bool real_cwd;
};

/* Once, while files can still be opened. */
void intercept_prepare(void);

/* Outside these two, every file call fails. */
void intercept_begin(const struct interception *interception);
void intercept_end(void);

/* As their namesakes in libc. */
int intercept_stat(const char *path, struct stat *out);
int intercept_open(const char *path, int flags);
FILE *intercept_fopen(const char *path, const char *mode);
char *intercept_getcwd(char *out, size_t capacity);
int intercept_mkstemp(const char *pattern);
int intercept_remove(const char *path);

/* For a route that Kiln does not serve: it fails, and whatever comes of that is not cached. */
int intercept_refuse(const char *call);
