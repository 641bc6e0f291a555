/* The processes that a test has caused, and no others. */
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

/* Sends SIGKILL if `pid` is still a descendant, and waits until its parent knows. Returns whether
 * it was. */
bool descendant_kill(pid_t pid);
