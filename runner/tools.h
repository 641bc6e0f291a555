/* What runner.c and the file of each tool have in common. */
#pragma once

#include "runner/runner.h"

typedef struct runner *runner_new_fn(const struct tool_library *library, struct error *err);
runner_new_fn nvrtc_runner_new, nvjitlink_runner_new;

/* A function of a tool, and the offset of the runner's field that is to point to it. */
struct tool_symbol {
    const char *name;
    size_t offset;
    bool required;
};

/* Fills those fields of `runner`. Returns the name of a required symbol that `library` lacks, or
 * NULL. */
const char *tool_symbols_bind(const struct tool_symbol *symbols, size_t count,
                              const struct tool_library *library, void *runner);

/* A tool's pair of functions that give one output. */
struct output_getter {
    int (*size)(void *handle, size_t *ret_size);
    int (*copy)(void *handle, char *out);
};

/* An absent output, which has size 0 or 1 or whose getter fails, leaves `out` empty. False if the
 * output exists but cannot be copied. */
bool output_getter_copy(const struct output_getter *getter, void *handle, struct buffer *out);
