#include "client/lib/conn/connect.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/process.h"
#include "base/settings.h"
#include "base/text.h"
#include "client/lib/conn/conn_settings.h"
#include "client/lib/toolkit/install.h"
#include "proto/client_settings.h"
#include "proto/endpoint.h"
#include "proto/message.h"

#define START_TIMEOUT_MS 20000
#define TIMEOUT_MS 10000
#define EXEC_TIMEOUT_MS 60000  /* the command may be logging in to another machine */
#define COMPARE_TIMEOUT_MS 500 /* for a greeting that is only wanted for a warning */
#define CHILD_EXIT_MS 3000

#define EXEC_PREFIX "exec:"

static _Thread_local struct error notice;

void daemon_conn_close(struct daemon_conn *conn) {
    stream_close(&conn->stream);
    if (conn->child) process_finish(conn->child, clock_monotonic_ms() + CHILD_EXIT_MS);
    conn->child = 0;
}

void daemon_conn_read_final_error(const struct daemon_conn *conn, struct error *err) {
    struct frame frame;
    struct error ignored;
    while (err->code == ERROR_DAEMON && stream_wait(&conn->stream, 0) &&
           stream_receive(&conn->stream, LIMIT_RESULT, &frame, &ignored) == STREAM_FRAME) {
        if (frame.opcode == OP_ERROR && frame.id == 0)
            error_decode(block_slice(frame.payload), err);
        block_unref(frame.payload);
    }
}

static void take_greeting(struct daemon_conn *conn, const struct hello_reply *hello_reply) {
    struct offer *offer = &conn->offer;
    conn->is_service = offer->is_there = hello_reply->flags & HELLO_SERVICE;
    conn->is_activated = hello_reply->flags & HELLO_ACTIVATED;
    conn->version = hello_reply->hello.version;
    conn->dir_tag = hello_reply->dir_tag;
    conn->mounts_tag = hello_reply->mounts_tag;
    daemon_conn_take_setting_tags(conn, hello_reply->setting_tags);
    for (struct reader in = reader_of(hello_reply->compiler_tags);
         in.left && !in.bad && offer->count < LIMIT_COMPILERS;)
        offer->compilers[offer->count++] = reader_u64(&in);
}

static bool read_greeting(struct daemon_conn *conn, struct error *err) {
    struct frame frame;
    struct hello_reply reply;
    if (stream_receive(&conn->stream, LIMIT_HELLO, &frame, err) != STREAM_FRAME) {
        /* Any text reads as the size of a huge frame. */
        if (conn->child && err->code == ERROR_LIMIT)
            error_set(err, ERROR_DAEMON,
                      "the command printed text where a daemon should answer; a login script "
                      "must print nothing");
        return false;
    }
    bool ok = frame.opcode == OP_HELLO && hello_reply_decode(block_slice(frame.payload), &reply) &&
              reply.hello.version <= PROTOCOL_VERSION;
    if (ok)
        take_greeting(conn, &reply);
    else if (frame.opcode == OP_ERROR)
        error_decode(block_slice(frame.payload), err);
    else
        error_set(err, ERROR_DAEMON, "the answer is not a Kiln daemon's");
    block_unref(frame.payload);
    return ok;
}

/* Closes the line on failure. */
static bool greet(struct daemon_conn *conn, int timeout_ms, struct error *err) {
    conn->stream.timeout_ms = timeout_ms;
    stream_limit_blocking(&conn->stream, PING_AFTER_MS);
    /* Without a boot id, no other connection may be taken for the same machine. */
    char host[64];
    if (!file_first_line("/proc/sys/kernel/random/boot_id", host, sizeof host))
        text_format(host, sizeof host, "%d-%lld", gettid(), (long long)clock_wall_ns());
    struct buffer hello = BUFFER_UP_TO(LIMIT_HELLO);
    hello_encode(&hello, &(struct hello){PROTOCOL_VERSION, KILN_RELEASE, host});
    bool ok = stream_send_buffer(&conn->stream, OP_HELLO, 0, &hello, err);
    if (!ok) daemon_conn_read_final_error(conn, err);
    ok = ok && read_greeting(conn, err);
    buffer_free(&hello);
    if (!ok) daemon_conn_close(conn);
    return ok;
}

static bool greet_socket(int fd, struct daemon_conn *conn, struct error *err) {
    *conn = (struct daemon_conn){.stream = STREAM_ON(fd)};
    return fd >= 0 && greet(conn, TIMEOUT_MS, err);
}

