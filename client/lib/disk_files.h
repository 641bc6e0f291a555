/* Answers about files from this process's disk, with this process's rights. */
#pragma once

#include "proto/files.h"

struct file_status disk_status(const char *path);

/* For these, a relative path starts from the open `folder`, or AT_FDCWD. */
struct file_status disk_status_in(int folder, const char *path);

/* The answer's content is in `content`, which is emptied first. Only regular files are opened. */
struct file_answer disk_read(int folder, const char *path, struct buffer *content);

/* For an absent path, the length of its shortest absent folder; 0 if its folder exists. */
uint32_t disk_absent_length(int folder, const char *path);
