/* The files that kernels have open, by numbers that are not the process's descriptors. The first
 * three are the standard streams. A failure is minus an errno. */
#pragma once

#include <kiln_gpu.h>

#include "base/bytes.h"
#include "base/error.h"

#define MAX_OPEN_FILES 256

/* In place of a result: a standard stream is not ready, and nothing was done. */
#define WOULD_BLOCK INT64_MIN

struct file_table {
    struct open_file {
        bool is_open, is_standard, at_end;
        int fd, failure;
    } table[MAX_OPEN_FILES];
    struct buffer dirs; /* of struct allowed_dir; kernels can open files inside these alone */
    char *cwd;          /* where relative paths start; NULL if that is gone */
};

/* Allows the offer's directories. Free the table even on failure. */
bool file_table_init(struct file_table *files, const kiln_offer *offer, struct error *err);
void file_table_free(struct file_table *files);

/* `mode` has KILN_OPEN_ bits. */
int64_t file_table_open(struct file_table *files, const char *path, uint64_t mode);

/* NULL unless the file is open. */
struct open_file *file_table_find(struct file_table *files, int number);

int64_t open_file_close(struct open_file *file);
int64_t open_file_read(struct open_file *file, void *bytes, size_t size, int64_t offset);
int64_t open_file_write(struct open_file *file, const void *bytes, size_t size, int64_t offset);
