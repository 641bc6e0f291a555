#include "cache/store/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/process.h"
#include "base/text.h"
#include "proto/endpoint.h"

struct host_identity {
    char text[128];
};

/* Processes that have the same identity see the same process ids and sockets. */
static struct host_identity own_identity(void) {
    char boot[64];
    struct stat processes = {0}, mounts = {0};
    struct host_identity own;
    file_first_line("/proc/sys/kernel/random/boot_id", boot, sizeof boot);
    stat("/proc/self/ns/pid", &processes);
    stat("/proc/self/ns/mnt", &mounts);
    text_format(own.text, sizeof own.text, "%s %lu %lu ", boot, processes.st_ino, mounts.st_ino);
    return own;
}

enum lock_result lock_take(const char *path, const char *note, int *ret_fd, struct error *err) {
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (fd < 0) {
        error_set_errno(err, ERROR_IO, "cannot write %s", path);
        return LOCK_FAILED;
    }
    if (fcntl(fd, F_OFD_SETLK, OWNER_RANGE(F_WRLCK)) < 0) {
        fd_close(&fd);
        if (errno == EAGAIN || errno == EACCES) {
            error_set(err, ERROR_IO, "another daemon holds %s", path);
            return LOCK_BUSY;
        }
        error_set_errno(err, ERROR_IO, "cannot lock %s", path);
        return LOCK_FAILED;
    }
    /* On a full disk the note is lost, and the lock still holds. */
    if (ftruncate(fd, 0) == 0) dprintf(fd, "%s\n%s%d\n", note, own_identity().text, getpid());
    *ret_fd = fd;
    return LOCK_TAKEN;
}

bool lock_is_in_place(int fd, const char *path) {
    struct stat held, named;
    return fstat(fd, &held) == 0 && stat(path, &named) == 0 && held.st_dev == named.st_dev &&
           held.st_ino == named.st_ino;
}

bool lock_holder_is_local(const char *path) {
    struct buffer text = BUFFER_UP_TO(16 * KIB);
    file_read(path, &text, &(struct error){0});
    const char *line = strchr(buffer_string(&text), '\n');
    const char *pid = line ? text_after(line + 1, own_identity().text) : NULL;
    bool is_local = pid && process_is_running((pid_t)strtol(pid, NULL, 10));
    buffer_free(&text);
    return is_local;
}
