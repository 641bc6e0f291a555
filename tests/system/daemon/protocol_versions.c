/* Clients and daemons of protocol version 1, which has no settings and no environment. */
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "proto/endpoint.h"
#include "proto/limits.h"
#include "tests/support/host_programs.h"
#include "tests/support/service.h"
#include "tests/system/remote/nodes.h"

#define COMPILE ARGV(KILN, "compile", "k.cu", "--arch", "80")

static void send_old_hello(const struct stream *stream) {
    struct buffer payload = BUFFER_UP_TO(KIB);
    hello_encode(&payload, &(struct hello){1, "0.1.0", "here"});
    stream_send_buffer(stream, OP_HELLO, 0, &payload, &(struct error){0});
    buffer_free(&payload);
}

static _Noreturn void pass_frames(struct stream from, struct stream to, bool from_client) {
    struct frame frame;
    struct error err;
    while (stream_receive(&from, LIMIT_RESULT, &frame, &err)) {
        if (from_client && frame.opcode == OP_HELLO)
            send_old_hello(&to);
        else
            stream_send(&to, frame.opcode, frame.id, block_slice(frame.payload), &err);
        block_unref(frame.payload);
    }
    shutdown(to.out, SHUT_RDWR);
    _exit(0);
}

static _Noreturn void relay_all(int listener, const char *daemon_path) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGCHLD, SIG_IGN);
    for (;;) {
        struct stream client = STREAM_CLOSED, daemon = STREAM_CLOSED;
        client.in = client.out = accept(listener, NULL, NULL);
        daemon.in = daemon.out = endpoint_connect(daemon_path, &(struct error){0});
        if (fork() == 0) pass_frames(client, daemon, true);
        if (fork() == 0) pass_frames(daemon, client, false);
        stream_close(&client);
        stream_close(&daemon);
    }
}

/* Has the daemon at `daemon_path` answer at `path` as one of version 1, by having it agree on that
 * version. Its counts then show what such a daemon would have been sent. */
static void start_version_1_proxy(const char *path, const char *daemon_path) {
    struct sockaddr_un address;
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert(endpoint_address(path, &address, &(struct error){0}));
    ck_assert(bind(listener, (struct sockaddr *)&address, sizeof address) == 0 &&
              listen(listener, SOMAXCONN) == 0);
    if (fork() == 0) relay_all(listener, daemon_path);
    close(listener);
}

static long requests_at(const char *socket_path) {
    const char *server = format("KILN_SERVER=%s", socket_path);
    return json_number(parse_json(RUN("env", server, KILN, "stats", "--json").out), "requests");
}

enum { OWN, NAMED, SERVICE, KINDS };

/* Returns the socket of the daemon behind it. */
static const char *use_old_daemon(int kind) {
    char path[SOCKET_PATH_MAX] = "run/kiln/old.sock";
    const char *real = kind == SERVICE ? SERVICE_PATH : "real.sock";
    if (kind == SERVICE)
        start_service("");
    else
        RUN("env", "KILN_CACHE_PATH=behind", KILND, "--detach", "--socket", real);
    ck_assert(dir_make("run/kiln", &(struct error){0}));
    if (kind == OWN)
        ck_assert(
            endpoint_socket_path(getenv("KILN_CACHE_PATH"), ANY_CONTEXT, path, &(struct error){0}));
    else
        setenv(kind == NAMED ? "KILN_SERVER" : "KILN_SERVICE", path, 1);
    start_version_1_proxy(path, real);
    put_file("k.cu", kernel_storing("", "1"));
    return real;
}

static void leave_old_daemon(int kind, const char *real) {
    unsetenv("KILN_SERVER");
    setenv("KILN_SERVICE", "off", 1);
    if (kind == SERVICE)
        stop_service();
    else
        RUN("env", format("KILN_SERVER=%s", real), KILN, "stop");
    if (kind == OWN) remove_tree("kiln");
}

TEST_EACH(an_old_daemon_is_used_only_by_a_client_without_settings, KINDS) {
    const char *real = use_old_daemon(_i);
    ck_assert_int_eq(run_program(COMPILE).status, 0);
    ck_assert_int_eq(requests_at(real), 1);

    struct run run = run_program(joined(ARGV("env", "KILN_REMOTE_READ_ONLY=1"), COMPILE));
    ck_assert_int_eq(run.status, 0);
    ck_assert_int_eq(requests_at(real), 1);
    if (_i != SERVICE) {
        const char *complaint = "an older release, which would ignore your KILN_REMOTE";
        assert_contains(run.err, complaint);
        run = RUN("env", "KILN_REMOTE=off", KILN, "ls");
        ck_assert_int_eq(run.status, 3);
        assert_contains(run.err, complaint);
        assert_contains(RUN("env", "KILN_REMOTE=off", KILN, "run", "true").err, complaint);
    }
    if (_i == OWN)
        ck_assert_ptr_null(strstr(RUN("env", "KILN_REMOTE=off", KILN, "doctor").out, "`kilnd`"));
    leave_old_daemon(_i, real);
}

TEST_EACH(an_old_daemon_is_sent_no_request_with_an_environment, KINDS) {
    const char *real = use_old_daemon(_i);
    setenv("NVVM_IR_VER_CHK", "0", 1);
    struct run run = run_program(COMPILE);
    ck_assert_int_eq(run.status, 0);
    assert_contains(run.err, "an older release, which would ignore part of this request");
    RUN_KILN(0, "compile", "k.cu", "--arch", "80,90");
    struct test_job job = job_storing(2);
    expect_value(&job, KILN_MISS, 2);
    assert_contains(kiln_warning(), "an older release");
    kiln_disconnect();
    ck_assert_int_eq(requests_at(real), 0);
    leave_old_daemon(_i, real);
}

TEST(an_old_client_gets_the_daemons_own_settings) {
    use_remote(dir_url());
    struct stream stream = connect_raw();
    struct hello reply;
    send_old_hello(&stream);
    ck_assert(hello_decode(receive(&stream, OP_HELLO, NULL), &reply));
    ck_assert_uint_eq(reply.version, 1);
    send_source(&stream, 1, kernel_storing("", "1"));
    ck_assert_uint_eq(receive_result(&stream, NULL).outcome, OUTCOME_MISS);
    stream_close(&stream);
    restart_daemon();
    ck_assert_uint_eq(count_objects("shared"), 1);
}
