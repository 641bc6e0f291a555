/* Searches of sources and headers for what bears on a precompiled header. */
#pragma once

#include "base/bytes.h"

/* Names, each with a bit for masks. */
#define MAX_NAMES 63
struct name_set {
    struct slice names[MAX_NAMES];
    size_t count;
};

/* The text may test whether a name is defined without spelling the name: a macro in it expands to
 * `defined`, or the scan could not follow the text. */
#define MENTIONS_ANY_NAME (UINT64_C(1) << MAX_NAMES)

/* The name's bit, or 0. */
uint64_t name_set_find(const struct name_set *set, struct slice name);

/* The names that the text spells, other than in comments or as parameters of macros. The result
 * may have too many names, but never too few. */
uint64_t find_mentions(struct slice text, const struct name_set *set);

struct include_line {
    struct slice name;
    bool is_quoted;
};

/* Finds the next line that looks like an #include of a literal name, even in a comment. */
bool include_line_next(struct slice *rest, struct include_line *ret);

/* Pragmas that apply to the next statement or declaration. */
#define NEXT_ITEM_PRAGMAS "unroll nv_exec_check_disable hd_warning_disable"

/* Whether the text has something that NVRTC gets wrong with a precompiled header. */
bool is_unfit_for_pch(struct slice text);

/* Whether the text names a file like the last part of `path`, as #include or #line would. */
bool quotes_file(struct slice text, const char *path);
