#include "base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/text.h"

static void plan_to_close(int fd, void *actions) {
    posix_spawn_file_actions_addclose(actions, fd);
}

/* A descriptor that another thread opens meanwhile, without O_CLOEXEC, still reaches the child. So
 * kilnd also closes what it inherits. */
static int plan_descriptors(posix_spawn_file_actions_t *actions, const struct process_spec *spec) {
    const int *fds = spec->fds;
    int error = 0;
    for (int fd = 0; fd < spec->fd_count && !error; fd++)
        error = fds[fd] < 0 ? posix_spawn_file_actions_addopen(actions, fd, "/dev/null", O_RDWR, 0)
                            : posix_spawn_file_actions_adddup2(actions, fds[fd], fd);
    if (!spec->closes_the_rest) fd_visit_from(spec->fd_count, plan_to_close, actions);
    return error;
}

static bool spawn(const struct process_spec *spec, char *const environment[], pid_t *ret_pid,
                  struct error *err) {
    const char *const *argv = spec->argv;
    sigset_t all, none;
    sigfillset(&all);
    sigemptyset(&none);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK |
                                              (spec->detaches ? POSIX_SPAWN_SETSID : 0));
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);

    int error = plan_descriptors(&actions, spec);
    if (!error)
        error = posix_spawnp(ret_pid, spec->program ? spec->program : argv[0], &actions,
                             &attributes, (char *const *)argv, environment);

    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    errno = error;
    if (!error) return true;
    return fail_errno(err, ERROR_IO, "cannot run %s", argv[0]);
}

static bool is_replaced(const char *variable, const char *replacement) {
    return replacement && strncmp(variable, replacement, strcspn(replacement, "=") + 1) == 0;
}

bool process_launch(const struct process_spec *spec, pid_t *ret_pid, struct error *err) {
    if (spec->environment) return spawn(spec, spec->environment, ret_pid, err);
    size_t count = 0, kept = 0;
    while (environ && environ[count]) count++;
    char **variables = calloc_or_fail((count + 2) * sizeof *variables, err);
    if (!variables) return false;
    if (spec->variable) variables[kept++] = (char *)spec->variable;
    /* Kiln's own children, such as a daemon, are no part of the `kiln run` around their starter. */
    for (size_t i = 0; i < count; i++)
        if (!text_after(environ[i], "KILN_RUN_") && !is_replaced(environ[i], spec->variable))
            variables[kept++] = environ[i];
    bool started = spawn(spec, variables, ret_pid, err);
    free(variables);
    return started;
}

static int reap(pid_t pid, bool kills_group, int64_t deadline_ms, bool *ret_killed) {
    *ret_killed = false;
    for (unsigned pause_ms = 1;; pause_ms = (unsigned)min_u64(pause_ms + 1, 20)) {
        int status;
        bool blocking = *ret_killed || deadline_ms == NO_DEADLINE;
        pid_t ended = waitpid(pid, &status, blocking ? 0 : WNOHANG);
        if (ended == pid) return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
        if (ended < 0 && errno != EINTR) return PROCESS_STATUS_UNKNOWN;
        if (ended < 0) continue;
        if (clock_poll_timeout(deadline_ms) > 0) {
            clock_sleep_ms(pause_ms);
        } else {
            kill(kills_group ? -pid : pid, SIGKILL);
            *ret_killed = true;
        }
    }
}

int process_finish(pid_t pid, int64_t deadline_ms) {
    bool killed;
    return reap(pid, false, deadline_ms, &killed);
}

/* The letter that ps shows; 'Z' for a process that is gone. */
static char state_of(pid_t pid) {
    char path[64], line[256], *name_end;
    text_format(path, sizeof path, "/proc/%d/stat", pid);
    bool found = file_first_line(path, line, sizeof line) && (name_end = strrchr(line, ')'));
    return found && name_end[1] ? name_end[2] : 'Z';
}

bool process_is_running(pid_t pid) {
    return state_of(pid) != 'Z';
}

bool process_is_stopped(pid_t pid) {
    return state_of(pid) == 'T';
}

uint64_t process_resident_bytes(pid_t pid) {
    char path[64], line[128], *resident;
    text_format(path, sizeof path, "/proc/%d/statm", pid);
    if (!file_first_line(path, line, sizeof line) || !(resident = strchr(line, ' '))) return 0;
    return strtoull(resident, NULL, 10) * (uint64_t)sysconf(_SC_PAGESIZE);
}

/* Reads both pipes to their ends or the deadline. What a buffer cannot take is still read, so
 * that the child does not block. */
static void capture(struct pollfd pipes[2], struct buffer *buffers[2], enum capture extent,
                    int64_t deadline_ms) {
    while ((pipes[0].fd >= 0 || pipes[1].fd >= 0) && clock_poll_timeout(deadline_ms) > 0) {
        if (poll(pipes, 2, clock_poll_timeout(deadline_ms)) <= 0) continue;
        for (int i = 0; i < 2; i++) {
            if (!pipes[i].revents) continue;
            uint8_t chunk[16 * KIB];
            ssize_t got = read(pipes[i].fd, chunk, sizeof chunk);
            size_t space = buffers[i]->limit - buffers[i]->size;
            if (got > 0)
                buffer_append(buffers[i], chunk, min_u64((size_t)got, space));
            else if (got == 0 || errno != EINTR)
                fd_close(&pipes[i].fd);
        }
        if (extent == CAPTURE_LINE && slice_contains(buffer_slice(buffers[0]), "\n")) return;
    }
}

bool process_capture(struct process_spec spec, unsigned timeout_ms, enum capture extent,
                     struct process_output *ret_output, struct error *err) {
    const char *const *argv = spec.argv;
    *ret_output =
        (struct process_output){BUFFER_UP_TO(PROCESS_OUTPUT_LIMIT),
                                BUFFER_UP_TO(PROCESS_OUTPUT_LIMIT), PROCESS_STATUS_UNKNOWN};
    int64_t deadline_ms = clock_monotonic_ms() + timeout_ms;
    struct pollfd pipes[2] = {{.fd = -1, .events = POLLIN}, {.fd = -1, .events = POLLIN}};
    int stdio[3] = {-1, -1, -1};
    for (int i = 0; i < 2; i++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) < 0) break;
        pipes[i].fd = ends[0];
        stdio[i + 1] = fd_above_stdio(ends[1]);
    }
    pid_t pid = 0;
    bool has_pipes = stdio[1] >= 0 && stdio[2] >= 0;
    if (!has_pipes) error_set_errno(err, ERROR_IO, "cannot make pipes for %s", argv[0]);
    spec.fds = stdio;
    spec.fd_count = 3;
    bool ok = has_pipes && process_launch(&spec, &pid, err);
    fd_close(&stdio[1]);
    fd_close(&stdio[2]);
    if (ok) {
        bool killed;
        capture(pipes, (struct buffer *[]){&ret_output->out, &ret_output->err}, extent,
                deadline_ms);
        ret_output->status = reap(pid, spec.detaches, deadline_ms, &killed);
        if (killed) ok = fail(err, ERROR_TIMEOUT, "%s took more than %u ms", argv[0], timeout_ms);
    }
    fd_close(&pipes[0].fd);
    fd_close(&pipes[1].fd);
    return ok;
}

bool process_run(const char *const argv[], unsigned timeout_ms, enum capture extent,
                 struct process_output *ret_output, struct error *err) {
    return process_capture((struct process_spec){.argv = argv}, timeout_ms, extent, ret_output,
                           err);
}

void process_output_free(struct process_output *output) {
    buffer_free(&output->out);
    buffer_free(&output->err);
}
