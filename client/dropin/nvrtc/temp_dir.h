/* Programs named into a temporary directory, as CuPy's are, each into a new one.
 *
 * The daemon is given a stand-in of the same shape: /tmp/tmp4fq0/k.cu becomes /~~~/~~~~~~~/k.cu.
 * The real directory is put back in its questions about files, and in the log. So keys, dependency
 * sets and precompiled headers need know nothing of this. A base directory at the start is kept,
 * for the library to swap. */
#pragma once

#include <limits.h>

#include "client/lib/source.h"
#include "proto/message.h"

struct scratch {
    const char *name;
    size_t start;      /* of the part that is replaced */
    size_t dir_length; /* of that part, without the last slash */
    char placeholder[PATH_MAX];
};

/* False unless the name's directory is under a temporary directory. `name` is borrowed. */
bool scratch_find(const char *name, struct scratch *ret_scratch);

/* Why the stand-in will not do, or NULL: before the compile, and once its log is restored. */
const char *scratch_tie_in_request(const struct scratch *scratch, const struct source *source,
                                   struct text_list expressions);
const char *scratch_tie_in_result(const struct scratch *scratch, const struct outputs *outputs);

/* Each puts the real name, its directory, or as many of its parents as are there, in place of the
 * stand-in: at the start of a path, where the log names a file, or anywhere in a sentence of
 * Kiln's. */
void scratch_restore_path(const struct scratch *scratch, char *path);
void scratch_restore_log(const struct scratch *scratch, char *log);
void scratch_restore_sentence(const struct scratch *scratch, char *sentence);
