#include "client/dropin/run_warning.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/process.h"
#include "base/settings.h"
#include "base/text.h"
#include "proto/run_record.h"

#define WARNING_START "kiln: warning: running without the cache: "

/* Plain `kiln run` has become its command, so nobody is left to remove a run's file. The next run
 * that warns does. */
static void remove_files_of_ended_runs(const char *own_path) {
    char path[PATH_MAX];
    text_format(path, sizeof path, "%.*s", (int)path_dir_length(own_path), own_path);
    DIR *dir = opendir(path);
    if (!dir) return;
    for (const struct dirent *file; (file = readdir(dir));) {
        const char *pid = text_after(file->d_name, RUN_WARNED_PREFIX);
        if (pid && !text_equals(file->d_name, basename(own_path)) &&
            !process_is_running((pid_t)strtol(pid, NULL, 10)))
            unlinkat(dirfd(dir), file->d_name, 0);
    }
    closedir(dir);
}

/* If the file cannot be made, each process warns. */
static bool is_first_of_run(const char *path) {
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0) return errno != EEXIST;
    fd_close(&fd);
    return true;
}

/* A write must neither block nor raise SIGPIPE. */
static bool stderr_is_ready(void) {
    struct pollfd target = {.fd = STDERR_FILENO, .events = POLLOUT};
    return poll(&target, 1, 0) == 1 && target.revents == POLLOUT;
}

static atomic_bool is_allowed_without_run;

void run_warning_allow(void) {
    is_allowed_without_run = true;
}

/* `path` is the run's file, or NULL outside a run. True at most once. */
static bool take_turn_to_warn(const char *path) {
    static atomic_bool is_done;
    if (!path && !is_allowed_without_run) return false;
    return stderr_is_ready() && !atomic_exchange(&is_done, true) &&
           (!path || is_first_of_run(path));
}

/* It calls only what every C library has. */
void run_warn_of_old_libc(const char *missing) {
    if (!take_turn_to_warn(getenv(RUN_WARNED_VARIABLE))) return;
    const char *const parts[] = {WARNING_START "this program's C library lacks ", missing,
                                 "; Kiln's wheel and its tarball work from glibc 2.28 on\n"};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        fd_write_all(STDERR_FILENO, slice_of_text(parts[i]));
}

void run_warn_if_cache_is_unusable(const struct error *why) {
    bool lasts = why->code == ERROR_DAEMON || why->code == ERROR_IO ||
                 why->code == ERROR_PROTOCOL || why->code == ERROR_NO_COMPILER;
    const char *path = env_text(RUN_WARNED_VARIABLE);
    if (!lasts || !take_turn_to_warn(path)) return;
    if (path) remove_files_of_ended_runs(path);
    struct buffer line = BUFFER_UP_TO(8 * sizeof why->text);
    buffer_append_string(&line, WARNING_START);
    text_append_escaped(&line, slice_of_text(why->text), true);
    buffer_append_string(&line, "\n");
    fd_write_all(STDERR_FILENO, buffer_slice(&line));
    buffer_free(&line);
}
