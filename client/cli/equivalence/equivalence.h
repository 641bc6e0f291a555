/* Whether two results of one request differ by more than NVRTC's own results do. */
#pragma once

#include "proto/message.h"

enum equivalence {
    LIKENESS_IDENTICAL,
    LIKENESS_EQUIVALENT,   /* but for internal names, the order of globals, or timings */
    LIKENESS_INCONCLUSIVE, /* only in IR, where those cannot be told from the rest */
    LIKENESS_DIFFERENT,
};

/* `ret_part` names what differs, or is NULL. */
enum equivalence equivalence_of(const struct outputs *a, const struct outputs *b,
                                const char **ret_part);
