#include "client/cli/timeline.h"

#include <stdlib.h>

#include "base/log.h"

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int64_t later(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static int64_t earlier(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static int by_process_and_thread(const void *first, const void *second) {
    const struct run_record *a = first, *b = second;
    if (a->pid != b->pid) return COMPARE(a->pid, b->pid);
    if (a->process_start_ns != b->process_start_ns)
        return COMPARE(a->process_start_ns, b->process_start_ns);
    return a->thread != b->thread ? COMPARE(a->thread, b->thread) : COMPARE(a->end_ns, b->end_ns);
}

/* A RECORD_REAPED sorts after the last program of its command, and joins that. */
static bool belongs_to(const struct run_record *record, const struct run_process *process) {
    if (record->pid != process->pid) return false;
    if (record->kind == RECORD_REAPED) return record->start_ns <= process->end_ns;
    return record->process_start_ns == process->records->process_start_ns;
}

static void add_record(struct run_process *process, const struct run_record *record) {
    bool has_start = record_is_wait(record) || !process->record_count;
    if (has_start && record->start_ns)
        process->start_ns = earlier(process->start_ns, record->start_ns);
    process->end_ns = later(process->end_ns, record->end_ns);
    if (record->kind == RECORD_EXIT || record->kind == RECORD_REAPED) process->end = END_EXIT;
    if (record->kind == RECORD_REAPED) process->reaped = record;
    process->record_count++;
}

static void find_processes(struct timeline *timeline) {
    struct run_process *process = NULL;
    for (size_t i = 0; i < timeline->record_count; i++) {
        const struct run_record *record = &timeline->records[i];
        if (!process || !belongs_to(record, process)) {
            process = &timeline->processes[timeline->process_count++];
            *process = (struct run_process){.pid = record->pid,
                                            .parent = record->parent,
                                            .command = record->command,
                                            .start_ns = record->process_start_ns,
                                            .end_ns = record->process_start_ns,
                                            .records = record};
        }
        add_record(process, record);
    }
}

/* The latest program of the parent's pid that started before the child; or NULL. */
static struct run_process *parent_of(const struct timeline *timeline,
                                     const struct run_process *child) {
    size_t low = 0, high = timeline->process_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const struct run_process *each = &timeline->processes[middle];
        if (each->pid == child->parent ? each->start_ns < child->start_ns
                                       : each->pid < child->parent)
            low = middle + 1;
        else
            high = middle;
    }
    struct run_process *found = low ? &timeline->processes[low - 1] : NULL;
    return found && found->pid == child->parent && found->start_ns < child->start_ns ? found : NULL;
}

static void note_execs(struct timeline *timeline) {
    for (size_t i = 1; i < timeline->process_count; i++) {
        struct run_process *next = &timeline->processes[i], *process = next - 1;
        if (process->end != END_NOT_SEEN || process->pid != next->pid ||
            process->end_ns > next->start_ns)
            continue;
        process->end = END_EXEC;
        process->end_ns = next->start_ns;
    }
}

/* A process is taken to last while its descendants do, and not to outlast its ancestors. */
static void estimate_unseen_ends(struct timeline *timeline) {
    for (size_t i = 0; i < timeline->process_count; i++) {
        struct run_process *process = &timeline->processes[i];
        process->latest_end_ns = process->end == END_NOT_SEEN ? INT64_MAX : process->end_ns;
        for (struct run_process *above = process; (above = parent_of(timeline, above));) {
            if (above->end == END_NOT_SEEN)
                above->end_ns = later(above->end_ns, process->end_ns);
            else if (above->end == END_EXIT && above->end_ns >= process->end_ns)
                process->latest_end_ns = earlier(process->latest_end_ns, above->end_ns);
        }
    }
}

struct timeline timeline_read(struct slice bytes) {
    struct buffer list = BUFFER_UP_TO(SIZE_MAX / 2);
    for (struct run_record record; run_record_next(&bytes, &record);)
        buffer_append(&list, &record, sizeof record);
    must_fit(&list);
    size_t count = list.size / sizeof(struct run_record);
    struct timeline timeline = {.records = (struct run_record *)list.at,
                                .processes = must(calloc(count + 1, sizeof(struct run_process))),
                                .record_count = count,
                                .start_ns = INT64_MAX};
    if (count) qsort(timeline.records, count, sizeof *timeline.records, by_process_and_thread);
    find_processes(&timeline);
    note_execs(&timeline);
    estimate_unseen_ends(&timeline);
    for (size_t i = 0; i < timeline.process_count; i++)
        timeline.start_ns = earlier(timeline.start_ns, timeline.processes[i].start_ns);
    return timeline;
}

void timeline_free(struct timeline *timeline) {
    free(timeline->records);
    free(timeline->processes);
}

/* The waits along one path through the run, as they were and as they would be without Kiln. */
struct waits {
    int64_t with_ns, without_ns;
};

static struct waits waits_added(struct waits a, struct waits b) {
    return (struct waits){a.with_ns + earlier(b.with_ns, INT64_MAX - a.with_ns),
                          a.without_ns + earlier(b.without_ns, INT64_MAX - a.without_ns)};
}

static struct waits waits_longest(struct waits a, struct waits b) {
    return (struct waits){later(a.with_ns, b.with_ns), later(a.without_ns, b.without_ns)};
}

static struct waits waits_of_longest_thread(const struct run_process *process) {
    struct waits longest = {0}, thread = {0};
    for (size_t i = 0; i < process->record_count; i++) {
        const struct run_record *record = &process->records[i];
        if (i && record->thread != record[-1].thread) thread = (struct waits){0};
        /* Only a hit saves time, even if a miss's own figures seem to say otherwise. */
        int64_t tool_ns =
            record_is_hit(record) ? record->tool_ns : earlier(record->tool_ns, record->waited_ns);
        thread = waits_added(thread, (struct waits){record->waited_ns, tool_ns});
        longest = waits_longest(longest, thread);
    }
    return longest;
}

struct step {
    const struct run_process *process;
    struct waits longest; /* of the paths through this step and those that end before it */
};

static int by_latest_end(const void *a, const void *b) {
    return COMPARE(((const struct step *)a)->process->latest_end_ns,
                   ((const struct step *)b)->process->latest_end_ns);
}

static struct waits longest_until(const struct step *steps, size_t count, int64_t time_ns) {
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (steps[middle].process->latest_end_ns <= time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? steps[low - 1].longest : (struct waits){0};
}

/* A path is a series of processes, each of which ended before the next one started. */
int64_t timeline_saved_ns(const struct timeline *timeline) {
    size_t count = timeline->process_count;
    struct step *steps = must(calloc(count + 1, sizeof *steps));
    for (size_t i = 0; i < count; i++) steps[i].process = &timeline->processes[i];
    qsort(steps, count, sizeof *steps, by_latest_end);
    struct waits longest = {0};
    for (size_t i = 0; i < count; i++) {
        struct waits before = longest_until(steps, i, steps[i].process->start_ns);
        struct waits through = waits_added(before, waits_of_longest_thread(steps[i].process));
        steps[i].longest = longest = waits_longest(longest, through);
    }
    free(steps);
    return longest.without_ns - longest.with_ns;
}
