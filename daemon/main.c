/* kilnd: the command line, and the way from a process to a server. */
#include <fcntl.h>
#include <malloc.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/flags.h"
#include "base/log.h"
#include "cache/remote/remote.h"
#include "daemon/os/stdio_relay.h"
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

struct daemon_args {
    const char *socket_path;
    bool detach, system, stdio, private;
};

static struct daemon_args parse_arguments(char **argv) {
    struct arguments given;
    bool parsed = arguments_parse(argv, flags, STYLE_GETOPT, &given);
    if (has_flag(&given, &flag_help) || arguments_mention(&given, "--help"))
        exit_with_help(stdout, EXIT_SUCCESS);
    if (has_flag(&given, &flag_version) || arguments_mention(&given, "--version")) {
        printf("kilnd " KILN_RELEASE "\nshared tiers: %s\n%s", remote_schemes(),
               optional_missing_libraries());
        exit(EXIT_SUCCESS);
    }
    struct daemon_args args = {.socket_path = flag_text(&given, &flag_socket),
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
    return args;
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

static bool serve(const struct daemon_args *arguments, struct config *config,
                  struct instance_lock *instance_lock, int stdio_socket, struct error *err) {
    static struct server server;
    if (!arguments->detach && instance_lock->store &&
        store_attach(instance_lock->store) != STORE_WRITABLE)
        log_event(LEVEL_WARNING, "new results stay in memory: %s",
                  store_summarize(instance_lock->store).note.text);
    if (chdir("/") < 0) return fail_errno(err, ERROR_IO, "cannot leave the working directory");
    if (!server_start(&server, config, instance_lock, stdio_socket, err)) return false;
    if (arguments->detach)
        announce_and_let_go(instance_lock->socket_path);
    else if (!arguments->stdio)
        log_event(LEVEL_INFO, "listening on %s", instance_lock->socket_path);
    server_run(&server);
    return true;
}

static bool run_on_socket(const struct daemon_args *arguments, struct config *config,
                          struct instance_lock *instance_lock, struct error *err) {
    int passed;
    if (!systemd_take_listener(&passed, err)) return false;
    if (passed >= 0) {
        instance_lock_take_activated(instance_lock, config, passed);
        return serve(arguments, config, instance_lock, -1, err);
    }
    if (arguments->detach && !leave_parent(err)) return false;
    instance_lock->is_replaceable = arguments->detach && !arguments->socket_path;
    if (!instance_lock_take(instance_lock, config, arguments->socket_path, err)) return false;
    if (instance_lock->other_daemon < 0) return serve(arguments, config, instance_lock, -1, err);
    if (!arguments->detach)
        return fail(err, ERROR_DAEMON, "a daemon already runs at %s; `kiln stop` ends it",
                    instance_lock->socket_path);
    announce_and_let_go(instance_lock->socket_path);
    return true;
}

/* It takes the socket too if it can, so that other clients share its compiles and its store. */
static bool run_on_stdio(const struct daemon_args *arguments, struct config *config,
                         struct instance_lock *instance_lock, struct error *err) {
    static struct stdio_relay relay;
    if (arguments->private || !instance_lock_take(instance_lock, config, NULL, err))
        instance_lock_take_store_only(instance_lock, config);
    int ends[2] = {instance_lock->other_daemon, -1};
    instance_lock->other_daemon = -1;
    if (ends[0] < 0 && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(err, ERROR_DAEMON, "cannot make a socket pair");
    if (!stdio_relay_start(&relay, ends[0], err)) return false;
    if (ends[1] >= 0 && !serve(arguments, config, instance_lock, ends[1], err)) return false;
    instance_lock_release(instance_lock);
    stdio_relay_finish(&relay);
    return true;
}

int main(int argc, char **argv) {
    static struct config config;
    if (argc < 1) return EXIT_USAGE;
    struct daemon_args arguments = parse_arguments(argv);
    struct instance_lock instance_lock = INSTANCE_LOCK_EMPTY;
    struct error err;
    prepare_process();
    raise_limit(RLIMIT_NOFILE);
    if (arguments.detach) shed_starters_limits();
    /* A client that runs as a unit passes its own on, and this daemon is not that unit. */
    if (arguments.detach || arguments.stdio) unsetenv("NOTIFY_SOCKET");
    /* Each user's store takes a thread while it works. */
    if (arguments.system) setenv("UV_THREADPOOL_SIZE", "32", 0);
    config.is_on_demand = arguments.detach || arguments.stdio;
    bool ok =
        (sodium_init() >= 0 || fail(&err, ERROR_DAEMON, "cannot start libsodium")) &&
        config_load(&config, arguments.system, &err) &&
        (arguments.stdio ? run_on_stdio : run_on_socket)(&arguments, &config, &instance_lock, &err);
    instance_lock_release(&instance_lock);
    if (!ok) log_event(LEVEL_ERROR, "%s", err.text);
    if (!ok && arguments.detach) announce_and_let_go("");
    return ok ? EXIT_SUCCESS : EXIT_OTHER;
}
