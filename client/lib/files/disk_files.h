/* Answers about files from disk, as this process sees them and with its rights. */
#pragma once

#include "proto/files.h"

/* Images with fixed times can hold different files under one status. So where a regular file may
 * be from an image, its ctime here has a tag of the mount added, and is only good for comparing. */
struct file_status disk_status(const char *path);

/* For the rest, a relative path starts from `dir`, which may be AT_FDCWD. */

/* The status as the kernel gives it, which is equal for one file under two mounts. */
struct file_status disk_plain_status(int dir, const char *path);

/* These four are for batches, each of which starts with file_systems_refresh. */
struct file_status disk_status_in(int dir, const char *path);

/* As disk_status_in, but does not follow a symlink at the end of the path. */
struct file_status disk_link_status(const char *path);

/* The answer's content is in `content`, which is emptied first. Only regular files are opened. */
struct file_answer disk_read(int dir, const char *path, struct buffer *content);

/* For a header that installed.h covers, whose status this process has fetched already. */
struct file_answer disk_read_installed(const char *path, struct buffer *content);

/* For an absent path, the length of its shortest absent directory; 0 if its directory exists. */
uint32_t disk_absent_length(int dir, const char *path);
