/* Finds and kills the processes that descend from a test, and no others. */
#pragma once

#include <sys/types.h>

#include "base/common.h"

/* Makes daemons stay this process's descendants when they detach. */
void descendants_adopt_orphans(void);

struct pid_list {
    size_t count;
    pid_t pids[64];
};

/* The descendants that run a program of that name, such as "kilnd"; all of them for NULL. */
struct pid_list descendants_named(const char *name);

/* Sends SIGKILL if `pid` is still a descendant, and waits until the process is reaped. Returns
 * whether the signal was sent. */
bool descendant_kill(pid_t pid);
