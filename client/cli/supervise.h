/* Running a command as a child, so that to everyone else the two look like one process. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Replaces this process, or says why not and exits as a shell would: 127 or 126. */
_Noreturn void exec_command(char **argv);

struct ended_command {
    pid_t pid;
    int wait_status;
    bool has_started;
};

/* Passes signals on, and stops when the command does. If there can be no child, it calls
 * `on_fork_failure` and execs the command. Leaves open only stderr and `kept_fd`, which is above
 * stderr's or -1. `argv` must be the tail of main's. */
struct ended_command supervise(char **argv, int kept_fd, void (*on_fork_failure)(void));

/* Exits with the command's status, or dies by the signal that ended the command. */
_Noreturn void exit_like(int wait_status);
