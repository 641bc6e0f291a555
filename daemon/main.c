/* kilnd: the command line, and the way from a process to a server. */
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/flags.h"
#include "base/log.h"
#include "cache/remote/remote.h"
#include "daemon/os/systemd.h"
#include "daemon/server.h"

enum { EXIT_USAGE = 2, EXIT_OTHER = 3 };

static const struct flag flag_socket = {
    "--socket", "PATH", .help = "listen here, and not on the cache directory's usual socket",
    .repeats = true, .allows_empty = true};
static const struct flag flag_detach = {
    "--detach",
    .help = "go into the background, and print the socket to connect to\n"
            "The starter's soft limits and CPU binding are dropped. If the cache directory has a "
            "daemon, that daemon's socket is printed."};
static const struct flag flag_system = {
    "--system",
    .help = "serve every user, on " SERVICE_SOCKET "\n"
            "Each user has a store and workers of their own. Only the libraries in KILN_COMPILERS "
            "are loaded, and the daemon does not leave when idle."};
static const struct flag flag_stdio = {
    "--stdio", .help =
                   "serve one client on stdin and stdout, and leave when it does\n"
                   "If the cache directory has a daemon, the client is passed on to that daemon."};
static const struct flag flag_private = {"--private",
                                         .help = "with --stdio: use no socket and no other daemon"};
static const struct flag flag_help = {"--help", .help = "print this help", .short_name = "-h"};
static const struct flag flag_version = {
    "--version",
    .help = "print the version, and the remote backends that this build has and lacks"};
static const struct flag *const flags[] = {&flag_socket,  &flag_detach, &flag_system,  &flag_stdio,
                                           &flag_private, &flag_help,   &flag_version, NULL};

static _Noreturn void exit_with_help(FILE *out, int status) {
    fputs("Usage: kilnd [--socket PATH] [--detach]\n"
          "       kilnd --system [--socket PATH]\n"
          "       kilnd --stdio [--private]\n",
          out);
    help_print_paragraphs(
        out, "Kiln's daemon. Clients start it when they need it, so it is rarely run by hand. With "
             "no arguments it serves the cache directory's socket in the foreground, and logs to "
             "stderr. A socket that systemd passes is used in place of any other. SIGHUP reloads "
             "kiln.conf, and `kiln help settings` describes the settings.");
    help_print_flags(out, flags);
    exit(status);
}

/* The process has one of each. */
static struct daemon_args {
    const char *socket_path;
    bool detach, system, stdio, private;
} args;
static struct config config;
static struct instance_lock lock;
static bool has_busy_threads;

static void parse_arguments(char **argv) {
    struct arguments given;
    bool parsed = arguments_parse(argv, flags, STYLE_GETOPT, &given);
    if (has_flag(&given, &flag_help) || arguments_mention(&given, "--help"))
        exit_with_help(stdout, EXIT_SUCCESS);
    if (has_flag(&given, &flag_version) || arguments_mention(&given, "--version")) {
        struct buffer schemes = BUFFER_UP_TO(KIB);
        remote_describe_schemes(&schemes);
        printf("kilnd " KILN_RELEASE "\nshared tiers:%s\n", buffer_string(&schemes));
        buffer_free(&schemes);
        exit(EXIT_SUCCESS);
    }
    args = (struct daemon_args){.socket_path = flag_text(&given, &flag_socket),
                                .detach = has_flag(&given, &flag_detach),
                                .system = has_flag(&given, &flag_system),
                                .stdio = has_flag(&given, &flag_stdio),
                                .private = has_flag(&given, &flag_private)};
    bool flags_clash = (args.system && args.detach) || (args.private && !args.stdio) ||
                       (args.stdio && (args.system || args.detach || args.socket_path));
    if (!parsed) log_line("%s", given.error.text);
    if (!parsed || flags_clash || given.operand_count || *given.rest)
        exit_with_help(stderr, EXIT_USAGE);
    arguments_free(&given);
}

static void prepare_process(void) {
    /* A closed standard stream would be the next file opened, and then get printed into. */
    int fd;
    do fd = open("/dev/null", O_RDWR);
    while (fd >= 0 && fd <= STDERR_FILENO);
    fd_close(&fd);
    umask(077);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); /* a limit on file size is then just a full disk */
    /* Left to adapt, glibc keeps the memory of every large request for the next. */
    mallopt(M_MMAP_THRESHOLD, 512 * KIB);
    mallopt(M_TRIM_THRESHOLD, 2 * MIB);
    mallopt(M_ARENA_MAX, 2);
}

static void raise_limit(int resource) {
    struct rlimit limit;
    if (getrlimit(resource, &limit) < 0) return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(resource, &limit);
}

/* The first client's limits are its own, and an MPI rank is often bound to one core. */
static void shed_starters_limits(void) {
    static const int limits[] = {RLIMIT_FSIZE, RLIMIT_CPU, RLIMIT_AS, RLIMIT_DATA};
    for (size_t i = 0; i < COUNT_OF(limits); i++) raise_limit(limits[i]);

    /* The kernel narrows this to what the cgroup allows. */
    cpu_set_t all;
    memset(&all, 0xff, sizeof all);
    sched_setaffinity(0, sizeof all, &all);
}

/* The parent leaves at once, so that whoever started it is left with no child. */
static bool leave_parent(struct error *err) {
    pid_t child = fork();
    if (child < 0) return fail_errno(err, ERROR_DAEMON, "cannot fork");
    if (child > 0) _exit(EXIT_SUCCESS);
    setsid();
    return true;
}

