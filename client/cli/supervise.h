/* Running a command as a child, so that to everyone else the two look like one process. */
#pragma once

#include <stdbool.h>

/* Replaces this process, or says why not and exits as a shell would: 127 or 126. */
_Noreturn void exec_command(char **argv);

/* Passes signals on, and stops when the command does. Returns its wait status; if there can be no
 * child, it execs the command after calling `give_up`. Leaves stderr the only descriptor open. */
int supervise(char **argv, void (*give_up)(void));

/* False for the statuses of a command that could not be run. */
bool was_started(int wait_status);

/* Exits, or dies by the same signal. */
_Noreturn void exit_like(int wait_status);
