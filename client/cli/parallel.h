/* Running tasks for the entries that a command picks, as many at once as there are workers. */
#pragma once

#include "client/cli/query.h"

struct parallel_runner {
    const char *activity;
    size_t variants; /* tasks for each entry */

    const char *const *outcomes; /* their names, which include "skipped" and "error" */

    /* Runs on any thread, and must call set_outcome. */
    void (*task)(const struct parallel_runner *runner, const struct stored_entry *stored,
                 size_t variant, cJSON *result);

    /* Runs on the main thread, in the order of the entries. A result has the entry's `id`, `label`
     * and `arch`. Its outcome is "skipped" if it has no source, and "error" if it cannot be read.
     */
    void (*on_result)(struct parallel_runner *runner, const cJSON *result, size_t outcome,
                      struct report *report);
};

bool parallel_run(struct parallel_runner *runner, const struct arguments *arguments,
                  struct report *report);

void set_outcome(cJSON *result, const char *outcome, const char *detail);
