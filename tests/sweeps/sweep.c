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

#ifdef __SANITIZE_ADDRESS__
#define USUAL_STRIDE 29
#else
#define USUAL_STRIDE 7
#endif

/* What a trial's process tells the test's. */
static struct verdict {
    atomic_bool met_fault;
    bool gave_up;
    size_t blocks, descriptors;
} * verdict;

static enum shortage shortage;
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
    verdict->met_fault = true;
    return true;
}

bool allocation_fails(void) {
    return shortage == NO_MEMORY && call_fails(ENOMEM);
}

bool sqlite_allocation_fails(void) {
    static long count;
    bool is_tried = is_armed && (++count % stride == 0 || (persists && verdict->met_fault));
    return is_tried && allocation_fails();
}

bool write_fails(void) {
    return shortage != NO_MEMORY && call_fails(shortage == FULL_DISK ? ENOSPC : EIO);
}

void faults_begin(void) {
    is_armed = true;
}

bool faults_end(void) {
    is_armed = false;
    return verdict->met_fault;
}

int trial_number(void) {
    return failing_call;
}

void trial_give_up(void) {
    verdict->gave_up = true;
    _exit(EXIT_SUCCESS);
}

static _Noreturn void be_trial(const struct sweep *sweep) {
    blocks_watch();
    sweep->trial();
    verdict->blocks = blocks_in_use();
    for (int fd = 0; fd < DESCRIPTORS_LOOKED_AT; fd++)
        verdict->descriptors += fcntl(fd, F_GETFD) >= 0;
    _exit(EXIT_SUCCESS);
}

static void run_trial(const struct sweep *sweep) {
    *verdict = (struct verdict){0};
    pid_t child = fork();
    if (child == 0) be_trial(sweep);
    int status;
    if (waitpid(child, &status, 0) != child || status) {
        /* Any assertion here would take the place of the trial's. */
        fprintf(stderr, "the trial that fails call %d ended with status %#x\n", failing_call,
                (unsigned)status);
        _exit(EXIT_FAILURE);
    }
    ck_assert_msg(!verdict->gave_up || sweep->aftermath, "call %d aborts", failing_call);
    if (sweep->aftermath) sweep->aftermath();
}

void sweep_run(struct sweep sweep, int round) {
    verdict =
        mmap(NULL, sizeof *verdict, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ck_assert_ptr_ne(verdict, MAP_FAILED);
    shortage = SHORTAGE_OF(round);
    persists = round % 2;
    const char *asked = getenv("KILN_TEST_STRIDE");
    stride = asked ? strtol(asked, NULL, 10) : USUAL_STRIDE;
    ck_assert_int_gt(stride, 0);
    run_trial(&sweep);
    size_t blocks = verdict->blocks, descriptors = verdict->descriptors;
    do {
        failing_call++;
        run_trial(&sweep);
        ck_assert_msg(verdict->blocks <= blocks, "call %d leaks memory", failing_call);
        ck_assert_msg(verdict->descriptors <= descriptors, "call %d leaks a file", failing_call);
    } while (verdict->met_fault);
    ck_assert_msg(failing_call > 1, "the trial makes no call that could fail");
}
