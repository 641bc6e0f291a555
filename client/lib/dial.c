#include "client/lib/dial.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/process.h"
#include "base/settings.h"
#include "base/text.h"
#include "client/lib/install.h"
#include "proto/endpoint.h"
#include "proto/limits.h"
#include "proto/message.h"

#define START_TIMEOUT_MS 20000
#define PATIENCE_MS 10000
#define EXEC_PATIENCE_MS 60000 /* the command may be logging in to another machine */
#define CHILD_EXIT_MS 3000

#define EXEC_PREFIX "exec:"

static _Thread_local struct error notice;

void line_close(struct line *line) {
    stream_close(&line->stream);
    if (line->child) process_finish(line->child, clock_monotonic_ms() + CHILD_EXIT_MS);
    line->child = 0;
}

static bool read_greeting(const struct line *line, struct error *err) {
    struct frame frame;
    struct hello reply;
    if (stream_receive(&line->stream, LIMIT_HELLO, &frame, err) != STREAM_FRAME) return false;
    bool ok = frame.opcode == OP_HELLO && hello_decode(block_slice(frame.payload), &reply) &&
              reply.version <= PROTOCOL_VERSION;
    if (frame.opcode == OP_ERROR)
        error_decode(block_slice(frame.payload), err);
    else if (!ok)
        error_set(err, ERROR_DAEMON, "the answer is not a Kiln daemon's");
    block_drop(frame.payload);
    return ok;
}

/* Closes the line on failure. */
static bool greet(struct line *line, int patience_ms, struct error *err) {
    line->stream.patience_ms = patience_ms;
    stream_limit_blocking(&line->stream, PING_AFTER_MS);
    /* Without a boot id, no other connection may be taken for the same machine. */
    char host[64];
    if (!file_first_line("/proc/sys/kernel/random/boot_id", host, sizeof host))
        text_format(host, sizeof host, "%d-%lld", gettid(), (long long)clock_wall_ns());
    struct buffer hello = BUFFER_UP_TO(LIMIT_HELLO);
    hello_encode(&hello, &(struct hello){PROTOCOL_VERSION, KILN_RELEASE, host});
    bool ok =
        stream_send_buffer(&line->stream, OP_HELLO, 0, &hello, err) && read_greeting(line, err);
    buffer_free(&hello);
    if (!ok) line_close(line);
    return ok;
}

static bool greet_socket(int fd, struct line *line, struct error *err) {
    *line = (struct line){.stream = STREAM_ON(fd)};
    return fd >= 0 && greet(line, PATIENCE_MS, err);
}

static bool dial_command(const char *const argv[], int stderr_fd, int patience_ms,
                         struct line *line, struct error *err) {
    int down[2] = {-1, -1}, up[2] = {-1, -1};
    bool ok = pipe2(down, O_CLOEXEC) == 0 && pipe2(up, O_CLOEXEC) == 0;
    for (int i = 0; i < 2; i++) {
        down[i] = fd_above_stdio(down[i]);
        up[i] = fd_above_stdio(up[i]);
        ok = ok && down[i] >= 0 && up[i] >= 0;
    }
    *line = (struct line){.stream = {.in = up[0], .out = down[1]}};
    ok = ok ? process_start(argv, (int[]){down[0], up[1], stderr_fd}, &line->child, err)
            : fail_errno(err, ERROR_IO, "cannot make pipes for %s", argv[0]);
    fd_close(&down[0]);
    fd_close(&up[1]);
    if (!ok) stream_close(&line->stream);
    return ok && greet(line, patience_ms, err);
}

static bool dial_named(const char *server, struct line *line, struct error *err) {
    const char *command = text_after(server, EXEC_PREFIX);
    if (!command) return greet_socket(endpoint_connect(server, err), line, err);
    char text[4096], *words[128];
    if (!text_format(text, sizeof text, "%s", command) ||
        !text_split_words(text, words, COUNT_OF(words)) || !words[0])
        return fail(err, ERROR_INVALID, "the command is empty, too long, or has an open quote");
    int stderr_fd = fcntl(STDERR_FILENO, F_GETFD) < 0 ? -1 : STDERR_FILENO;
    return dial_command((const char *const *)words, stderr_fd, EXEC_PATIENCE_MS, line, err);
}

