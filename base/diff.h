/* Differences between texts, by line. */
#pragma once

#include "base/bytes.h"

/* Appends the hunks of a unified diff, with NULs spelled \x00. Sets out->error if out of memory. */
void diff_append(struct buffer *out, struct slice old, struct slice new);
