/* Why the compiler ran. Each request that compiles has one reason, which is counted and shown. */
#pragma once

#include "base/common.h"

enum reason {
    REASON_NONE,

    /* Misses: the result is stored. */
    REASON_NEW,
    REASON_NEW_KERNEL,
    REASON_COMPILER_CHANGED,
    REASON_SOURCE_CHANGED,
    REASON_HEADER_CHANGED,
    REASON_INPUT_CHANGED,
    REASON_OPTION_CHANGED,
    REASON_ENVIRONMENT_CHANGED,
    REASON_DIR_CHANGED,
    REASON_NAME_CHANGED,
    REASON_TEMPORARY_PATH,
    REASON_FILE_CHANGED,
    REASON_FILE_APPEARED,
    REASON_FILE_VANISHED,
    REASON_FILE_ALIASED,
    REASON_MADE_WITH_PCH,
    REASON_SUSPECT,
    REASON_DAMAGED,
    REASON_EVICTED,
    REASON_REMOVED,
    REASON_REPLACED,
    REASON_NOT_STORED,
    REASON_REMOTE_DAMAGED,
    REASON_UNTRUSTED,

    /* Bypasses: the result is not stored. */
    REASON_DISABLED,
    REASON_CLOCK,
    REASON_REPORT,
    REASON_UNKNOWN_OPTION,
    REASON_FILE_ERROR,
    REASON_FILE_ROUTE,
    REASON_COMPILER_FAILURE,
    REASON_UNSTATED_INPUT,
    REASON_OPAQUE_OPTION,

    REASON_COUNT
};

/* The name that programs read, such as "file_changed". */
const char *reason_name(enum reason reason);

/* REASON_NONE if there is none of that name. */
enum reason reason_named(const char *name);

/* Whether the reason says that no request with this key had been seen. Those reasons stand
 * together in the enum. */
static inline bool reason_is_new_key(enum reason reason) {
    return reason >= REASON_NEW && reason <= REASON_TEMPORARY_PATH;
}

struct explanation {
    enum reason reason;
    char text[508];
};

/* `subject` is the path or option at fault, or NULL. */
void explain(struct explanation *out, enum reason reason, const char *subject);

/* Appends the remark in parentheses. A miss's reason is all that most callers see of the cache. */
void explanation_add_remark(struct explanation *why, const char *remark);
