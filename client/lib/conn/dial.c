#include "client/lib/conn/dial.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/process.h"
#include "base/settings.h"
#include "base/text.h"
#include "client/lib/conn/conn_settings.h"
#include "client/lib/install.h"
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

void line_close(struct line *line) {
    stream_close(&line->stream);
    if (line->child) process_finish(line->child, clock_monotonic_ms() + CHILD_EXIT_MS);
    line->child = 0;
}

void line_hear_last_words(const struct line *line, struct error *err) {
    struct frame frame;
    struct error ignored;
    while (err->code == ERROR_DAEMON && stream_wait(&line->stream, 0) &&
           stream_receive(&line->stream, LIMIT_RESULT, &frame, &ignored) == STREAM_FRAME) {
        if (frame.opcode == OP_ERROR && frame.id == 0)
            error_decode(block_slice(frame.payload), err);
        block_unref(frame.payload);
    }
}

static void take_greeting(struct line *line, const struct welcome *welcome) {
    struct offer *offer = &line->offer;
    line->is_service = offer->is_there = welcome->flags & WELCOME_SERVICE;
    line->is_activated = welcome->flags & WELCOME_ACTIVATED;
    line->version = welcome->hello.version;
    line->dir_tag = welcome->dir_tag;
    line->mounts_tag = welcome->mounts_tag;
    line_take_setting_tags(line, welcome->setting_tags);
    for (struct reader in = reader_of(welcome->compiler_tags);
         in.left && !in.bad && offer->count < LIMIT_COMPILERS;)
        offer->compilers[offer->count++] = reader_u64(&in);
}

static bool read_greeting(struct line *line, struct error *err) {
    struct frame frame;
    struct welcome reply;
    if (stream_receive(&line->stream, LIMIT_HELLO, &frame, err) != STREAM_FRAME) {
        /* Any text reads as the size of a huge frame. */
        if (line->child && err->code == ERROR_LIMIT)
            error_set(err, ERROR_DAEMON,
                      "the command printed text where a daemon should answer; a login script "
                      "must print nothing");
        return false;
    }
    bool ok = frame.opcode == OP_HELLO && welcome_decode(block_slice(frame.payload), &reply) &&
              reply.hello.version <= PROTOCOL_VERSION;
    if (ok)
        take_greeting(line, &reply);
    else if (frame.opcode == OP_ERROR)
        error_decode(block_slice(frame.payload), err);
    else
        error_set(err, ERROR_DAEMON, "the answer is not a Kiln daemon's");
    block_unref(frame.payload);
    return ok;
}

/* Closes the line on failure. */
static bool greet(struct line *line, int timeout_ms, struct error *err) {
    line->stream.timeout_ms = timeout_ms;
    stream_limit_blocking(&line->stream, PING_AFTER_MS);
    /* Without a boot id, no other connection may be taken for the same machine. */
    char host[64];
    if (!file_first_line("/proc/sys/kernel/random/boot_id", host, sizeof host))
        text_format(host, sizeof host, "%d-%lld", gettid(), (long long)clock_wall_ns());
    struct buffer hello = BUFFER_UP_TO(LIMIT_HELLO);
    hello_encode(&hello, &(struct hello){PROTOCOL_VERSION, KILN_RELEASE, host});
    bool ok = stream_send_buffer(&line->stream, OP_HELLO, 0, &hello, err);
    if (!ok) line_hear_last_words(line, err);
    ok = ok && read_greeting(line, err);
    buffer_free(&hello);
    if (!ok) line_close(line);
    return ok;
}

static bool greet_socket(int fd, struct line *line, struct error *err) {
    *line = (struct line){.stream = STREAM_ON(fd)};
    return fd >= 0 && greet(line, TIMEOUT_MS, err);
}

/* Closes the line on failure. */
static bool send_settings(struct line *line, bool is_named, struct error *err) {
    if (line_send_settings(line, is_named, err)) return true;
    line_close(line);
    return false;
}

/* With no connection at all, errno says why. */
static bool dial_socket(const char *path, int (*connect_to)(const char *, struct error *),
                        struct line *line, struct error *err) {
    for (int round = 0; round < SHARED_TRIES; round++) {
        int fd = connect_to(path, err);
        if (greet_socket(fd, line, err)) return true;
        if (fd < 0) return false;
        if (err->code != ERROR_DAEMON) break;
    }
    errno = EPROTO;
    return false;
}

