/* Fatbins: files that hold one program's code for several architectures. nvFatbin makes them. */
#pragma once

#include "client/cli/task.h"

/* Finds and loads nvFatbin. The error says how to get it. */
bool fatbin_load(struct error *err);

/* Call this after task_write. Tasks that differ only in their architecture share a fatbin,
 * which is written only if all of them succeeded. */
void fatbin_write_all(struct cli_task *tasks, size_t count);
