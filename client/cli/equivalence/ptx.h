/* Reading PTX, and bringing it to a form in which two modules can be compared. */
#pragma once

#include "base/text.h"

/* Returns the next word, quoted string or single other character, and moves `*text` past it. Blanks
 * and comments are skipped. The token is empty at the end. */
struct slice ptx_next(const char **text);
struct slice ptx_peek(const char *text);
bool ptx_is_word_letter(uint8_t letter);

/* Appends `text` without the part of NVRTC's internal names that changes between compiles. */
void internal_names_blank(struct buffer *out, const char *text);

/* Appends `ptx` with its debug sections rewritten as statements that have labels and strings. PTX
 * spells them as bytes, in which names cannot be seen, and their entries refer to each other by
 * offsets that depend on the order of entries and on the length of every name. */
void ptx_debug_decode(struct buffer *out, const char *ptx);

/* Appends a normal form. It is equal for two modules only if one becomes the other by reordering
 * its top-level statements, renumbering its labels and unnamed globals one to one, and changing its
 * comments and the process id in its internal names. */
void ptx_normalize(struct buffer *out, const char *ptx);
