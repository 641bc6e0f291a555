/* One compile that makes or uses a PCH, and the checks that its result is plain NVRTC's. */
#pragma once

#include "daemon/worker/task.h"

/* For both, the PCH covers the first `count` items of the task's prelude, whose deferred items are
 * marked. They return false, and set the task's reason, if the result must not be used. */

bool pch_run_using(struct compile_task *task, struct pch *pch, size_t count, int fd);

/* Fills in the rest of the PCH, and sets `ret_is_whole` if its image is all in the file. */
bool pch_run_making(struct compile_task *task, struct pch *pch, size_t count,
                    struct pch_access *file, bool *ret_is_whole);