static bool dial_command(const char *const argv[], int stderr_fd, int timeout_ms, struct line *line,
                         struct error *err) {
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
    return ok && greet(line, timeout_ms, err);
}

static bool dial_named(const char *server, struct line *line, struct error *err) {
    const char *command = text_after(server, EXEC_PREFIX);
    if (!command) return dial_socket(server, endpoint_connect, line, err);
    char text[4096], *words[128];
    if (!text_format(text, sizeof text, "%s", command) ||
        !text_split_words(text, words, COUNT_OF(words)) || !words[0])
        return fail(err, ERROR_INVALID, "the command is empty, too long, or has an open quote");
    int stderr_fd = fcntl(STDERR_FILENO, F_GETFD) < 0 ? -1 : STDERR_FILENO;
    return dial_command((const char *const *)words, stderr_fd, EXEC_TIMEOUT_MS, line, err);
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
static bool dial_unit(struct line *line) {
    char dir[PATH_MAX], path[SOCKET_PATH_MAX];
    if (setting_value(SETTING_CACHE_PATH).source == FROM_VARIABLE ||
        !endpoint_unit_socket_path(path) ||
        !dial_socket(path, endpoint_connect_own, line, &(struct error){0}))
        return false;
    endpoint_cache_dir(dir);
    if (line->dir_tag == welcome_tag(dir)) return true;
    line_close(line);
    return false;
}

static bool greet_own(struct line *line, bool *ret_hopeless, struct error *err) {
    int fd = connect_running(err);
    if (fd < 0 && dial_unit(line)) return true;
    if (fd < 0) fd = start_and_connect(ret_hopeless, err);
    return greet_socket(fd, line, err);
}

static bool dial_own(struct line *line, struct error *err) {
    for (int round = 0; round < SHARED_TRIES; round++) {
        bool hopeless = false;
        if (greet_own(line, &hopeless, err) && send_settings(line, false, err)) return true;
        if (hopeless || err->code != ERROR_DAEMON) return false;
    }
    return false;
}

static bool dial_private(struct line *line, struct error *err) {
    char room[PATH_MAX];
    const char *const argv[] = {daemon_program(room), "--stdio", "--private", NULL};
    return dial_command(argv, -1, START_TIMEOUT_MS, line, err) && send_settings(line, false, err);
}

static bool is_offered(const struct offer *offer, uint64_t compiler) {
    for (size_t i = 0; i < offer->count; i++)
        if (offer->compilers[i] == compiler) return true;
    return offer->is_there && !compiler;
}

bool line_suits(const struct line *line, const struct connect_options *connect_options) {
    if (connect_options->mode == DIAL_PRIVATE) return false;
    if (line->is_substitute) return connect_options->mode != DIAL_MEANT;
    return line->is_service ==
           (!connect_options->shuns_service && is_offered(&line->offer, connect_options->compiler));
}

bool line_accepts(const struct line *line, uint32_t opcode, struct slice payload,
                  struct error *err) {
    if (line->version == PROTOCOL_VERSION || line->version >= message_version(opcode, payload))
        return true;
    bool is_own = !line->is_service && !setting_text(SETTING_SERVER);
    return fail(err, ERROR_PROTOCOL,
                "the daemon is an older release, which would ignore part of this request; %s",
                is_own ? "run `kiln stop`" : "upgrade it");
}

/* KILN_SERVER, else the service. It fails with no notice if there is neither, and if the settings
 * call for the user's own daemon in place of the service. */
static bool dial_appointed(struct line *line) {
    const char *server = setting_text(SETTING_SERVER), *service = endpoint_service_path();
    if (server) return dial_named(server, line, &notice) && send_settings(line, true, &notice);
    if (!service || geteuid() == OVERFLOW_USER) return false;
    if (dial_socket(service, endpoint_connect_service, line, &notice)) {
        notice.code = ERROR_NONE;
        return send_settings(line, false, &(struct error){0});
    }
    /* A socket that is closed to this user is not meant for them. */
    if (errno == ENOENT || errno == ENOTDIR || errno == ECONNREFUSED || errno == EACCES)
        notice.code = ERROR_NONE;
    return false;
}

static const char *name_of_appointed(void) {
    return setting_text(SETTING_SERVER) ? "KILN_SERVER" : "the system service";
}

static bool dial_own_or_private(enum dial_mode mode, struct line *line, struct error *err) {
    if (mode != DIAL_PRIVATE && dial_own(line, err)) {
        line_compare_settings(line, false);
        return true;
    }
    bool is_too_old = mode != DIAL_PRIVATE && err->code == ERROR_PROTOCOL;
    if (is_too_old && mode == DIAL_MEANT) return false;
    if (is_too_old && mode == DIAL_ANY) dial_note_failure(false, err);
    if (mode != DIAL_PRIVATE && err->code == ERROR_MEMORY) return false;
    if (mode == DIAL_SHARED) return fail(err, ERROR_DAEMON, "cannot reach a daemon: %s", err->text);

    /* The first failure tells more: a private daemon's complaints go nowhere. */
    struct error second;
    bool ok = dial_private(line, mode == DIAL_PRIVATE ? err : &second);
    line->is_makeshift = true;
    return ok || fail(err, err->code == ERROR_MEMORY ? ERROR_MEMORY : ERROR_DAEMON,
                      "cannot start a daemon: %s", err->text);
}

bool dial(const struct connect_options *connect_options, struct line *ret_line, struct error *err) {
    struct offer offer = {0};
    bool is_substitute = connect_options->shuns_service;
    if (connect_options->mode != DIAL_PRIVATE && !connect_options->shuns_service) {
        notice.code = ERROR_NONE;
        if (dial_appointed(ret_line)) {
            notice.code = ERROR_NONE;
            if (line_suits(ret_line, connect_options)) {
                line_compare_settings(ret_line, setting_text(SETTING_SERVER));
                return true;
            }
            offer = ret_line->offer;
            line_close(ret_line);
        } else if (notice.code && connect_options->mode == DIAL_MEANT) {
            notice.code = ERROR_NONE;
            return fail(err, ERROR_DAEMON, "cannot reach %s: %s", name_of_appointed(), notice.text);
        } else if (notice.code) {
            error_prefix(&notice, "%s is not in use", name_of_appointed());
            is_substitute = true;
        }
    }
    if (!dial_own_or_private(connect_options->mode, ret_line, err)) return false;
    ret_line->offer = offer;
    ret_line->is_substitute = is_substitute;
    /* A command that cannot be reached may take a minute to say so. */
    ret_line->is_makeshift |=
        connect_options->shuns_service || (is_substitute && !setting_text(SETTING_SERVER));
    return true;
}

bool dial_running(struct line *ret_line, struct error *err) {
    const char *server = setting_text(SETTING_SERVER);
    int fd = server && !text_after(server, EXEC_PREFIX) ? endpoint_connect(server, err) : -1;
    if (fd < 0) fd = connect_running(err);
    if (fd < 0) err->code = ERROR_NONE;
    return greet_socket(fd, ret_line, err);
}

/* Takes `fd`, which may be -1. Returns whether that daemon would take this process's requests. */
static bool compare_settings_on(int fd, bool is_named, struct error *refusal) {
    struct line line = {.stream = STREAM_ON(fd)};
    if (fd < 0 || !greet(&line, COMPARE_TIMEOUT_MS, &(struct error){0})) return false;
    bool is_usable = line_check_settings(&line, is_named, refusal);
    if (is_usable) line_compare_settings(&line, is_named);
    line_close(&line);
    return is_usable;
}

void dial_compare_settings(void) {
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

uint64_t dial_fingerprint(void) {
    char dir[PATH_MAX];
    endpoint_cache_dir(dir);
    const char *server = setting_text(SETTING_SERVER);
    if (!server) server = endpoint_service_path();
    uint64_t hash = text_hash(text_hash(TEXT_HASH_START, dir), server ? server : "");
    return client_settings_fingerprint(hash);
}

void dial_note_failure(bool of_service, const struct error *cause) {
    if (of_service)
        error_set(&notice, cause->code, "the system service is not in use: %s", cause->text);
    else
        error_set(&notice, cause->code, "using a private daemon, because %s failed: %s",
                  setting_text(SETTING_SERVER) ? "KILN_SERVER" : "the shared one", cause->text);
}

void dial_clear_notice(void) {
    notice.code = ERROR_NONE;
}

const char *dial_notice(void) {
    return notice.code ? notice.text : NULL;
}
