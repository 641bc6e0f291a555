/* A request's prelude: its -D and -U options, and its source up to the last #include that has only
 * directives and simple declarations before it. That is all that a precompiled header can cover. */
#pragma once

#include "proto/message.h"

#define BUILT_IN_TYPE_WORDS "bool char short int long signed unsigned float double"

enum item_kind {
    ITEM_DEFINE_OPTION,
    ITEM_UNDEFINE_OPTION,
    ITEM_INCLUDE, /* or a conditional group that has one */
    ITEM_MACRO,
    ITEM_TYPEDEF, /* of a built-in type */
    ITEM_OTHER,
    ITEM_KIND_COUNT
};

enum item_trait {
    ITEM_HAS_CODE = 1 << 0,
    ITEM_HAS_SYMBOL = 1 << 1,    /* it defines a function or a variable */
    ITEM_NEEDS_LINE = 1 << 2,    /* it could mean something else on another line */
    ITEM_NEEDS_PROGRAM = 1 << 3, /* or in a program of another name */
    ITEM_IS_QUIET = 1 << 4,      /* a macro whose definition cannot cause a diagnostic */
    ITEM_IS_DEFAULT = 1 << 5,    /* a macro that #ifndef and #endif enclose */
};

/* The compile goes through the prelude in stages. The first has the options, NVRTC's built-in
 * header and pre-includes. Each later stage ends with an ITEM_INCLUDE. */
enum { STAGE_OF_OPTIONS = 1, STAGE_OF_FIRST_LINE };

struct prelude_item {
    enum item_kind kind;
    unsigned traits;
    struct slice text; /* an option's value, or whole lines */
    struct slice name; /* what it defines, if it could be deferred; else empty */
    uint32_t line, line_count, stage;
    bool is_deferred; /* for the prelude's user to set */
};

struct prelude {
    struct prelude_item *items; /* options first */
    size_t count;

    /* The line of what keeps a later #include out of the prelude, or 0. */
    uint32_t obstacle_line;
};

/* The items point into the request. Without `allows_code`, the first declaration ends the prelude.
 */
struct prelude prelude_of(const struct compile_request *request, bool allows_code);
void prelude_free(struct prelude *prelude);

static inline bool item_is_option(const struct prelude_item *item) {
    return item->stage == STAGE_OF_OPTIONS;
}

/* The number of items up to the last option or #include among the first `count`. */
size_t prelude_trim(const struct prelude *prelude, size_t count);

/* The stage of the last of the first `count` items, which prelude_trim has given. */
uint32_t prelude_last_stage(const struct prelude *prelude, size_t count);

/* The item's text without the blanks around it. */
struct slice item_trimmed(const struct prelude_item *item);
