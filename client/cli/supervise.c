#include "client/cli/supervise.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"

enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127, EXIT_SIGNALLED = 128 };

void exec_command(char **argv) {
    execvp(argv[0], argv);
    int cause = errno;
    log_line("cannot run %s: %s", argv[0], strerror(cause));
    _exit(cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

/* Takes the signal's default action, and returns if that leaves the process alive. */
static void suffer(int number) {
    sigset_t just_this;
    sigemptyset(&just_this);
    sigaddset(&just_this, number);
    signal(number, SIG_DFL);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &just_this, NULL);
    sigprocmask(SIG_BLOCK, &just_this, NULL);
}

/* The terminal signals the whole process group, but tells only a session's leader of a hang-up. */
static bool has_reached(pid_t child, const siginfo_t *signal) {
    if (signal->si_code != SI_KERNEL) return signal->si_code <= 0 && signal->si_pid == child;
    switch (signal->si_signo) {
    case SIGHUP:
    case SIGCONT: return getsid(0) != getpid();
    case SIGINT:
    case SIGQUIT:
    case SIGTSTP:
    case SIGTTIN:
    case SIGTTOU:
    case SIGWINCH: return true;
    default: return false;
    }
}

static int wait_for(pid_t child, const sigset_t *all) {
    for (;;) {
        siginfo_t signal;
        int status;
        if (sigwaitinfo(all, &signal) < 0) continue;
        if (signal.si_signo != SIGCHLD && !has_reached(child, &signal))
            kill(child, signal.si_signo);
        if (waitpid(child, &status, WNOHANG | WUNTRACED) != child) continue;
        if (!WIFSTOPPED(status)) return status;
        /* Whoever sends SIGSTOP to the command alone will wake it alone. */
        if (WSTOPSIG(status) != SIGSTOP) suffer(WSTOPSIG(status));
    }
}

int supervise(char **argv, void (*give_up)(void)) {
    sigset_t all, mask;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &mask);
    sighandler_t on_child = signal(SIGCHLD, SIG_DFL);
    pid_t parent = getpid(), child = fork();
    if (child < 0) give_up();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL); /* the one signal that cannot be passed on */
        if (getppid() != parent) raise(SIGKILL);
    }
    if (child <= 0) {
        signal(SIGCHLD, on_child);
        sigprocmask(SIG_SETMASK, &mask, NULL);
        exec_command(argv);
    }
    /* Or the other end of a pipe would not see the command close it. */
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    closefrom(STDERR_FILENO + 1);
    return wait_for(child, &all);
}

bool was_started(int wait_status) {
    int code = WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 0;
    return code != EXIT_CANNOT_RUN && code != EXIT_NOT_FOUND;
}

void exit_like(int wait_status) {
    if (WIFEXITED(wait_status)) _exit(WEXITSTATUS(wait_status));
    prctl(PR_SET_DUMPABLE, 0); /* a core file of ours would replace the command's */
    suffer(WTERMSIG(wait_status));
    _exit(EXIT_SIGNALLED + WTERMSIG(wait_status));
}
