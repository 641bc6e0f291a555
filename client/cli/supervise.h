/* Running a command as a child, so that to everyone else the two look like one process. */
#pragma once

#include <stdbool.h>

/* Replaces this process, or says why not and exits as a shell would: 127 or 126. */
_Noreturn void exec_command(char **argv);

/* Passes signals on, and stops when the command does. Returns its wait status; if there can be no
 * child, it calls `on_fork_failure` and execs the command. Leaves stderr the only descriptor open.
 * `argv` must be the tail of main's. */
int supervise(char **argv, void (*on_fork_failure)(void), bool *ret_started);

/* Exits with the command's status, or dies by the signal that ended the command. */
_Noreturn void exit_like(int wait_status);
