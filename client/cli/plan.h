/* The tasks that a `kiln compile` command line stands for: each source for each architecture. */
#pragma once

#include "client/cli/task.h"

struct plan {
    struct compile_args args;
    struct task *tasks; /* those of one source stand together */
    size_t count;
    bool is_many; /* by the form of the command */
};

/* Fails on wrong usage. Tasks have no architecture where none was given. Free the plan whatever
 * the result. */
bool plan_make(int argc, char **argv, struct plan *ret_plan, struct error *err);

/* Once the task has its architecture. */
void plan_name_output(const struct plan *plan, struct task *task);
void plan_free(struct plan *plan);
