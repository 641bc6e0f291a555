/* Whether a request uses a PCH, makes one, or does without. */
#pragma once

#include "daemon/worker/task.h"

/* Returns false, and sets the task's reason, if the task must still be compiled without a PCH. */
bool compile_with_pch(struct compile_task *task);
