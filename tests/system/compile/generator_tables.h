/* What the generator makes programs of. In a row, each @ becomes a number that is unique in the
 * episode, each $ the number of a parameter, and each ` a value that the table's comment names. */
#pragma once

#include <stddef.h>

/* A piece of C++ for a header, a prelude or a body. Only `declaration` is required. */
struct fragment {
    const char *declaration;
    const char *value;      /* an int expression that uses it */
    const char *expression; /* a name expression */
    const char *earlier;    /* what a prelude may declare before it, if it is in a header */
    const char *later;      /* what a body may declare after it */
    const char *misuse;     /* the same, but it gives a diagnostic that points back at it */
    unsigned rarity; /* a body takes it once in this many times that it is drawn, or always */
};

/* The rarity of fragments that give or control warnings. */
#define NOISY_RARITY 8

struct text_table {
    const char *const *rows;
    size_t count;
};

struct fragment_table {
    const struct fragment *rows;
    size_t count;
};

#define TABLE(name, ...)                                    \
    static const char *const name##_rows[] = {__VA_ARGS__}; \
    const struct text_table name = {name##_rows, COUNT_OF(name##_rows)}

#define FRAGMENT_TABLE(name) const struct fragment_table name = {name##_rows, COUNT_OF(name##_rows)}

struct parameter_kind {
    const struct text_table *definitions,
        *odd_definitions; /* one that starts with - is an option */
    const struct text_table *values;
    const struct fragment_table *readers; /* for a header */
    const struct text_table *misuses;     /* for a body */
    struct fragment use;                  /* for a body */
    const char *constant;                 /* an int constant that depends on it */
};

/* generator_tables.c */
extern const struct fragment_table fragments;
extern const struct text_table header_frames, header_endings, pending_pragmas, gaps, body_starts,
    unfit_body_starts, body_errors, program_names, ptx_archs, cubin_archs, extra_options,
    slow_options, log_options, register_limits, assembler_options, newer_than_cpp03;

/* generator_prelude_tables.c */
extern const struct parameter_kind object_macro, function_macro, type_alias, built_in_macro;
extern const struct fragment_table open_scopes;
extern const struct text_table leading_lines, odd_leading_lines, include_frames, fillers,
    prelude_errors;
