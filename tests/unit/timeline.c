/* The records of a run, and the time that they say was saved. Times here are in no real unit. */
#include "client/cli/timeline.h"

#include "tests/support/test.h"

static struct buffer records = {.limit = MIB};

static void add(enum record_kind kind, uint32_t pid, uint32_t parent, int64_t start, int64_t now) {
    run_record_encode(&records, &(struct run_record){kind, pid, parent, pid, start, .end_ns = now});
}

static void add_call(uint32_t pid, int64_t start, uint32_t thread, enum outcome outcome,
                     int64_t waited, int64_t tool) {
    run_record_encode(&records,
                      &(struct run_record){RECORD_SERVED, pid, 1, thread, start, .start_ns = start,
                                           .end_ns = start + waited, .waited_ns = waited,
                                           .tool_ns = tool, .outcome = outcome});
}

/* A child of process 1 that makes one call, and exits. */
static void add_process(uint32_t pid, int64_t start, enum outcome outcome, int64_t waited,
                        int64_t tool) {
    add_call(pid, start, pid, outcome, waited, tool);
    add(RECORD_EXIT, pid, 1, start, start + waited + 50);
}

static int64_t take_saved(void) {
    struct timeline timeline = timeline_read(buffer_slice(&records));
    int64_t saved = timeline_saved_ns(&timeline);
    timeline_free(&timeline);
    buffer_free(&records);
    return saved;
}

TEST(waits_in_series_add_up_and_parallel_ones_do_not) {
    add_process(2, 100, OUTCOME_HIT, 1, 1000);
    add_process(3, 200, OUTCOME_REMOTE, 10, 500);
    ck_assert_int_eq(take_saved(), 999 + 490);

    /* The two hits do not overlap, but the compiles would have. */
    add_process(2, 100, OUTCOME_HIT, 1, 1000);
    add_process(3, 120, OUTCOME_HIT, 1, 1000);
    add_process(4, 300, OUTCOME_HIT, 1, 100);
    ck_assert_int_eq(take_saved(), 999 + 99);

    add_call(2, 100, 2, OUTCOME_HIT, 1, 300);
    add_call(2, 100, 3, OUTCOME_HIT, 1, 500);
    add_call(2, 100, 2, OUTCOME_HIT, 1, 300);
    ck_assert_int_eq(take_saved(), 598);
    ck_assert_int_eq(take_saved(), 0);
}
END_TEST

TEST(a_hit_beside_a_miss_saves_nothing_and_waits_count_against_hits) {
    add_process(2, 100, OUTCOME_MISS, 1000, 1000);
    add_process(3, 500, OUTCOME_JOINED, 600, 1000);
    add_process(4, 1120, OUTCOME_HIT, 1, 1000);
    ck_assert_int_eq(take_saved(), 0);

    add_call(2, 100, 2, OUTCOME_MISS, 700, 0); /* its result was thrown away */
    add_call(2, 100, 2, OUTCOME_MISS, 50, 5000);
    add_call(2, 100, 2, OUTCOME_HIT, 1, 1000);
    ck_assert_int_eq(take_saved(), 299);
}
END_TEST

TEST(a_process_whose_end_was_not_seen_may_have_lasted_as_long_as_its_parent) {
    for (int parent_exits = 0; parent_exits < 2; parent_exits++) {
        add(parent_exits ? RECORD_EXIT : RECORD_START, 1, 0, 10, 150);
        add_call(2, 100, 2, OUTCOME_HIT, 1, 1000);
        add_process(3, 200, OUTCOME_HIT, 1, 1000);
        ck_assert_int_eq(take_saved(), parent_exits ? 2 * 999 : 999);
    }
}
END_TEST

TEST(a_record_that_is_cut_short_is_skipped) {
    add(RECORD_START, 7, 1, 100, 100);
    size_t size = records.size;
    for (size_t kept = 0; kept < size; kept++) {
        records.size = 0;
        add(RECORD_START, 7, 1, 100, 100);
        records.size = kept;
        add(RECORD_EXIT, 8, 1, 100, 200);
        add(RECORD_START, 9, 1, 100, 100);
        records.size -= size - kept;
        struct timeline timeline = timeline_read(buffer_slice(&records));
        ck_assert_uint_eq(timeline.record_count, 1);
        ck_assert_uint_eq(timeline.processes[0].pid, 8);
        timeline_free(&timeline);
    }
    buffer_free(&records);
}
END_TEST
