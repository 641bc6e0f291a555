#include "cache/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/endpoint.h"

enum lock_result lock_take(const char *path, const char *note, int *ret_fd, struct error *err) {
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (fd < 0) {
        error_set_errno(err, ERROR_IO, "cannot write %s", path);
        return LOCK_FAILED;
    }
    if (fcntl(fd, F_OFD_SETLK, OWNER_RANGE(F_WRLCK)) < 0) {
        bool busy = errno == EAGAIN || errno == EACCES;
        if (busy)
            error_set(err, ERROR_IO, "another daemon holds %s", path);
        else
            error_set_errno(err, ERROR_IO, "cannot lock %s", path);
        fd_close(&fd);
        return busy ? LOCK_BUSY : LOCK_FAILED;
    }
    /* On a full disk the note is lost, and the lock still holds. */
    if (ftruncate(fd, 0) == 0) dprintf(fd, "%s\n", note);
    *ret_fd = fd;
    return LOCK_TAKEN;
}

bool lock_is_in_place(int fd, const char *path) {
    struct stat held, named;
    return fstat(fd, &held) == 0 && stat(path, &named) == 0 && held.st_dev == named.st_dev &&
           held.st_ino == named.st_ino;
}
