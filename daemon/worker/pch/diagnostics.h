/* NVRTC's log, with a PCH. What NVRTC says about the prelude is said only when the PCH is made, so
 * it is stored and put in front of each later log. */
#pragma once

#include "cache/source/prelude.h"

/* Removes NVRTC's line about making the PCH. Gives the size of what came before it, which is about
 * the prelude. False if there is no such line. */
bool diagnostics_split(struct buffer *log, size_t *ret_prelude_size);

/* Puts the prelude's part in front of the log of a compile that used the PCH. */
void diagnostics_join(struct buffer *log, struct slice prelude_part);

/* Whether the log refers to a line of `program` that is in one of the first `count` items, of those
 * that are deferred or of those that are not. It may say yes wrongly. */
bool diagnostics_refer_to(struct slice log, const char *program, const struct prelude *prelude,
                          size_t count, bool deferred);
