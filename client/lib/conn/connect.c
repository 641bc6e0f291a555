#include "client/lib/conn/connect.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/process.h"
#include "base/text.h"
#include "client/lib/conn/conn_settings.h"
#include "client/lib/toolkit/install.h"
#include "proto/client_settings.h"
#include "proto/endpoint.h"
#include "proto/exec_context.h"
#include "proto/message.h"

#define START_TIMEOUT_MS 20000
#define SOCKET_TIMEOUT_MS 10000
#define EXEC_TIMEOUT_MS 60000  /* the command may be logging in to another machine */
#define COMPARE_TIMEOUT_MS 500 /* for a greeting that is only wanted for a warning */

#define EXEC_PREFIX "exec:"

/* One walk down the list. */
struct daemon_search {
    const struct connect_options *options;
    struct daemon_conn *conn;
    struct service_offer offer; /* of a service that lacks the request's compiler */
    bool needs_substitute;      /* KILN_SERVER or the service has failed */
};

enum search_step { FOUND, TRY_NEXT, GIVE_UP };

static _Thread_local struct error notice;

const char *connect_notice(void) {
    return notice.code ? notice.text : NULL;
}

void connect_clear_notice(void) {
    notice.code = ERROR_NONE;
}

static void note_private_fallback(const struct error *cause) {
    error_set(&notice, cause->code, "using a private daemon, because %s failed: %s",
              setting_text(SETTING_SERVER) ? "KILN_SERVER" : "the shared one", cause->text);
}

static bool service_can_serve(const struct service_offer *offer, uint64_t compiler) {
    for (size_t i = 0; i < offer->compiler_count; i++)
        if (offer->compilers[i] == compiler) return true;
    return offer->is_present && !compiler;
}

bool daemon_conn_suits(const struct daemon_conn *conn, const struct connect_options *options) {
    if (conn->is_substitute) return options->mode != CONNECT_NO_FALLBACK;
    bool wants_service =
        !options->service_failed && service_can_serve(&conn->offer, options->compiler);
    return conn->is_service == wants_service;
}

/* If nothing accepts the connection, errno says why. */
static bool open_socket(const char *path, int (*connect_to)(const char *, struct error *),
                        struct daemon_conn *conn, struct error *err) {
    for (int tries = 0; tries < MAX_DAEMON_TRIES; tries++) {
        int fd = connect_to(path, err);
        if (daemon_conn_open_socket(fd, SOCKET_TIMEOUT_MS, conn, err)) return true;
        if (fd < 0) return false;
        if (err->code != ERROR_DAEMON) break;
    }
    errno = EPROTO;
    return false;
}

/* Closes the connection on failure. */
static bool send_settings(const struct daemon_search *search, enum candidate candidate,
                          struct error *err) {
    struct daemon_conn *conn = search->conn;
    conn->candidate = candidate;
    conn->own = search->options->own;
    if (daemon_conn_send_settings(conn, err)) return true;
    daemon_conn_close(conn);
    return false;
}

/* A service that lacks the request's compiler has not failed, so there is no notice. */
static enum search_step take_if_suitable(struct daemon_search *search) {
    if (daemon_conn_suits(search->conn, search->options)) return FOUND;
    search->offer = search->conn->offer;
    daemon_conn_close(search->conn);
    return TRY_NEXT;
}

static enum search_step pass_over(struct daemon_search *search, const char *name,
                                  const struct error *cause, struct error *err) {
    if (search->options->mode == CONNECT_NO_FALLBACK) {
        error_set(err, ERROR_DAEMON, "cannot reach %s: %s", name, cause->text);
        return GIVE_UP;
    }
    error_set(&notice, cause->code, "%s is not in use: %s", name, cause->text);
    search->needs_substitute = true;
    return TRY_NEXT;
}

