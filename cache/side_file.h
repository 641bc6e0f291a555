/* Files beside a store that only save time, and so may be lost at any moment. Each is written
 * whole, and ends with a u64 fingerprint of its content. A `dir` of "" has no such files. */
#pragma once

#include "base/bytes.h"

/* Leaves `content` empty if the file is absent, damaged or over the buffer's limit. */
void side_file_read(const char *dir, const char *name, struct buffer *content);

/* Appends the fingerprint to `content`. Makes no directory, and reports no failure. */
void side_file_write(const char *dir, const char *name, struct buffer *content);
