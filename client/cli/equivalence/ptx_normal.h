/* A normal form of PTX, for comparing. It is equal for two modules only if one becomes the other by
 * reordering its top-level statements, renumbering its labels and unnamed globals one to one, and
 * changing its comments and the process id in its internal names. */
#pragma once

#include "base/bytes.h"

void ptx_normalize(struct buffer *out, const char *ptx);