static bool open_server(const char *server, struct daemon_conn *conn, struct error *err) {
    const char *command = text_after(server, EXEC_PREFIX);
    if (!command) return open_socket(server, endpoint_connect, conn, err);
    char text[4096], *words[128];
    if (!text_format(text, sizeof text, "%s", command) ||
        !text_split_words(text, words, COUNT_OF(words)) || !words[0])
        return fail(err, ERROR_INVALID, "the command is empty, too long, or has an open quote");
    int stderr_fd = fcntl(STDERR_FILENO, F_GETFD) < 0 ? -1 : STDERR_FILENO;
    return daemon_conn_open_command((struct process_spec){.argv = (const char *const *)words},
                                    stderr_fd, EXEC_TIMEOUT_MS, conn, err);
}

static enum search_step try_server(struct daemon_search *search, struct error *err) {
    const char *server = setting_text(SETTING_SERVER);
    struct error cause;
    if (!server) return TRY_NEXT;
    if (open_server(server, search->conn, &cause) &&
        send_settings(search, CANDIDATE_SERVER, &cause))
        return take_if_suitable(search);
    return pass_over(search, "KILN_SERVER", &cause, err);
}

static enum search_step try_service(struct daemon_search *search, struct error *err) {
    const char *path = endpoint_service_path();
    struct error cause;
    if (setting_text(SETTING_SERVER) || !path || geteuid() == OVERFLOW_USER) return TRY_NEXT;
    if (own_settings_have_paths(search->options->own)) return TRY_NEXT;
    if (!open_socket(path, endpoint_connect_service, search->conn, &cause)) {
        /* A socket that is closed to this user is not meant for them. */
        bool is_absent =
            errno == ENOENT || errno == ENOTDIR || errno == ECONNREFUSED || errno == EACCES;
        return is_absent ? TRY_NEXT : pass_over(search, "the system service", &cause, err);
    }
    /* Settings that the service cannot honour call for the user's daemon, with no notice. */
    if (!send_settings(search, CANDIDATE_SERVICE, &cause)) return TRY_NEXT;
    return take_if_suitable(search);
}

static int connect_to_context(const char *cache_dir, uint32_t context, struct error *err) {
    char path[SOCKET_PATH_MAX];
    if (!endpoint_socket_path(cache_dir, context, path, err)) return -1;
    return endpoint_connect_own(path, err);
}

/* The daemon of this process's context, else one that serves any. The store's holder may be either,
 * with its socket in another directory. */
static int connect_to_running_user_daemon(const struct own_settings *own, struct error *err) {
    char dir[PATH_MAX], path[SOCKET_PATH_MAX];
    uint32_t context = exec_context_tag();
    own_settings_cache_dir(own, dir);
    int fd = connect_to_context(dir, context, err);
    if (fd < 0) fd = connect_to_context(dir, ANY_CONTEXT, err);
    if (fd >= 0 || !endpoint_find_holder(dir, dir, path)) return fd;
    uint32_t theirs = endpoint_context_of(path);
    return theirs == context || theirs == ANY_CONTEXT ? endpoint_connect_own(path, err) : -1;
}

/* systemd has an environment of its own, so its daemon may have another cache directory. */
static bool open_systemd_unit(const struct own_settings *own, struct daemon_conn *conn) {
    char dir[PATH_MAX], path[SOCKET_PATH_MAX];
    if (own_settings_cache_variable(own) ||
        setting_value(SETTING_CACHE_PATH).source == FROM_VARIABLE ||
        !endpoint_unit_socket_path(path) ||
        !open_socket(path, endpoint_connect_own, conn, &(struct error){0}))
        return false;
    endpoint_cache_dir(dir);
    if (conn->dir_tag == text_tag(dir) && daemon_conn_sees_same_files(conn)) return true;
    daemon_conn_close(conn);
    return false;
}

static const char *daemon_program(char out[PATH_MAX]) {
    return install_find("bin/kilnd", out) ? out : "kilnd";
}

static const char *last_line(struct buffer *output) {
    if (output->size && output->at[output->size - 1] == '\n') output->size--;
    const char *text = buffer_string(output), *newline = strrchr(text, '\n');
    return newline ? newline + 1 : text;
}

/* Returns a socket, or -1. Of many daemons that start at once, each prints the socket of the one
 * that won. A daemon that cannot start says why, after any warnings, and another try is pointless.
 * A daemon that says nothing was killed. */
