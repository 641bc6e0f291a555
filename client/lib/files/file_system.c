#include "client/lib/files/file_system.h"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>

#include "base/fs.h"
#include "base/text.h"
#include "client/lib/files/mount_table.h"

#define REMEMBERED 8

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
    struct known {
        uint64_t device, mount_id;
        struct file_system system;
        bool is_valid;
    } known[REMEMBERED];
    unsigned next;
    uint64_t table_version;
    bool has_table_version;
} seen;

void file_systems_refresh(void) {
    for (size_t i = 0; i < REMEMBERED; i++)
        if (!seen.known[i].mount_id) seen.known[i].is_valid = false;
    seen.has_table_version = false;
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

struct file_system file_system_of(const struct file_place *place) {
    for (const struct known *each = seen.known; each < seen.known + REMEMBERED; each++)
        if (each->is_valid && each->device == place->device && each->mount_id == place->mount_id)
            return each->system;
    struct statfs found;
    if (!statfs_at(place->dir, place->path, &found))
        return (struct file_system){.kind = FILE_SYSTEM_OTHER};
    struct file_system system = {kind_of((uint32_t)found.f_type), found.f_flags & ST_RDONLY};
    seen.known[seen.next++ % REMEMBERED] =
        (struct known){place->device, place->mount_id, system, .is_valid = true};
    return system;
}

/* Mount ids start from the same number at each boot. 0 if the boot id cannot be read. */
static uint64_t boot_tag(void) {
    static _Atomic uint64_t tag;
    char id[64];
    if (!tag && file_first_line("/proc/sys/kernel/random/boot_id", id, sizeof id))
        tag = text_hash(TEXT_HASH_START, id);
    return tag;
}

uint64_t file_system_mount_tag(const struct file_place *place) {
    if (place->mount_id && boot_tag())
        return boot_tag() + place->mount_id * UINT64_C(0x9e3779b97f4a7c15);
    if (!seen.has_table_version) seen.table_version = mount_table_version();
    seen.has_table_version = true;
    return seen.table_version;
}
