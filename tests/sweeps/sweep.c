#include "tests/sweeps/sweep.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/sweeps/wrappers.h"

#define DESCRIPTORS_LOOKED_AT 64

/* One in this many of SQLite's allocations is the first to fail. */
#define SHORT_RUN_STRIDE 43
#define LONG_RUN_STRIDE 7

/* What a trial's process tells the test's. */
static struct trial_report {
    atomic_bool met_fault;
    bool aborted;
    size_t blocks, descriptors;
} * report;

static enum fault_kind fault_kind;
static bool persists;
static long stride;
static int failing_call; /* counted from 1, so 0 is none */
static atomic_int calls;
static atomic_bool is_armed;

/* One test here is thousands of processes. */
__attribute__((constructor)) static void allow_more_time(void) {
    setenv("CK_TIMEOUT_MULTIPLIER", "5", false);
}

static bool call_fails(int cause) {
    if (!is_armed || !failing_call) return false;
    int call = ++calls;
    if (persists ? call < failing_call : call != failing_call) return false;
    errno = cause;
    report->met_fault = true;
    return true;
}

bool allocation_fails(void) {
    return fault_kind == NO_MEMORY && call_fails(ENOMEM);
}

bool sqlite_allocation_fails(void) {
    static long count;
    bool is_tried = is_armed && (++count % stride == 0 || (persists && report->met_fault));
    return is_tried && allocation_fails();
}

bool write_fails(void) {
    return fault_kind != NO_MEMORY && call_fails(fault_kind == FULL_DISK ? ENOSPC : EIO);
}

void faults_begin(void) {
    is_armed = true;
}

bool faults_end(void) {
    is_armed = false;
    return report->met_fault;
}

int trial_number(void) {
    return failing_call;
}

void trial_abort(void) {
    report->aborted = true;
    _exit(EXIT_SUCCESS);
}

static _Noreturn void run_trial_and_exit(const struct fault_sweep *sweep) {
    blocks_watch();
    sweep->trial();
    report->blocks = blocks_in_use();
    for (int fd = 0; fd < DESCRIPTORS_LOOKED_AT; fd++)
        report->descriptors += fcntl(fd, F_GETFD) >= 0;
    _exit(EXIT_SUCCESS);
}

static void run_trial(const struct fault_sweep *sweep) {
    *report = (struct trial_report){0};
    pid_t child = fork();
    if (child == 0) run_trial_and_exit(sweep);
    int status;
    if (waitpid(child, &status, 0) != child || status) {
        /* Any assertion here would take the place of the trial's. */
        fprintf(stderr, "the trial that fails call %d ended with status %#x\n", failing_call,
                (unsigned)status);
        _exit(EXIT_FAILURE);
    }
    ck_assert_msg(!report->aborted || sweep->after_trial, "call %d aborts", failing_call);
    if (sweep->after_trial) sweep->after_trial();
}

void sweep_run(struct fault_sweep sweep, int round) {
    report = mmap(NULL, sizeof *report, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ck_assert_ptr_ne(report, MAP_FAILED);
    fault_kind = FAULT_KIND_OF(round);
    persists = round % 2;
    stride = (long)number_from_environment("KILN_TEST_STRIDE",
                                           is_long_run() ? LONG_RUN_STRIDE : SHORT_RUN_STRIDE);
    ck_assert_int_gt(stride, 0);
    run_trial(&sweep);
    size_t blocks = report->blocks, descriptors = report->descriptors;
    do {
        failing_call++;
        run_trial(&sweep);
        ck_assert_msg(report->blocks <= blocks, "call %d leaks memory", failing_call);
        ck_assert_msg(report->descriptors <= descriptors, "call %d leaks a file", failing_call);
    } while (report->met_fault);
    ck_assert_msg(failing_call > 1, "the trial makes no call that could fail");
}
