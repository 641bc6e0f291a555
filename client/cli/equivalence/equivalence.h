/* Whether two results of one request differ by more than NVRTC's own results do. */
#pragma once

#include "proto/message.h"

enum equivalence {
    EQUIVALENCE_IDENTICAL,
    EQUIVALENCE_EQUIVALENT,   /* equal but for internal names, the order of globals, or timings */
    EQUIVALENCE_INCONCLUSIVE, /* differing only in IR, where those cannot be isolated */
    EQUIVALENCE_DIFFERENT,
};

/* `ret_part` names what differs, or is NULL. */
enum equivalence equivalence_of(const struct outputs *a, const struct outputs *b,
                                const char **ret_part);
