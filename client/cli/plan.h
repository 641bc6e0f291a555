/* The tasks that a `kiln compile` command line stands for: each source for each architecture. */
#pragma once

#include "client/cli/task.h"

struct compile_plan {
    struct compile_args args;
    struct cli_task *tasks; /* the tasks of one source are adjacent */
    size_t count;
    bool is_many; /* several files or architectures, or --each */
};

/* Fails on wrong usage. Tasks have no architecture where none was given. Free the plan whatever
 * the result. */
bool plan_make(const struct arguments *arguments, struct compile_plan *ret_plan, struct error *err);

/* Call this once the task has its architecture. */
void plan_name_output(const struct compile_plan *plan, struct cli_task *task);
void plan_free(struct compile_plan *plan);
