/* The worker defines libc's file calls itself, so NVRTC's calls land here and not on the disk. */
#pragma once

#include "daemon/worker/vfs/snapshot.h"

/* Paths under here are NVRTC's own. No such directory exists. */
#define VIRTUAL_TEMP_DIR "/kiln-scratch"
#define PCH_PATH VIRTUAL_TEMP_DIR "/pch"

/* Part of every path that comes from the placeholder working directory. */
#define PLACEHOLDER_STEP "/\x01k"

struct interception {
    struct vfs *vfs;
    int pch_fd;                 /* the file at PCH_PATH */
    struct snapshot *pch_files; /* set when NVRTC writes that file; NULL if there is no PCH */
    bool real_cwd;
};

/* Call it once, while files can still be opened. */
void intercept_prepare(void);

/* While there is no vfs, every file call fails. */
void intercept_set(struct interception interception);

/* Files that options such as --time tell NVRTC to write are kept in memory. This appends them in
 * the form of outputs.reports, and forgets them. */
void intercept_take_reports(struct buffer *out);