/* Closes the line on failure. */
static bool send_settings(struct daemon_conn *conn, bool is_named, struct error *err) {
    if (daemon_conn_send_settings(conn, is_named, err)) return true;
    daemon_conn_close(conn);
    return false;
}

/* With no connection at all, errno says why. */
static bool dial_socket(const char *path, int (*connect_to)(const char *, struct error *),
                        struct daemon_conn *conn, struct error *err) {
    for (int round = 0; round < MAX_DAEMON_TRIES; round++) {
        int fd = connect_to(path, err);
        if (greet_socket(fd, conn, err)) return true;
        if (fd < 0) return false;
        if (err->code != ERROR_DAEMON) break;
    }
    errno = EPROTO;
    return false;
}

static bool dial_command(const char *const argv[], int stderr_fd, int timeout_ms,
                         struct daemon_conn *conn, struct error *err) {
    int down[2] = {-1, -1}, up[2] = {-1, -1};
    bool ok = pipe2(down, O_CLOEXEC) == 0 && pipe2(up, O_CLOEXEC) == 0;
    for (int i = 0; i < 2; i++) {
        down[i] = fd_above_stdio(down[i]);
        up[i] = fd_above_stdio(up[i]);
        ok = ok && down[i] >= 0 && up[i] >= 0;
    }
    *conn = (struct daemon_conn){.stream = {.in = up[0], .out = down[1]}};
    ok = ok ? process_start(argv, (int[]){down[0], up[1], stderr_fd}, &conn->child, err)
            : fail_errno(err, ERROR_IO, "cannot make pipes for %s", argv[0]);
    fd_close(&down[0]);
    fd_close(&up[1]);
    if (!ok) stream_close(&conn->stream);
    return ok && greet(conn, timeout_ms, err);
}

static bool dial_named(const char *server, struct daemon_conn *conn, struct error *err) {
    const char *command = text_after(server, EXEC_PREFIX);
    if (!command) return dial_socket(server, endpoint_connect, conn, err);
    char text[4096], *words[128];
    if (!text_format(text, sizeof text, "%s", command) ||
        !text_split_words(text, words, COUNT_OF(words)) || !words[0])
        return fail(err, ERROR_INVALID, "the command is empty, too long, or has an open quote");
    int stderr_fd = fcntl(STDERR_FILENO, F_GETFD) < 0 ? -1 : STDERR_FILENO;
    return dial_command((const char *const *)words, stderr_fd, EXEC_TIMEOUT_MS, conn, err);
}

static int connect_running(struct error *err) {
    char dir[PATH_MAX], path[SOCKET_PATH_MAX];
    endpoint_cache_dir(dir);
    int fd = endpoint_socket_path(dir, path, err) ? endpoint_connect_own(path, err) : -1;
    return fd >= 0 ? fd : endpoint_connect_holder(dir, dir, path);
}

static const char *daemon_program(char room[PATH_MAX]) {
    return install_find("bin/kilnd", room) ? room : "kilnd";
}

static const char *first_line(struct buffer *output) {
    char *text = (char *)buffer_string(output);
    if (*text) text[strcspn(text, "\n")] = '\0';
    return text;
}

/* Warnings, the loader's too, may come before a complaint. */
static const char *last_line(struct buffer *output) {
    if (output->size && output->at[output->size - 1] == '\n') output->size--;
    const char *text = buffer_string(output), *newline = strrchr(text, '\n');
    return newline ? newline + 1 : text;
}

/* Of many that start at once, each prints the socket of the one that won. One that says why it
 * cannot start is `hopeless`; one that says nothing was killed. */
static int start_and_connect(bool *ret_hopeless, struct error *err) {
    char room[PATH_MAX];
    struct process_output output;
    bool ran = process_run((const char *[]){daemon_program(room), "--detach", NULL},
                           START_TIMEOUT_MS, CAPTURE_LINE, &output, err);
    const char *socket_path = first_line(&output.out), *complaint = last_line(&output.err);
    int fd = *socket_path ? endpoint_connect_own(socket_path, err) : -1;
    if (ran && !*socket_path)
        error_set(err, ERROR_DAEMON, "%s", *complaint ? complaint : "kilnd ended without a word");
    *ret_hopeless = !*socket_path && (!ran || *complaint);
    process_output_free(&output);
    return fd;
}