/* A shell reads our output to its end, so it must be closed as well. */
static void announce_and_let_go(const char *socket_path) {
    dprintf(STDOUT_FILENO, "%s\n", socket_path);
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) dup2(null, fd);
    fd_close(&null);
}

static bool serve(int stdio_socket, struct error *err) {
    if (!args.detach && lock.store && store_attach(lock.store) != STORE_WRITABLE)
        log_event(LEVEL_WARNING, "new results stay in memory: %s",
                  store_summarize(lock.store).note.text);
    if (chdir("/") < 0) return fail_errno(err, ERROR_IO, "cannot leave the working directory");
    if (!server_start(&config, &lock, stdio_socket, err)) return false;
    if (args.detach)
        announce_and_let_go(lock.socket_path);
    else if (!args.stdio)
        log_event(LEVEL_INFO, "listening on %s", lock.socket_path);
    has_busy_threads = !server_run();
    return true;
}

static bool run_on_socket(struct error *err) {
    int passed;
    if (!systemd_take_listener(&passed, err)) return false;
    if (passed >= 0) {
        instance_lock_take_activated(&lock, &config, passed);
        return serve(-1, err);
    }
    if (args.detach) fd_close_from(STDERR_FILENO + 1);
    if (args.detach && !leave_parent(err)) return false;
    lock.is_replaceable = args.detach && !args.socket_path;
    if (!instance_lock_take(&lock, &config, args.socket_path, err)) return false;
    if (lock.other_daemon < 0) return serve(-1, err);
    if (!args.detach)
        return fail(err, ERROR_DAEMON, "a daemon already runs at %s; `kiln stop` ends it",
                    lock.socket_path);
    announce_and_let_go(lock.socket_path);
    return true;
}

/* The parent process may have left the descriptors non-blocking. */
static bool may_retry(int fd, short events) {
    return errno == EINTR || (errno == EAGAIN && poll(&(struct pollfd){fd, events, 0}, 1, -1) != 0);
}

static void copy(int from, int to) {
    uint8_t chunk[64 * KIB];
    for (ssize_t got; (got = read(from, chunk, sizeof chunk)) != 0;) {
        if (got < 0 && !may_retry(from, POLLIN)) return;
        for (ssize_t done = 0; done < got;) {
            ssize_t put = write(to, chunk + done, (size_t)(got - done));
            if (put < 0 && !may_retry(to, POLLOUT)) return;
            if (put > 0) done += put;
        }
    }
}

static void *copy_from_stdin(void *context) {
    const int *socket = context;
    copy(STDIN_FILENO, *socket);
    shutdown(*socket, SHUT_WR);
    return NULL;
}

static void *copy_to_stdout(void *context) {
    const int *socket = context;
    copy(*socket, STDOUT_FILENO);
    shutdown(*socket, SHUT_RDWR);
    return NULL;
}

/* Copies between stdin and stdout and a socket, which is this daemon's or another's. Blocking
 * threads work with any kind of descriptor, and change no flags. The writer ends when the socket's
 * other end has closed, and all that it sent is on stdout. */
static bool start_relay(int *socket, pthread_t *ret_writer, struct error *err) {
    pthread_t reader;
    errno = pthread_create(&reader, NULL, copy_from_stdin, socket);
    if (!errno) errno = pthread_detach(reader);
    if (!errno) errno = pthread_create(ret_writer, NULL, copy_to_stdout, socket);
    if (errno) return fail_errno(err, ERROR_DAEMON, "cannot start a thread");
    return true;
}

/* The daemon takes the socket too if it can, so that other clients share its compiles and store. */
static bool run_on_stdio(struct error *err) {
    static int ends[2] = {-1, -1}; /* the reading thread outlives this call */
    pthread_t writer = {0};
    fd_close_from(STDERR_FILENO + 1);
    if (args.private || !instance_lock_take(&lock, &config, NULL, err))
        instance_lock_take_store_only(&lock, &config);
    ends[0] = lock.other_daemon;
    lock.other_daemon = -1;
    if (ends[0] < 0 && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(err, ERROR_DAEMON, "cannot make a socket pair");
    if (!start_relay(&ends[0], &writer, err)) return false;
    if (ends[1] >= 0 && !serve(ends[1], err)) return false;
    instance_lock_release(&lock);
    pthread_join(writer, NULL);
    return true;
}

static bool run(struct error *err) {
    if (sodium_init() < 0) return fail(err, ERROR_DAEMON, "cannot start libsodium");
    if (!config_load(&config, args.system, err)) return false;
    if (args.stdio) return run_on_stdio(err);
    return run_on_socket(err);
}

int main(int argc, char **argv) {
    if (argc < 1) return EXIT_USAGE;
    parse_arguments(argv);
    lock = INSTANCE_LOCK_EMPTY;
    struct error err;
    prepare_process();
    raise_limit(RLIMIT_NOFILE);
    if (args.detach) shed_starters_limits();
    /* A client that runs as a unit passes its own on, and this daemon is not that unit. */
    if (args.detach || args.stdio) unsetenv("NOTIFY_SOCKET");
    /* Each user's store takes a thread while it works. */
    if (args.system) setenv("UV_THREADPOOL_SIZE", "32", 0);
    config.is_on_demand = args.detach || args.stdio;
    bool ok = run(&err);
    instance_lock_release(&lock);
    if (!ok) log_event(LEVEL_ERROR, "%s", err.text);
    if (!ok && args.detach) announce_and_let_go("");
    /* Exit handlers, such as OpenSSL's, would free what a thread is still using. */
    if (has_busy_threads) _exit(EXIT_SUCCESS);
    return ok ? EXIT_SUCCESS : EXIT_OTHER;
}
