#include "tests/support/descendants.h"

#include <dirent.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"
#include "tests/support/test.h"

struct identity {
    char name[32], state;
    pid_t parent;
};

/* The line starts "PID (NAME) STATE PARENT". All zero for a process that is gone. */
static struct identity identify(pid_t pid) {
    struct identity identity = {0};
    char path[64], line[256];
    text_format(path, sizeof path, "/proc/%d/stat", pid);
    if (!file_first_line(path, line, sizeof line)) return identity;
    const char *name = strchr(line, '('), *end = strrchr(line, ')');
    if (!name || !end) return identity;
    text_format(identity.name, sizeof identity.name, "%.*s", (int)(end - name - 1), name + 1);
    identity.state = end[2];
    identity.parent = (pid_t)strtol(end + 3, NULL, 10);
    return identity;
}

static bool is_running_descendant(const struct identity *identity) {
    pid_t ancestor = identity->parent;
    while (ancestor && ancestor != getpid()) ancestor = identify(ancestor).parent;
    return ancestor && identity->state != 'Z';
}

/* A worker has the daemon's name too, between its start and its exec. */
static bool runs(const struct identity *identity, const char *name) {
    return text_equals(identity->name, name) && !text_equals(identify(identity->parent).name, name);
}

void family_adopt_orphans(void) {
    ck_assert_int_eq(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
}

struct family family_named(const char *name) {
    struct family family = {0};
    DIR *processes = opendir("/proc");
    ck_assert_ptr_nonnull(processes);
    for (const struct dirent *each;
         family.count < COUNT_OF(family.pids) && (each = readdir(processes));) {
        pid_t pid = (pid_t)strtol(each->d_name, NULL, 10);
        struct identity identity = identify(pid);
        if ((!name || runs(&identity, name)) && is_running_descendant(&identity))
            family.pids[family.count++] = pid;
    }
    closedir(processes);
    return family;
}

static int send_signal(int pidfd, int signal) {
    return (int)syscall(SYS_pidfd_send_signal, pidfd, signal, NULL, 0);
}

/* The descriptor is opened before the look at the process: if its number is given to another
 * after that, the signal goes to nobody. */
bool family_kill(pid_t pid) {
    int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    ck_assert_msg(pidfd >= 0 || !identify(pid).parent, "pidfd_open fails; it needs Linux 5.3");
    struct identity identity = identify(pid);
    bool killed =
        pidfd >= 0 && is_running_descendant(&identity) && send_signal(pidfd, SIGKILL) == 0;
    while (killed && send_signal(pidfd, 0) == 0 && waitpid(pid, NULL, WNOHANG) != pid)
        clock_sleep_ms(1);
    fd_close(&pidfd);
    return killed;
}
