#include "client/lib/files/file_system.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>

#include "base/fs.h"
#include "base/text.h"

#define MAX_CACHED 8

/* <linux/magic.h> lacks several of these. */
static const struct {
    uint32_t type;
    enum file_system_kind kind;
} kinds[] = {
    {0x0000ef53, FILE_SYSTEM_LOCAL},   /* ext2, ext3, ext4 */
    {0x58465342, FILE_SYSTEM_LOCAL},   /* XFS */
    {0x9123683e, FILE_SYSTEM_LOCAL},   /* Btrfs */
    {0x2fc12fc1, FILE_SYSTEM_LOCAL},   /* ZFS */
    {0xf2f52010, FILE_SYSTEM_LOCAL},   /* F2FS */
    {0xca451a4e, FILE_SYSTEM_LOCAL},   /* bcachefs */
    {0x01021994, FILE_SYSTEM_LOCAL},   /* tmpfs */
    {0x858458f6, FILE_SYSTEM_LOCAL},   /* ramfs */
    {0x794c7630, FILE_SYSTEM_OVERLAY}, /* overlayfs */
    {0x73717368, FILE_SYSTEM_IMAGE},   /* SquashFS */
    {0xe0f5e1e2, FILE_SYSTEM_IMAGE},   /* EROFS */
    {0x00009660, FILE_SYSTEM_IMAGE},   /* ISO 9660 */
    {0x00006969, FILE_SYSTEM_NETWORK}, /* NFS */
    {0xfe534d42, FILE_SYSTEM_NETWORK}, /* SMB 2 and 3 */
    {0x00c36400, FILE_SYSTEM_NETWORK}, /* CephFS */
    {0x47504653, FILE_SYSTEM_NETWORK}, /* GPFS */
    {0x0bd00bd0, FILE_SYSTEM_LUSTRE},
};

static _Thread_local struct {
    struct cached_file_system {
        uint64_t device, mount_id;
        struct file_system system;
        bool is_valid;
    } entries[MAX_CACHED];
    unsigned next;
    uint64_t table_version;
    bool has_table_version;
} cache;

void file_systems_refresh(void) {
    for (size_t i = 0; i < MAX_CACHED; i++)
        if (!cache.entries[i].mount_id) cache.entries[i].is_valid = false;
    cache.has_table_version = false;
}

static bool statfs_at(int dir, const char *path, struct statfs *ret_system) {
    if (!*path) return fstatfs(dir, ret_system) == 0;
    if (dir == AT_FDCWD) return statfs(path, ret_system) == 0;
    int fd = openat(dir, path, O_PATH | O_CLOEXEC);
    bool ok = fd >= 0 && fstatfs(fd, ret_system) == 0;
    fd_close(&fd);
    return ok;
}

static enum file_system_kind kind_of(uint32_t type) {
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (kinds[i].type == type) return kinds[i].kind;
    return FILE_SYSTEM_OTHER;
}

struct file_system file_system_of(const struct file_location *location) {
    for (const struct cached_file_system *each = cache.entries; each < cache.entries + MAX_CACHED;
         each++)
        if (each->is_valid && each->device == location->device &&
            each->mount_id == location->mount_id)
            return each->system;
    struct statfs found;
    if (!statfs_at(location->dir, location->path, &found))
        return (struct file_system){.kind = FILE_SYSTEM_OTHER};
    struct file_system system = {kind_of((uint32_t)found.f_type), found.f_flags & ST_RDONLY};
    cache.entries[cache.next++ % MAX_CACHED] =
        (struct cached_file_system){location->device, location->mount_id, system, .is_valid = true};
    return system;
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

/* For kernels that give a mount no id of its own, the mount table is watched for changes. The open
 * table keeps its namespace alive, so no other namespace can get the same inode. */
static struct {
    int fd;
    struct stat file; /* to notice that the program has closed `fd` and reused it */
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

/* A random number that stays the same only while this thread's mount table does. No other process
 * gets the same one. 0 if the table cannot be watched, as without /proc. */
static uint64_t mount_table_version(void) {
    struct stat namespace;
    if (stat("/proc/thread-self/ns/mnt", &namespace) < 0) return 0;
    /* A thread cancelled in here would keep the mutex. */
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    lock();
    if (namespace.st_ino != table.namespace || !is_open())
        open_table(namespace.st_ino);
    else if (poll(&(struct pollfd){.fd = table.fd, .events = POLLPRI}, 1, 0) != 0)
        renew_version(); /* the table may have changed */
    uint64_t version = table.version;
    unlock();
    pthread_setcancelstate(cancel_state, NULL);
    return version;
}

/* Mount ids start from the same number at each boot. Returns 0 if the boot id cannot be read. */
static uint64_t boot_tag(void) {
    static _Atomic uint64_t tag;
    char id[64];
    if (!tag && file_first_line("/proc/sys/kernel/random/boot_id", id, sizeof id))
        tag = text_hash(TEXT_HASH_START, id);
    return tag;
}

uint64_t file_system_mount_tag(const struct file_location *location) {
    if (location->mount_id && boot_tag())
        return boot_tag() + location->mount_id * UINT64_C(0x9e3779b97f4a7c15);
    if (!cache.has_table_version) cache.table_version = mount_table_version();
    cache.has_table_version = true;
    return cache.table_version;
}
