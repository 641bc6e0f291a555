/* The files that kernels have open, by numbers that are not the process's descriptors. The first
 * three are the standard streams. A failure is minus an errno. */
#pragma once

#include "client/gpu/allowed_dirs.h"

#define MAX_OPEN_FILES 256

/* In place of a result: a standard stream is not ready, and nothing was done. */
#define NOT_YET INT64_MIN

struct files {
    struct open_file {
        bool is_open, is_standard, at_end;
        int fd, failure;
    } table[MAX_OPEN_FILES];
};

void files_init(struct files *files);
void files_free(struct files *files);

/* `mode` has KILN_OPEN_ bits. */
int64_t files_open(struct files *files, const struct dirs *dirs, const char *path, uint64_t mode);

/* NULL unless it is open. */
struct open_file *files_find(struct files *files, int number);

int64_t open_file_close(struct open_file *file);
int64_t open_file_read(struct open_file *file, void *bytes, size_t size, int64_t offset);
int64_t open_file_write(struct open_file *file, const void *bytes, size_t size, int64_t offset);