static int connect_running(struct error *err) {
    char folder[PATH_MAX], path[SOCKET_PATH_MAX];
    endpoint_cache_folder(folder);
    int fd = endpoint_socket_path(folder, path, err) ? endpoint_connect_own(path, err) : -1;
    return fd >= 0 ? fd : endpoint_connect_holder(folder, path);
}

static const char *daemon_program(char room[PATH_MAX]) {
    return install_find("bin/kilnd", room) ? room : "kilnd";
}

static const char *first_line(struct buffer *output) {
    char *text = (char *)buffer_string(output);
    if (*text) text[strcspn(text, "\n")] = '\0';
    return text;
}

/* Of many that start at once, each prints the socket of the one that won. */
static int start_and_connect(struct error *err) {
    char room[PATH_MAX];
    struct process_output output;
    bool ran = process_run((const char *[]){daemon_program(room), "--detach", NULL},
                           START_TIMEOUT_MS, CAPTURE_LINE, &output, err);
    const char *socket_path = first_line(&output.out), *complaint = first_line(&output.err);
    int fd = *socket_path ? endpoint_connect_own(socket_path, err) : -1;
    if (ran && !*socket_path)
        error_set(err, ERROR_DAEMON, "%s", *complaint ? complaint : "kilnd ended without a word");
    process_output_free(&output);
    return fd;
}

static bool dial_own(struct line *line, struct error *err) {
    /* A second round, for a daemon that took our connection as it was leaving. */
    for (int round = 0; round < 2; round++) {
        int fd = connect_running(err);
        if (fd < 0 && (fd = start_and_connect(err)) < 0) return false;
        if (greet_socket(fd, line, err)) return true;
        if (err->code != ERROR_DAEMON) return false;
    }
    return false;
}

static bool dial_private(struct line *line, struct error *err) {
    char room[PATH_MAX];
    return dial_command((const char *[]){daemon_program(room), "--stdio", "--private", NULL}, -1,
                        START_TIMEOUT_MS, line, err);
}

bool dial(enum dial_mode mode, struct line *ret_line, struct error *err) {
    const char *server = setting_text(SETTING_SERVER);
    if (mode != DIAL_PRIVATE) notice.code = ERROR_NONE;
    if (mode != DIAL_PRIVATE && server) {
        if (dial_named(server, ret_line, &notice)) return true;
        if (mode == DIAL_MEANT) {
            error_set(err, ERROR_DAEMON, "cannot reach KILN_SERVER: %s", notice.text);
            notice.code = ERROR_NONE;
            return false;
        }
        error_prefix(&notice, "KILN_SERVER is not in use");
    }
    if (mode != DIAL_PRIVATE && dial_own(ret_line, err)) return true;
    if (mode == DIAL_SHARED) return fail(err, ERROR_DAEMON, "cannot reach a daemon: %s", err->text);
    /* The first failure tells more: a private daemon's complaints go nowhere. */
    struct error second;
    bool ok = dial_private(ret_line, mode == DIAL_PRIVATE ? err : &second);
    ret_line->is_private = true;
    if (ok) return true;
    error_set(err, err->code == ERROR_MEMORY ? ERROR_MEMORY : ERROR_DAEMON,
              "cannot start a daemon: %s", err->text);
    return false;
}

bool dial_running(struct line *ret_line, struct error *err) {
    const char *server = setting_text(SETTING_SERVER);
    int fd = server && !text_after(server, EXEC_PREFIX) ? endpoint_connect(server, err) : -1;
    if (fd < 0) fd = connect_running(err);
    if (fd < 0) err->code = ERROR_NONE;
    return greet_socket(fd, ret_line, err);
}

uint64_t dial_fingerprint(void) {
    char folder[PATH_MAX];
    endpoint_cache_folder(folder);
    const char *server = setting_text(SETTING_SERVER);
    return text_hash(text_hash(TEXT_HASH_START, folder), server ? server : "");
}

void dial_note_failure(const struct error *cause) {
    error_set(&notice, cause->code, "using a private daemon, because %s failed: %s",
              setting_text(SETTING_SERVER) ? "KILN_SERVER" : "the shared one", cause->text);
}

const char *dial_notice(void) {
    return notice.code ? notice.text : NULL;
}
