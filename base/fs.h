/* Files, directories and descriptors. */
#pragma once

#include <limits.h>

#include "base/bytes.h"
#include "base/error.h"

/* Closes *fd unless it is -1, and sets it to -1. Preserves errno. */
void fd_close(int *fd);

/* Takes `fd` and returns it as a number above stderr's, so that a program that runs with a
 * standard stream closed does not print into it. -1 in, or on failure, gives -1. */
int fd_above_stdio(int fd);

/* Calls `visit` for each open descriptor from `first` up. Without /proc it finds none. glibc has
 * closefrom only from 2.34, and Linux has close_range only from 5.9. */
void fd_visit_from(int first, void (*visit)(int fd, void *context), void *context);
void fd_close_from(int first);

/* These survive EINTR and short transfers, and leave the cause in errno. Reading past the
 * buffer's limit is EFBIG. */
bool fd_read_all(int fd, struct buffer *out);
bool fd_write_all(int fd, struct slice bytes);

bool file_read(const char *path, struct buffer *out, struct error *err);

/* The first line of a small file, without its newline. False if there is none. */
bool file_first_line(const char *path, char *out, size_t capacity);

/* Replaces a regular file whole or not at all, keeping its mode and following symlinks. A device, a
 * pipe or an open descriptor such as /dev/stderr is appended to. */
bool file_replace(const char *path, struct slice bytes, struct error *err);

/* file_replace in steps, for a file too large for memory: begin, write to `fd`, and end. If it is
 * not `whole`, replacement_end leaves the old file and `err` as they were. */
struct replacement {
    int fd;
    const char *path;
    char target[PATH_MAX], temporary[PATH_MAX + 64];
};

bool replacement_begin(struct replacement *file, const char *path, struct error *err);
bool replacement_end(struct replacement *file, bool whole, struct error *err);

/* Appends in one write, so that processes do not cut into each other, and without waiting or
 * reporting. `flags` are more flags for open; a file that O_CREAT makes is for its owner alone. */
void file_append(const char *path, int flags, struct slice bytes);

/* Makes `path` and its missing parents, for the owner alone. */
bool dir_make(const char *path, struct error *err);
bool dir_make_with_mode(const char *path, unsigned mode, struct error *err);

/* The length of `path` up to and including its last slash; 0 if it has none. */
size_t path_dir_length(const char *path);

/* "a/./b/../c.h" becomes "a/c.h", by its letters alone: a symlink is not followed. */
void path_simplify(char *path);

/* Joins a relative path to the working directory, and resolves nothing. */
bool path_make_absolute(const char *path, char out[PATH_MAX]);

/* `relative`, seen from the directory that holds the file `anchor`, whose symlinks are resolved. */
bool path_beside(const char *anchor, const char *relative, char out[PATH_MAX]);
