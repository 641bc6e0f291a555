/* One request, from its bytes to its answer. */
#pragma once

#include "daemon/worker/task.h"

/* Appends the OP_WORK_DONE payload. A source that does not compile is a success here. */
bool compile_handle(const struct stream *daemon, struct worker_state *state, struct slice work,
                    struct buffer *done, struct error *err);