static int start_user_daemon(const struct own_settings *own, bool *ret_cannot_start,
                             struct error *err) {
    char program[PATH_MAX];
    struct process_spec spec = {.argv = (const char *[]){daemon_program(program), "--detach", NULL},
                                .variable = own_settings_cache_variable(own)};
    struct process_output output;
    bool ran = process_capture(spec, START_TIMEOUT_MS, CAPTURE_LINE, &output, err);
    char *socket_path = (char *)buffer_string(&output.out);
    if (*socket_path) socket_path[strcspn(socket_path, "\n")] = '\0';
    const char *reason = last_line(&output.err);
    int fd = *socket_path ? endpoint_connect_own(socket_path, err) : -1;
    if (ran && !*socket_path)
        error_set(err, ERROR_DAEMON, "%s", *reason ? reason : "kilnd ended without a word");
    *ret_cannot_start = !*socket_path && (!ran || *reason);
    process_output_free(&output);
    return fd;
}

/* The daemon that is running, else systemd's, else a new one. Whoever starts a daemon by hand or by
 * systemd chooses its limits, but from other mounts it would not find this process's compiler. */
static bool open_user_daemon(const struct own_settings *own, struct daemon_conn *conn,
                             bool *ret_cannot_start, struct error *err) {
    int fd = connect_to_running_user_daemon(own, err);
    if (fd >= 0) {
        if (!daemon_conn_open_socket(fd, SOCKET_TIMEOUT_MS, conn, err)) return false;
        if (daemon_conn_sees_same_files(conn)) return true;
        daemon_conn_close(conn);
    }
    if (open_systemd_unit(own, conn)) return true;
    fd = start_user_daemon(own, ret_cannot_start, err);
    return daemon_conn_open_socket(fd, SOCKET_TIMEOUT_MS, conn, err);
}

static enum search_step try_user_daemon(struct daemon_search *search, struct error *err) {
    if (!install_check_proc(err)) return GIVE_UP;
    for (int tries = 0; tries < MAX_DAEMON_TRIES; tries++) {
        bool cannot_start = false;
        if (open_user_daemon(search->options->own, search->conn, &cannot_start, err) &&
            send_settings(search, CANDIDATE_USER, err))
            return FOUND;
        if (cannot_start || err->code != ERROR_DAEMON) break;
    }
    enum connect_mode mode = search->options->mode;
    bool is_too_old = err->code == ERROR_PROTOCOL;
    if (err->code == ERROR_MEMORY || (is_too_old && mode == CONNECT_NO_FALLBACK)) return GIVE_UP;
    if (mode == CONNECT_NOT_PRIVATE) {
        error_set(err, ERROR_DAEMON, "cannot reach a daemon: %s", err->text);
        return GIVE_UP;
    }
    if (is_too_old) note_private_fallback(err);
    return TRY_NEXT;
}

static enum search_step try_private_daemon(struct daemon_search *search, struct error *err) {
    char program[PATH_MAX];
    const char *const argv[] = {daemon_program(program), "--stdio", "--private", NULL};
    struct process_spec spec = {.argv = argv,
                                .variable = own_settings_cache_variable(search->options->own)};
    /* An earlier candidate's error tells more, since a private daemon's stderr goes nowhere. */
    struct error ignored, *cause = search->options->first == CANDIDATE_PRIVATE ? err : &ignored;
    if (daemon_conn_open_command(spec, -1, START_TIMEOUT_MS, search->conn, cause) &&
        send_settings(search, CANDIDATE_PRIVATE, cause))
        return FOUND;
    error_set(err, err->code == ERROR_MEMORY ? ERROR_MEMORY : ERROR_DAEMON,
              "cannot start a daemon: %s", err->text);
    return GIVE_UP;
}

/* The last never says TRY_NEXT. */
static enum search_step (*const candidates[])(struct daemon_search *, struct error *) = {
    [CANDIDATE_SERVER] = try_server,
    [CANDIDATE_SERVICE] = try_service,
    [CANDIDATE_USER] = try_user_daemon,
    [CANDIDATE_PRIVATE] = try_private_daemon,
};

