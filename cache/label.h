/* What people call an entry, and the words by which they pick entries. A label is never used to
 * find a result. */
#pragma once

#include "cache/digest.h"
#include "proto/message.h"

#define MIN_ID_DIGITS 4
#define MAX_PATTERN_LENGTH 4096 /* twice a label; a longer one matches nothing */

/* Each field is truncated to fit. */
struct label {
    char text[2048];   /* "binop.kernel<int, float>;other" for the program "src/binop.cu" */
    char program[256]; /* the start of `text`, unless kernels say more; may be "" */
    char arch[32];
};

/* Without name expressions, the kernels are those in `outputs`, which may be NULL. Where those name
 * none, as compressed IR does not, they are the kernels or other functions in the source. */
void label_make(const struct compile_request *request, const struct outputs *outputs,
                struct label *ret_label);

/* Whether this or an earlier release may have made the label. The request needs no source. */
bool label_describes(const char *text, const char *program, const char *arch,
                     const struct compile_request *request, const struct outputs *outputs);

/* The part of a label's text after its program. */
const char *label_kernels(const char *text, const char *program);

/* Whether the two lists have a kernel in common, whatever its arguments. */
bool kernels_overlap(const char *a, const char *b);

/* `pattern` may have * and ?, and its blanks do not count. It must match the whole label, its
 * program, or one kernel with or without its arguments and its program. */
bool label_matches(const char *text, const char *program, const char *pattern);

/* Whether the id starts with `word`, which must have at least MIN_ID_DIGITS. */
bool id_matches(const struct digest *id, const char *word);
