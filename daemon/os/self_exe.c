#include "daemon/os/self_exe.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "daemon/worker/protocol.h"

#define OWN_PROGRAM "/proc/self/exe"

static void hold(struct self_exe_file *file) {
    int fd = open(file->path, O_PATH | O_CLOEXEC);
    /* Clear of the numbers that a worker is given. */
    file->fd = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, WORKER_FD_COUNT);
    fd_close(&fd);
}

bool self_exe_open(struct self_exe *ret_image, struct error *err) {
    if (!realpath(OWN_PROGRAM, ret_image->daemon.path) ||
        !path_beside(OWN_PROGRAM, "../lib/kiln/kiln-worker", ret_image->worker.path))
        return fail_errno(err, ERROR_DAEMON, "cannot tell where kilnd is installed");
    hold(&ret_image->daemon);
    hold(&ret_image->worker);
    return true;
}

static bool is_replaced(const struct self_exe_file *file) {
    struct stat held, named;
    return fstat(file->fd, &held) == 0 && stat(file->path, &named) == 0 &&
           (held.st_dev != named.st_dev || held.st_ino != named.st_ino);
}

bool self_exe_is_replaced(const struct self_exe *self_exe) {
    return is_replaced(&self_exe->daemon) && is_replaced(&self_exe->worker);
}