bool daemon_connect(const struct connect_options *options, struct daemon_conn *ret_conn,
                    struct error *err) {
    struct daemon_search search = {
        .options = options, .conn = ret_conn, .needs_substitute = options->service_failed};
    if (options->first == CANDIDATE_SERVER) connect_clear_notice();
    enum search_step step = TRY_NEXT;
    for (size_t i = options->first; step == TRY_NEXT && i < COUNT_OF(candidates); i++)
        step = candidates[i](&search, err);
    if (step != FOUND) return false;

    if (ret_conn->candidate != CANDIDATE_PRIVATE) daemon_conn_compare_settings(ret_conn);
    if (ret_conn->candidate >= CANDIDATE_USER) ret_conn->offer = search.offer;
    ret_conn->is_substitute = search.needs_substitute;
    return true;
}

/* The user's daemon takes over from the service, and a private daemon from any other. */
bool connect_options_advance(struct connect_options *options, bool was_service,
                             const struct error *cause) {
    if (options->first == CANDIDATE_PRIVATE || options->mode == CONNECT_NO_FALLBACK) return false;
    if (!was_service && options->mode == CONNECT_NOT_PRIVATE) return false;
    if (was_service) {
        error_set(&notice, cause->code, "the system service is not in use: %s", cause->text);
        options->service_failed = true;
    } else {
        note_private_fallback(cause);
    }
    options->first = was_service ? CANDIDATE_USER : CANDIDATE_PRIVATE;
    options->failures = 0;
    return true;
}

bool daemon_connect_running(struct daemon_conn *ret_conn, struct error *err) {
    const char *server = setting_text(SETTING_SERVER);
    int fd = server && !text_after(server, EXEC_PREFIX) ? endpoint_connect(server, err) : -1;
    enum candidate candidate = fd >= 0 ? CANDIDATE_SERVER : CANDIDATE_USER;
    if (fd < 0) fd = connect_to_running_user_daemon(NULL, err);
    if (fd < 0) err->code = ERROR_NONE;
    bool ok = daemon_conn_open_socket(fd, SOCKET_TIMEOUT_MS, ret_conn, err);
    ret_conn->candidate = candidate;
    return ok;
}

bool daemon_connect_at(const char *socket_path, struct daemon_conn *ret_conn, struct error *err) {
    int fd = endpoint_connect_own(socket_path, err);
    if (fd < 0) err->code = ERROR_NONE;
    return daemon_conn_open_socket(fd, SOCKET_TIMEOUT_MS, ret_conn, err);
}

/* Takes `fd`, which may be -1. Returns whether that daemon would take this process's requests. */
static bool compare_settings_on(int fd, enum candidate candidate, struct error *refusal) {
    struct daemon_conn conn;
    if (!daemon_conn_open_socket(fd, COMPARE_TIMEOUT_MS, &conn, &(struct error){0})) return false;
    conn.candidate = candidate;
    bool is_usable = daemon_conn_check_settings(&conn, refusal);
    if (is_usable) daemon_conn_compare_settings(&conn);
    daemon_conn_close(&conn);
    return is_usable;
}

void settings_compare_with_daemon(void) {
    if (!settings_concern_daemon()) return;
    const char *server = setting_text(SETTING_SERVER), *service = endpoint_service_path();
    struct error ignored;
    if (server && text_after(server, EXEC_PREFIX)) return;
    if (server) {
        compare_settings_on(endpoint_connect(server, &ignored), CANDIDATE_SERVER, &notice);
        if (notice.code) error_prefix(&notice, "KILN_SERVER is not in use");
        return;
    }
    int fd = service ? endpoint_connect_service(service, &ignored) : -1;
    if (!compare_settings_on(fd, CANDIDATE_SERVICE, &ignored))
        compare_settings_on(connect_to_running_user_daemon(NULL, &ignored), CANDIDATE_USER,
                            &notice);
}

uint64_t connect_fingerprint(void) {
    char dir[PATH_MAX];
    endpoint_cache_dir(dir);
    const char *server = setting_text(SETTING_SERVER);
    if (!server) server = endpoint_service_path();
    uint64_t hash = text_hash(text_hash(TEXT_HASH_START, dir), server ? server : "");
    return client_settings_fingerprint(hash);
}
