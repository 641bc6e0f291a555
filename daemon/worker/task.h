/* One request in a worker, and the runs of the tool that it takes. */
#pragma once

#include "daemon/worker/pch/history.h"
#include "daemon/worker/pch/pch_cache.h"
#include "daemon/worker/tools/load.h"
#include "daemon/worker/vfs/include_graph.h"
#include "daemon/worker/vfs/intercept.h"

/* What a worker keeps from one request to the next. */
struct worker_state {
    enum tool_id tool;
    struct loaded_tool loaded;
    struct pch_cache pchs;
    bool probe_passed;
    uint64_t last_run_ns;
    struct includes_record *history;
};

struct compile_task {
    struct worker_state *state;
    struct compile_request request;
    bool offers_std_headers; /* the request's options have been given their directory */
    bool is_first_lto;
    bool real_cwd;
    struct vfs vfs;
    struct include_graph graph;
    struct prelude prelude;
    struct pch_keys keys;
    struct includes_record *record;

    struct compilation result;
    /* The time that a hit will save, so no more than the program's own run of the tool would take:
     * that of the last run, without writing a PCH, or waiting for files or for a processor. */
    uint32_t compile_ms;
    uint32_t pch_flags;
    struct pch_reason pch_reason;
    bool pch_has_failed; /* in a way that the next attempt should avoid */
};

/* Replaces the task's result. `request` is the task's own, or rewritten for the PCH. `pch` is NULL
 * for a run without one. */
void task_run(struct compile_task *task, const struct compile_request *request,
              struct pch_access *pch);

bool task_input_is_bad(const struct compile_task *task);

/* Fetches the files that the compile will likely read, in a few round trips. */
void task_read_ahead(struct compile_task *task);
void task_remember_reads(struct compile_task *task);
