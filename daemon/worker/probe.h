/* NVIDIA supports a PCH only in the process that made it. So workers share PCHs only after a probe
 * of the NVRTC build: one worker leaves a small PCH in the directory, and another checks that it
 * gives the result of a plain compile. The verdict stays in the directory. */
#pragma once

#include "daemon/worker/task.h"

/* Takes this worker's next step in the probe, if there is no verdict yet. Returns whether the probe
 * has passed. */
bool probe_advance(const struct compile_task *task);
bool probe_has_failed(const struct compile_task *task);
