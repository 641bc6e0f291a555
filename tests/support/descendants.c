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

struct process_info {
    char name[32], state;
    pid_t parent;
};

/* The line starts "PID (NAME) STATE PARENT". All zero for a process that is gone. */
static struct process_info read_process(pid_t pid) {
    struct process_info process = {0};
    char path[64], line[256];
    text_format(path, sizeof path, "/proc/%d/stat", pid);
    if (!file_first_line(path, line, sizeof line)) return process;
    const char *name = strchr(line, '('), *end = strrchr(line, ')');
    if (!name || !end) return process;
    text_format(process.name, sizeof process.name, "%.*s", (int)(end - name - 1), name + 1);
    process.state = end[2];
    process.parent = (pid_t)strtol(end + 3, NULL, 10);
    return process;
}

static bool is_running_descendant(const struct process_info *process) {
    pid_t ancestor = process->parent;
    while (ancestor && ancestor != getpid()) ancestor = read_process(ancestor).parent;
    return ancestor && process->state != 'Z';
}

/* A worker has the daemon's name too, between its start and its exec. */
static bool runs_program(const struct process_info *process, const char *name) {
    return text_equals(process->name, name) &&
           !text_equals(read_process(process->parent).name, name);
}

void descendants_adopt_orphans(void) {
    ck_assert_int_eq(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
}

struct pid_list descendants_named(const char *name) {
    struct pid_list found = {0};
    DIR *processes = opendir("/proc");
    ck_assert_ptr_nonnull(processes);
    for (const struct dirent *each;
         found.count < COUNT_OF(found.pids) && (each = readdir(processes));) {
        pid_t pid = (pid_t)strtol(each->d_name, NULL, 10);
        struct process_info process = read_process(pid);
        if ((!name || runs_program(&process, name)) && is_running_descendant(&process))
            found.pids[found.count++] = pid;
    }
    closedir(processes);
    return found;
}

static int send_signal(int pidfd, int signal) {
    return (int)syscall(SYS_pidfd_send_signal, pidfd, signal, NULL, 0);
}

/* The pidfd is opened before the process is examined, so that the signal goes to nobody if the
 * process id is reused after that. */
bool descendant_kill(pid_t pid) {
    int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    ck_assert_msg(pidfd >= 0 || !read_process(pid).parent, "pidfd_open fails; it needs Linux 5.3");
    struct process_info process = read_process(pid);
    bool killed = pidfd >= 0 && is_running_descendant(&process) && send_signal(pidfd, SIGKILL) == 0;
    while (killed && send_signal(pidfd, 0) == 0 && waitpid(pid, NULL, WNOHANG) != pid)
        clock_sleep_ms(1);
    fd_close(&pidfd);
    return killed;
}
