#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/fs.h"
#include "proto/stream.h"
#include "tests/support/test.h"

static struct stream near, far;
static struct error err;
static volatile sig_atomic_t interruptions;

/* Round 0 of each test uses a socket, and round 1 a pair of pipes. */
static void connect_ends(int use_pipes) {
    int a[2], b[2];
    if (use_pipes) {
        ck_assert(pipe(a) == 0 && pipe(b) == 0);
        near = (struct stream){.in = a[0], .out = b[1]};
        far = (struct stream){.in = b[0], .out = a[1]};
    } else {
        ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, a), 0);
        near = STREAM_ON(a[0]);
        far = STREAM_ON(a[1]);
    }
}

static void count_interruption(int signal) {
    (void)signal;
    interruptions++;
}

static void *echo(void *unused) {
    struct frame frame;
    struct error own;
    while (stream_receive(&far, GIB, &frame, &own)) {
        stream_send(&far, frame.opcode, frame.id, block_slice(frame.payload), &own);
        block_unref(frame.payload);
    }
    return unused;
}

TEST_EACH(frames_survive_signals_and_short_transfers, 2) {
    connect_ends(_i);
    struct slice big = slice_of_text(repeat('x', 4 * MIB));
    uint64_t seed = 1;
    for (size_t i = 0; i < big.size; i++)
        ((uint8_t *)big.at)[i] = (uint8_t)random_below(&seed, 256);
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, echo, NULL), 0);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_interruption}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    for (uint32_t id = 0; id < 8 || interruptions < 100; id++) {
        struct slice sent = {big.at, id % 2 ? big.size : id};
        struct frame frame;
        ck_assert(stream_send(&near, OP_FILES, id, sent, &err));
        ck_assert(stream_receive(&near, GIB, &frame, &err));
        ck_assert(frame.opcode == OP_FILES && frame.id == id &&
                  slice_equals(block_slice(frame.payload), sent));
        block_unref(frame.payload);
    }
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    stream_close(&near);
    pthread_join(thread, NULL);
}

TEST_EACH(a_clean_end_is_told_from_a_cut_frame, 2) {
    uint8_t bytes[FRAME_HEADER_SIZE + 3] = {0};
    frame_header_encode(bytes, OP_JSON, 1, 3);
    for (size_t size = 0; size < sizeof bytes; size++) {
        connect_ends(_i);
        ck_assert(fd_write_all(far.out, (struct slice){bytes, size}));
        stream_close(&far);
        ck_assert(!stream_receive(&near, KIB, &(struct frame){0}, &err));
        ck_assert_str_eq(err.text, size ? "the connection ended in the middle of a frame"
                                        : "the connection was closed");
        stream_close(&near);
    }
}

TEST_EACH(writing_to_a_closed_peer_raises_no_sigpipe, 2) {
    signal(SIGPIPE, SIG_DFL);
    connect_ends(_i);
    stream_close(&far);
    ck_assert(!stream_send(&near, OP_PING, 0, (struct slice){0}, &err));
    assert_contains(err.text, "Broken pipe");

    /* One that the program already had waiting is still its own. */
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGPIPE);
    sigprocmask(SIG_BLOCK, &set, NULL);
    raise(SIGPIPE);
    stream_send(&near, OP_PING, 0, (struct slice){0}, &err);
    sigpending(&set);
    ck_assert(sigismember(&set, SIGPIPE));
}

TEST_EACH(a_silent_peer_times_out, 2) {
    connect_ends(_i);
    near.timeout_ms = 20;
    fcntl(near.in, F_SETFL, O_NONBLOCK);
    fcntl(near.out, F_SETFL, O_NONBLOCK);
    ck_assert(!stream_receive(&near, KIB, &(struct frame){0}, &err));
    ck_assert_int_eq(err.code, ERROR_IO);
    ck_assert(!stream_send(&near, OP_FILES, 1, slice_of_text(repeat('x', 8 * MIB)), &err));
    assert_contains(err.text, "timed out");
}

TEST(a_frame_may_reach_the_limit_but_not_pass_it) {
    connect_ends(false);
    struct frame frame;
    ck_assert(stream_send(&far, OP_JSON, 1, slice_of_text("1234"), &err));
    ck_assert(stream_send(&far, OP_JSON, 1, slice_of_text("12345"), &err));
    ck_assert(stream_receive(&near, 4, &frame, &err));
    block_unref(frame.payload);
    ck_assert(!stream_receive(&near, 4, &frame, &err));
    ck_assert_int_eq(err.code, ERROR_LIMIT);
}
