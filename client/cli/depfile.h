/* What the outputs depend on, as Make and Ninja read it. */
#pragma once

#include "client/cli/task.h"

/* `target` is NULL to name each task's own output. */
bool depfile_write(const char *path, const char *target, const struct cli_task *tasks, size_t count,
                   struct error *err);
