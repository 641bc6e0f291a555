/* The functions that a source defines, by its text alone. Macros are not expanded and dead branches
 * are not skipped, so the names are good for labels and for nothing else. */
#pragma once

#include "base/bytes.h"

/* From the kind that says least about a source to the kind that says most. */
enum definition_kind {
    DEFINITION_HELPER, /* static or inline, or a template */
    DEFINITION_EXTERNAL,
    DEFINITION_EXTERN_C,
    DEFINITION_KERNEL,
};

struct definition {
    enum definition_kind kind;
    struct slice name;
};

/* Takes the text up to the end of the next function off `rest`. Members of classes are skipped. */
bool definition_next(struct slice *rest, struct definition *ret);