/* systemd has an environment of its own, so its daemon may have another cache directory. */
static bool dial_unit(struct daemon_conn *conn) {
    char dir[PATH_MAX], path[SOCKET_PATH_MAX];
    if (setting_value(SETTING_CACHE_PATH).source == FROM_VARIABLE ||
        !endpoint_unit_socket_path(path) ||
        !dial_socket(path, endpoint_connect_own, conn, &(struct error){0}))
        return false;
    endpoint_cache_dir(dir);
    if (conn->dir_tag == hello_tag(dir)) return true;
    daemon_conn_close(conn);
    return false;
}

static bool greet_own(struct daemon_conn *conn, bool *ret_hopeless, struct error *err) {
    int fd = connect_running(err);
    if (fd < 0 && dial_unit(conn)) return true;
    if (fd < 0) fd = start_and_connect(ret_hopeless, err);
    return greet_socket(fd, conn, err);
}

static bool dial_own(struct daemon_conn *conn, struct error *err) {
    for (int round = 0; round < MAX_DAEMON_TRIES; round++) {
        bool hopeless = false;
        if (greet_own(conn, &hopeless, err) && send_settings(conn, false, err)) return true;
        if (hopeless || err->code != ERROR_DAEMON) return false;
    }
    return false;
}

static bool dial_private(struct daemon_conn *conn, struct error *err) {
    char room[PATH_MAX];
    const char *const argv[] = {daemon_program(room), "--stdio", "--private", NULL};
    return dial_command(argv, -1, START_TIMEOUT_MS, conn, err) && send_settings(conn, false, err);
}

static bool is_offered(const struct offer *offer, uint64_t compiler) {
    for (size_t i = 0; i < offer->count; i++)
        if (offer->compilers[i] == compiler) return true;
    return offer->is_there && !compiler;
}

bool daemon_conn_suits(const struct daemon_conn *conn,
                       const struct connect_options *connect_options) {
    if (connect_options->mode == CONNECT_PRIVATE) return false;
    if (conn->is_substitute) return connect_options->mode != CONNECT_NO_FALLBACK;
    return conn->is_service ==
           (!connect_options->shuns_service && is_offered(&conn->offer, connect_options->compiler));
}

bool daemon_conn_accepts(const struct daemon_conn *conn, uint32_t opcode, struct slice payload,
                         struct error *err) {
    if (conn->version == PROTOCOL_VERSION || conn->version >= message_version(opcode, payload))
        return true;
    bool is_own = !conn->is_service && !setting_text(SETTING_SERVER);
    return fail(err, ERROR_PROTOCOL,
                "the daemon is an older release, which would ignore part of this request; %s",
                is_own ? "run `kiln stop`" : "upgrade it");
}

/* KILN_SERVER, else the service. It fails with no notice if there is neither, and if the settings
 * call for the user's own daemon in place of the service. */
static bool dial_appointed(struct daemon_conn *conn) {
    const char *server = setting_text(SETTING_SERVER), *service = endpoint_service_path();
    if (server) return dial_named(server, conn, &notice) && send_settings(conn, true, &notice);
    if (!service || geteuid() == OVERFLOW_USER) return false;
    if (dial_socket(service, endpoint_connect_service, conn, &notice)) {
        notice.code = ERROR_NONE;
        return send_settings(conn, false, &(struct error){0});
    }
    /* A socket that is closed to this user is not meant for them. */
    if (errno == ENOENT || errno == ENOTDIR || errno == ECONNREFUSED || errno == EACCES)
        notice.code = ERROR_NONE;
    return false;
}

static const char *name_of_appointed(void) {
    return setting_text(SETTING_SERVER) ? "KILN_SERVER" : "the system service";
}

static bool dial_own_or_private(enum connect_mode mode, struct daemon_conn *conn,
                                struct error *err) {
    if (mode != CONNECT_PRIVATE && dial_own(conn, err)) {
        daemon_conn_compare_settings(conn, false);
        return true;
    }
    bool is_too_old = mode != CONNECT_PRIVATE && err->code == ERROR_PROTOCOL;
    if (is_too_old && mode == CONNECT_NO_FALLBACK) return false;
    if (is_too_old && mode == CONNECT_ANY) connect_note_failure(false, err);
    if (mode != CONNECT_PRIVATE && err->code == ERROR_MEMORY) return false;
    if (mode == CONNECT_NOT_PRIVATE)
        return fail(err, ERROR_DAEMON, "cannot reach a daemon: %s", err->text);

    /* The first failure tells more: a private daemon's complaints go nowhere. */
    struct error second;
    bool ok = dial_private(conn, mode == CONNECT_PRIVATE ? err : &second);
    conn->is_makeshift = true;
    return ok || fail(err, err->code == ERROR_MEMORY ? ERROR_MEMORY : ERROR_DAEMON,
                      "cannot start a daemon: %s", err->text);
}

