#include "client/cli/supervise.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/log.h"
#include "base/process.h"
#include "base/text.h"

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127, EXIT_SIGNALLED = 128 };

#define SENDER_GRACE_MS 5 /* a service manager signals its processes one by one */
#define WAKER_POLL_MS 100

/* Nothing in a signal says whether it was sent to the whole process group, and so has reached the
 * command already. A witness in the group, which blocks all signals, has it pending if it was. */
struct supervision {
    char **argv;
    pid_t command, witness, waker;
    uint64_t witnessed; /* signals, as bits, that we have yet to take ourselves */
};

static int try_exec(char **argv) {
    execvp(argv[0], argv);
    int cause = errno;
    log_line("cannot run %s: %s", argv[0], strerror(cause));
    return cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

void exec_command(char **argv) {
    _exit(try_exec(argv));
}

/* SIGKILL cannot be passed on, so a child goes when we do. */
static pid_t fork_tied_child(void) {
    pid_t parent = getpid(), child = fork();
    if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)) raise(SIGKILL);
    return child;
}

static void kill_helper(pid_t helper) {
    if (helper > 0 && kill(helper, SIGKILL) == 0) waitpid(helper, NULL, 0);
}

static pid_t start_witness(char **argv) {
    pid_t witness = fork_tied_child();
    if (witness != 0) return witness;
    fd_close_from(0);
    /* Without a name of its own, `pkill kiln` would pass for a signal to the group. */
    prctl(PR_SET_NAME, "signal-witness");
    memset(program_invocation_name, ' ', (size_t)(argv[0] - program_invocation_name));
    for (;;) pause();
}

static uint64_t pending_in(pid_t pid) {
    static const char label[] = "\nShdPnd:";
    char path[64];
    struct buffer status = BUFFER_UP_TO(MIB);
    text_format(path, sizeof path, "/proc/%d/status", pid);
    file_read(path, &status, &(struct error){0});
    const char *line = strstr(buffer_string(&status), label);
    uint64_t pending = line ? strtoull(line + strlen(label), NULL, 16) : 0;
    buffer_free(&status);
    return pending;
}

static bool has_reached_command(struct supervision *supervision, int number) {
    clock_sleep_ms(SENDER_GRACE_MS);
    pid_t old = supervision->witness;
    supervision->witness = start_witness(supervision->argv);
    supervision->witnessed |= pending_in(old);
    kill_helper(old);
    uint64_t bit = UINT64_C(1) << (number - 1);
    bool went_to_group = supervision->witnessed & bit;
    supervision->witnessed &= ~bit;
    return went_to_group && getpgid(supervision->command) == getpgrp();
}

/* Takes the signal's default action, and returns if that leaves the process alive. */
static void raise_with_default_action(int number) {
    sigset_t just_this;
    sigemptyset(&just_this);
    sigaddset(&just_this, number);
    signal(number, SIG_DFL);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &just_this, NULL);
    sigprocmask(SIG_BLOCK, &just_this, NULL);
}

/* Once stopped, we cannot see the command being continued or killed, so a waker polls for that. */
static void stop_with_command(struct supervision *supervision, int number) {
    pid_t self = getpid();
    supervision->waker = fork_tied_child();
    while (supervision->waker == 0) {
        clock_sleep_ms(WAKER_POLL_MS);
        if (!process_is_stopped(supervision->command)) kill(self, SIGCONT);
    }
    raise_with_default_action(number);
    kill_helper(supervision->waker);
}

static int wait_for_command(struct supervision *supervision, const sigset_t *every_signal) {
    for (;;) {
        siginfo_t info;
        int status, number = sigwaitinfo(every_signal, &info);
        if (number < 0) continue;
        bool is_ours =
            number == SIGCHLD || (supervision->waker && info.si_pid == supervision->waker);
        if (!is_ours && !has_reached_command(supervision, number) &&
            info.si_pid != supervision->command)
            kill(supervision->command, number);
        if (waitpid(supervision->command, &status, WNOHANG | WUNTRACED) != supervision->command)
            continue;
        if (!WIFSTOPPED(status)) return status;
        stop_with_command(supervision, WSTOPSIG(status));
    }
}

static void close_unless_kept(int fd, void *kept_fd) {
    if (fd != *(int *)kept_fd) close(fd);
}

struct ended_command supervise(char **argv, int kept_fd, void (*on_fork_failure)(void)) {
    sigset_t every_signal, mask;
    sigfillset(&every_signal);
    sigprocmask(SIG_BLOCK, &every_signal, &mask);
    sighandler_t on_child = signal(SIGCHLD, SIG_DFL);
    bool *exec_failed = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    struct supervision supervision = {.argv = argv, .witness = start_witness(argv)};
    supervision.command = exec_failed == MAP_FAILED ? -1 : fork_tied_child();
    if (supervision.command < 0) {
        kill_helper(supervision.witness);
        on_fork_failure();
    }
    if (supervision.command <= 0) {
        signal(SIGCHLD, on_child);
        sigprocmask(SIG_SETMASK, &mask, NULL);
        int status = try_exec(argv);
        if (supervision.command == 0) *exec_failed = true;
        _exit(status);
    }
    /* While we have a pipe open, its other end cannot see the command close it. */
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    fd_visit_from(STDERR_FILENO + 1, close_unless_kept, &kept_fd);
    int status = wait_for_command(&supervision, &every_signal);
    kill_helper(supervision.witness);
    return (struct ended_command){supervision.command, status, !*exec_failed};
}

void exit_like(int wait_status) {
    if (WIFEXITED(wait_status)) _exit(WEXITSTATUS(wait_status));
    prctl(PR_SET_DUMPABLE, 0); /* a core file of ours would replace the command's */
    raise_with_default_action(WTERMSIG(wait_status));
    _exit(EXIT_SIGNALLED + WTERMSIG(wait_status));
}
