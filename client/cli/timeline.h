/* The records of one `kiln run`, put in order: its processes, and what each of them waited for. */
#pragma once

#include "proto/run_record.h"

struct run_process {
    uint32_t pid, parent;
    const char *command;
    int64_t start_ns, end_ns;

    /* If the end was not seen, `end_ns` is the last sign of the process or its descendants. */
    enum { END_NOT_SEEN, END_EXIT, END_EXEC } end;
    int64_t latest_end_ns;           /* it cannot have ended later */
    const struct run_record *reaped; /* NULL unless it was the command of a `kiln run` */

    const struct run_record *records; /* by thread, and then by time */
    size_t record_count;
};

struct timeline {
    struct run_record *records;
    struct run_process *processes; /* by pid, and then by time */
    size_t record_count, process_count;
    int64_t start_ns;
};

/* The timeline points into `bytes`. */
struct timeline timeline_read(struct slice bytes);
void timeline_free(struct timeline *timeline);

/* Whether the record is of a compile, a link or a request, and so has a wait. */
static inline bool record_is_wait(const struct run_record *record) {
    return record->kind == RECORD_SERVED || record->kind == RECORD_DIRECT ||
           record->kind == RECORD_LOST_TIME;
}

/* Whether the tool did not have to run for it. */
static inline bool record_is_hit(const struct run_record *record) {
    return record->kind == RECORD_SERVED && record->outcome != OUTCOME_MISS &&
           record->outcome != OUTCOME_BYPASS;
}

/* How much shorter the run was than without Kiln; negative if it was longer. Threads, and processes
 * that were alive together, are taken to wait side by side, so only the longest of them counts. */
int64_t timeline_saved_ns(const struct timeline *timeline);
