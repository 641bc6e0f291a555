#include "client/lib/files/mount_table.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "base/fs.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

/* The open table keeps its namespace alive, so no other namespace can get the same inode. */
static struct {
    int fd;
    struct stat file; /* tells when the program has closed ours and reused the number */
    ino_t namespace;
    uint64_t version;
} table = {.fd = -1};

static void lock(void) {
    pthread_mutex_lock(&mutex);
}

static void unlock(void) {
    pthread_mutex_unlock(&mutex);
}

static bool is_open(void) {
    struct stat now;
    return table.fd >= 0 && fstat(table.fd, &now) == 0 && now.st_dev == table.file.st_dev &&
           now.st_ino == table.file.st_ino;
}

static void close_table(void) {
    if (is_open()) fd_close(&table.fd);
    table.fd = -1;
    table.version = 0;
}

/* A change is reported once, so a child that polled would hide it from its parent. */
static void close_in_child(void) {
    close_table();
    unlock();
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(lock, unlock, close_in_child);
}

static void renew_version(void) {
    if (getrandom(&table.version, sizeof table.version, GRND_NONBLOCK) != sizeof table.version)
        close_table();
}

static void open_table(ino_t namespace) {
    close_table();
    table.namespace = namespace;
    table.fd = fd_above_stdio(open("/proc/thread-self/mountinfo", O_RDONLY | O_CLOEXEC));
    if (table.fd >= 0 && fstat(table.fd, &table.file) == 0)
        renew_version();
    else
        fd_close(&table.fd);
}

static bool may_have_changed(void) {
    return poll(&(struct pollfd){.fd = table.fd, .events = POLLPRI}, 1, 0) != 0;
}

uint64_t mount_table_version(void) {
    struct stat namespace;
    if (stat("/proc/thread-self/ns/mnt", &namespace) < 0) return 0;
    /* A thread cancelled in here would keep the mutex. */
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    lock();
    if (namespace.st_ino != table.namespace || !is_open())
        open_table(namespace.st_ino);
    else if (may_have_changed())
        renew_version();
    uint64_t version = table.version;
    unlock();
    pthread_setcancelstate(cancel_state, NULL);
    return version;
}
