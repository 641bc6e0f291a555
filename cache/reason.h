/* Why NVRTC ran. Each request that compiles has one reason, which is counted and shown. */
#pragma once

#include "base/common.h"

enum reason {
    REASON_NONE,

    /* Misses: the result is stored. */
    REASON_NEW,
    REASON_FILE_CHANGED,
    REASON_FILE_APPEARED,
    REASON_FILE_VANISHED,
    REASON_FILE_ALIASED,
    REASON_MADE_WITH_PCH,
    REASON_DAMAGED,

    /* Bypasses: it is not. */
    REASON_DISABLED,
    REASON_CLOCK,
    REASON_REPORT,
    REASON_UNKNOWN_OPTION,
    REASON_FILE_ERROR,
    REASON_FILE_ROUTE,
    REASON_COMPILER_FAILURE,
    REASON_UNSTATED_INPUT,
    REASON_TILE_IR,

    REASON_COUNT
};

/* For programs, such as "file_changed". */
const char *reason_name(enum reason reason);

struct explanation {
    enum reason reason;
    char text[508];
};

/* `subject` is the path or option at fault, or NULL. */
void explain(struct explanation *out, enum reason reason, const char *subject);
