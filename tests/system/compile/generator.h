/* Makes random programs from a seed, most of which compile. An episode is a set of headers, links
 * between them, a prelude and options. Its programs share those, and so can share a precompiled
 * header, but differ in name, parameters, body and name expressions. A parameter is a macro or a
 * typedef that the prelude or an option defines, and that the headers mostly leave alone.
 *
 * To cover something new, add a row to a table of generator_tables.h. */
#pragma once

#include "tests/support/harness.h"
#include "tests/system/compile/generator_tables.h"

enum { HEADER_COUNT = 4, FRAGMENTS_PER_HEADER = 4, MAX_PARAMETERS = 3, MAX_STEPS = 20 };

struct placed_fragment {
    const struct fragment *fragment;
    unsigned number, parameter;
    bool has_earlier; /* the prelude has the fragment's `earlier` */
};

struct parameter {
    const struct parameter_kind *kind;
    const char *definition, *value;
    size_t position; /* the step that it comes before, unless it is an option */
    bool is_absent;
    size_t reading_header; /* HEADER_COUNT if there is none */
};

struct prelude_plan {
    /* Each step is some whole lines, which are the same in every program. */
    struct step {
        const char *text;
        struct placed_fragment code; /* if that is what the text is */
    } steps[MAX_STEPS];
    size_t step_count, last_include;
    unsigned included;   /* a bit for each header */
    const char *closing; /* of a scope that the prelude leaves open, or "" */
};

struct episode {
    uint64_t seed, state;
    unsigned numbers_used;
    enum shape {
        SHAPE_PLAIN,
        SHAPE_NO_HEADERS,
        SHAPE_ONLY_INCLUDES,
        SHAPE_CHANGING_TAIL, /* the last include is tail.h, which is in memory */
        SHAPE_BODY_IN_TAIL,
    } shape;
    bool is_friendly; /* it has little that keeps a PCH from being used */
    bool is_simple;   /* plain, with a prelude of directives that seldom changes */
    bool is_noisy, is_cpp03, has_own_pch;
    const struct text_table *changing_option; /* or NULL */
    struct header {
        bool is_in_memory;
        const char *text;
        struct placed_fragment fragments[FRAGMENTS_PER_HEADER + MAX_PARAMETERS];
        size_t fragment_count;
    } headers[HEADER_COUNT];
    struct parameter parameters[MAX_PARAMETERS];
    size_t parameter_count;
    struct prelude_plan prelude;
    struct test_job job; /* what its programs have in common */
};

struct program {
    struct test_job job;
    struct test_job reference; /* the job without its own --pch, with which NVRTC can be wrong */
    bool has_new_value;        /* of a parameter that is defined before an include */
};

/* Writes the episode's files into the working directory. */
struct episode episode_begin(uint64_t seed);

/* May first change a header or the prelude. */
struct program episode_next_program(struct episode *episode);

/* Gives each header a new inode and time, as a new checkout would. */
void episode_copy_headers(const struct episode *episode);

/* The headers and the job as text, for a report. */
const char *episode_describe(const struct episode *episode, const struct test_job *job);