bool daemon_connect(const struct connect_options *connect_options, struct daemon_conn *ret_conn,
                    struct error *err) {
    struct offer offer = {0};
    bool is_substitute = connect_options->shuns_service;
    if (connect_options->mode != CONNECT_PRIVATE && !connect_options->shuns_service) {
        notice.code = ERROR_NONE;
        if (dial_appointed(ret_conn)) {
            notice.code = ERROR_NONE;
            if (daemon_conn_suits(ret_conn, connect_options)) {
                daemon_conn_compare_settings(ret_conn, setting_text(SETTING_SERVER));
                return true;
            }
            offer = ret_conn->offer;
            daemon_conn_close(ret_conn);
        } else if (notice.code && connect_options->mode == CONNECT_NO_FALLBACK) {
            notice.code = ERROR_NONE;
            return fail(err, ERROR_DAEMON, "cannot reach %s: %s", name_of_appointed(), notice.text);
        } else if (notice.code) {
            error_prefix(&notice, "%s is not in use", name_of_appointed());
            is_substitute = true;
        }
    }
    if (!dial_own_or_private(connect_options->mode, ret_conn, err)) return false;
    ret_conn->offer = offer;
    ret_conn->is_substitute = is_substitute;
    /* A command that cannot be reached may take a minute to say so. */
    ret_conn->is_makeshift |=
        connect_options->shuns_service || (is_substitute && !setting_text(SETTING_SERVER));
    return true;
}

bool daemon_connect_running(struct daemon_conn *ret_conn, struct error *err) {
    const char *server = setting_text(SETTING_SERVER);
    int fd = server && !text_after(server, EXEC_PREFIX) ? endpoint_connect(server, err) : -1;
    if (fd < 0) fd = connect_running(err);
    if (fd < 0) err->code = ERROR_NONE;
    return greet_socket(fd, ret_conn, err);
}

/* Takes `fd`, which may be -1. Returns whether that daemon would take this process's requests. */
static bool compare_settings_on(int fd, bool is_named, struct error *refusal) {
    struct daemon_conn conn = {.stream = STREAM_ON(fd)};
    if (fd < 0 || !greet(&conn, COMPARE_TIMEOUT_MS, &(struct error){0})) return false;
    bool is_usable = daemon_conn_check_settings(&conn, is_named, refusal);
    if (is_usable) daemon_conn_compare_settings(&conn, is_named);
    daemon_conn_close(&conn);
    return is_usable;
}

void settings_compare_with_daemon(void) {
    if (!settings_concern_daemon()) return;
    const char *server = setting_text(SETTING_SERVER), *service = endpoint_service_path();
    struct error ignored;
    if (server && text_after(server, EXEC_PREFIX)) return;
    if (server) {
        compare_settings_on(endpoint_connect(server, &ignored), true, &notice);
        if (notice.code) error_prefix(&notice, "KILN_SERVER is not in use");
        return;
    }
    int fd = service ? endpoint_connect_service(service, &ignored) : -1;
    if (!compare_settings_on(fd, false, &ignored))
        compare_settings_on(connect_running(&ignored), false, &notice);
}

uint64_t connect_fingerprint(void) {
    char dir[PATH_MAX];
    endpoint_cache_dir(dir);
    const char *server = setting_text(SETTING_SERVER);
    if (!server) server = endpoint_service_path();
    uint64_t hash = text_hash(text_hash(TEXT_HASH_START, dir), server ? server : "");
    return client_settings_fingerprint(hash);
}

void connect_note_failure(bool of_service, const struct error *cause) {
    if (of_service)
        error_set(&notice, cause->code, "the system service is not in use: %s", cause->text);
    else
        error_set(&notice, cause->code, "using a private daemon, because %s failed: %s",
                  setting_text(SETTING_SERVER) ? "KILN_SERVER" : "the shared one", cause->text);
}

void connect_clear_notice(void) {
    notice.code = ERROR_NONE;
}

const char *connect_notice(void) {
    return notice.code ? notice.text : NULL;
}
