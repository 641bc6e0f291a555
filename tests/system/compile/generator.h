/* Makes random programs that compile, from a seed. An episode is a set of headers, links between
 * them, leading directives and options. Its programs share those, and so can share a precompiled
 * header, but differ in name, body and name expressions.
 *
 * To cover something new, add a row to a table in generator_tables.c. */
#pragma once

#include "tests/support/harness.h"

enum { HEADER_COUNT = 4, FRAGMENTS_PER_HEADER = 4 };

/* A piece of C++ that may go into a header or a body. Each @ becomes a number that is unique in the
 * episode. Only `declaration` is required. */
struct fragment {
    const char *declaration;
    const char *value;      /* an int expression that uses it */
    const char *expression; /* a name expression */
    const char *later;      /* what a body may declare after it */
    unsigned rarity; /* a body takes it once in this many times that it is drawn, or always */
};

struct text_table {
    const char *const *rows;
    size_t count;
};

extern const struct fragment fragments[];
extern const size_t fragment_count;
extern const struct text_table header_frames, header_endings, pending_pragmas, gaps, body_starts,
    unfit_body_starts, leading_lines, program_names, archs, extra_options;

struct placed_fragment {
    const struct fragment *fragment;
    unsigned number;
};

struct episode {
    uint64_t seed, state;
    unsigned numbers_used;
    struct header {
        bool is_in_memory;
        const char *text;
        struct placed_fragment fragments[FRAGMENTS_PER_HEADER];
        size_t fragment_count;
    } headers[HEADER_COUNT];
    const char *leading;
    unsigned included;   /* a bit for each header that the leading directives include */
    struct test_job job; /* what its programs have in common */
};

/* Writes the episode's files into the working directory. */
struct episode episode_begin(uint64_t seed);

/* May first change a header or the leading directives. */
struct test_job episode_next_program(struct episode *episode);

/* The headers and the job as text, for a report. */
const char *episode_describe(const struct episode *episode, const struct test_job *job);
