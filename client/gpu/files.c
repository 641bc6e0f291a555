#include "client/gpu/files.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "client/device/kiln/mailbox.h"

void file_table_init(struct file_table *files) {
    *files = (struct file_table){0};
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        files->table[fd] = (struct open_file){.is_open = true, .is_standard = true, .fd = fd};
}

void file_table_free(struct file_table *files) {
    for (size_t i = 0; i < MAX_OPEN_FILES; i++)
        if (files->table[i].is_open) open_file_close(&files->table[i]);
}

/* -1 for nonsense, such as truncating a file that is only read. */
static int flags_of(uint64_t mode) {
    if (mode == KILN_OPEN_READ) return O_RDONLY;
    if (!(mode & KILN_OPEN_WRITE) || mode >= 2 * KILN_OPEN_APPEND) return -1;
    return (mode & KILN_OPEN_READ ? O_RDWR : O_WRONLY) | (mode & KILN_OPEN_CREATE ? O_CREAT : 0) |
           (mode & KILN_OPEN_TRUNCATE ? O_TRUNC : 0) | (mode & KILN_OPEN_APPEND ? O_APPEND : 0);
}

int64_t file_table_open(struct file_table *files, const struct allowed_dirs *dirs, const char *path,
                        uint64_t mode) {
    int flags = flags_of(mode), number = STDERR_FILENO + 1;
    if (flags < 0) return -EINVAL;
    while (file_table_find(files, number)) number++;
    if (number == MAX_OPEN_FILES) return -EMFILE;
    int fd = allowed_dirs_open(dirs, path, flags);
    if (fd < 0) return fd;
    files->table[number] = (struct open_file){.is_open = true, .fd = fd};
    return number;
}

struct open_file *file_table_find(struct file_table *files, int number) {
    if (number < 0 || number >= MAX_OPEN_FILES || !files->table[number].is_open) return NULL;
    return &files->table[number];
}

/* A standard stream stays open for the program. */
int64_t open_file_close(struct open_file *file) {
    file->is_open = false;
    return file->is_standard || close(file->fd) == 0 ? 0 : -errno;
}

static int64_t note_failure(struct open_file *file, int cause) {
    if (!file->failure) file->failure = -cause;
    return -cause;
}

/* Returns 0 if the transfer can go ahead. A standard stream goes one way, cannot seek, and must not
 * block: the line that a read waits for may be the reply to another thread's write. A payload fits
 * in any pipe that is writable. */
static int64_t check_standard(struct open_file *file, short event, int64_t offset) {
    if (!file->is_standard) return 0;
    if ((file->fd == STDIN_FILENO) != (event == POLLIN)) return note_failure(file, EBADF);
    if (offset != KILN_IN_TURN) return note_failure(file, ESPIPE);
    return poll(&(struct pollfd){file->fd, event, 0}, 1, 0) > 0 ? 0 : WOULD_BLOCK;
}

int64_t open_file_read(struct open_file *file, void *bytes, size_t size, int64_t offset) {
    if (!size) return 0;
    int64_t error = check_standard(file, POLLIN, offset);
    if (error) return error;
    ssize_t got =
        offset == KILN_IN_TURN ? read(file->fd, bytes, size) : pread(file->fd, bytes, size, offset);
    if (got < 0) return note_failure(file, errno);
    file->at_end = file->is_standard ? got == 0 : (size_t)got < size;
    return got;
}

/* Goes on after a short write, to learn its cause. */
int64_t open_file_write(struct open_file *file, const void *bytes, size_t size, int64_t offset) {
    int64_t error = check_standard(file, POLLOUT, offset), done = 0;
    if (error) return error;
    while ((size_t)done < size) {
        const char *rest = (const char *)bytes + done;
        size_t left = size - (size_t)done;
        ssize_t put = offset == KILN_IN_TURN ? write(file->fd, rest, left)
                                             : pwrite(file->fd, rest, left, offset + done);
        if (put <= 0) {
            error = note_failure(file, put ? errno : EIO);
            break;
        }
        done += put;
    }
    return done ? done : error;
}
