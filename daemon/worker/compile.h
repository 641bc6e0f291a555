/* One request, from its bytes to its answer: with a precompiled header where that is safe, and
 * without one where it is not. */
#pragma once

#include "daemon/worker/pch/pch.h"
#include "daemon/worker/tools/runner.h"

/* What a worker keeps from one request to the next. */
struct worker_state {
    enum tool_id tool;
    const struct runner *runner;
    struct pch_cache pchs;
    struct read_history reads;
};

/* Appends the OP_WORK_DONE payload. A source that does not compile is a success here. */
bool compile_handle(const struct stream *daemon, struct worker_state *state, struct slice work,
                    struct buffer *done, struct error *err);
