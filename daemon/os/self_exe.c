#include "daemon/os/self_exe.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "daemon/worker/protocol.h"

#define OWN_PROGRAM "/proc/self/exe"

static void keep_open(struct self_exe_file *file) {
    int fd = open(file->path, O_PATH | O_CLOEXEC);
    /* The descriptor must not be among those that a worker is given. */
    file->fd = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, WORKER_FD_COUNT);
    fd_close(&fd);
}

bool self_exe_open(struct self_exe *ret, struct error *err) {
    if (!realpath(OWN_PROGRAM, ret->daemon.path) ||
        !path_beside(OWN_PROGRAM, "../lib/kiln/kiln-worker", ret->worker.path))
        return fail_errno(err, ERROR_DAEMON, "cannot tell where kilnd is installed");
    keep_open(&ret->daemon);
    keep_open(&ret->worker);
    return true;
}

static bool is_replaced(const struct self_exe_file *file) {
    struct stat opened, named;
    return fstat(file->fd, &opened) == 0 && stat(file->path, &named) == 0 &&
           (opened.st_dev != named.st_dev || opened.st_ino != named.st_ino);
}

bool self_exe_is_replaced(const struct self_exe *self_exe) {
    return is_replaced(&self_exe->daemon) && is_replaced(&self_exe->worker);
}
