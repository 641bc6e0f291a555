/* The format of ~/.aws/config and ~/.aws/credentials:
 *
 *     # A comment has a line of its own.
 *     [KIND NAME]
 *     key = value
 *     group =
 *         key = a line that is indented further belongs to the value above
 *
 * Results are parts of the input, and have NULL for `at` where there is no such part. Of two with
 * the same name, the later counts. A line of any other form is skipped. */
#pragma once

#include "base/bytes.h"

/* The lines under that heading. With "" for `kind`, the heading is just the name. */
struct slice ini_section(struct slice file, const char *kind, const char *name);

/* `lines` is a section, or the value of a group. The key's case makes no difference. */
struct slice ini_value(struct slice lines, const char *key);

/* Copies a value, with a blank between its lines. False if it does not fit. */
bool ini_copy(struct slice value, char *out, size_t capacity);
