#include "base/network_fs.h"

#include <limits.h>
#include <mntent.h>
#include <string.h>
#include <sys/vfs.h>

#include "base/text.h"

#define FUSE_TYPE 0x65735546

static const uint32_t network_types[] = {
    0x00006969, /* NFS */
    0x0bd00bd0, /* Lustre */
    0x47504653, /* GPFS */
    0x19830326, /* BeeGFS */
    0x00c36400, /* Ceph */
    0xaad7aaea, /* PanFS */
    0x18031977, /* Weka */
    0x20030528, /* OrangeFS */
    0xff534d42, /* CIFS */
    0xfe534d42, /* SMB 2 and 3 */
    0x5346414f, /* OpenAFS */
    0x6b414653, /* the kernel's AFS */
    0x01161970, /* GFS2 */
    0x7461636f, /* OCFS2 */
    0x01021997, /* 9P */
};

static bool is_local_fuse(const char *path) {
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    size_t longest = 0;
    bool is_local = false;
    char line[2 * PATH_MAX];
    for (struct mntent mount; mounts && getmntent_r(mounts, &mount, line, sizeof line);) {
        const char *rest = text_after(path, mount.mnt_dir);
        size_t length = strlen(mount.mnt_dir);
        if (!rest || (*rest && *rest != '/' && length > 1) || length < longest) continue;
        longest = length;
        is_local = text_equals(mount.mnt_type, "fuseblk") || strstr(mount.mnt_type, "overlay");
    }
    if (mounts) endmntent(mounts);
    return is_local;
}

bool path_is_on_network(const char *path) {
    struct statfs system;
    if (statfs(path, &system) < 0) return false;
    for (size_t i = 0; i < COUNT_OF(network_types); i++)
        if ((uint32_t)system.f_type == network_types[i]) return true;
    return system.f_type == FUSE_TYPE && !is_local_fuse(path);
}
