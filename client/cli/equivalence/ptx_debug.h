/* PTX spells its debug information as bytes, in which names cannot be seen, and entries refer to
 * each other by offsets that depend on their order and on the length of every name. */
#pragma once

#include "base/bytes.h"

/* Starts the label that an entry gets in place of its offset. */
#define PTX_DEBUG_LABEL "$L__entry"

/* Appends `ptx` with its debug sections rewritten as statements that have labels and strings. */
void ptx_debug_decode(struct buffer *out, const char *ptx);
