/* For LD_PRELOAD: says that whatever is under NETWORK_DIR is on a file system of NETWORK_TYPE.
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved */
int statfs(const char *path, struct statfs *system) {
    const char *dir = getenv("NETWORK_FOLDER"), *type = getenv("NETWORK_TYPE");
    int result = ((__typeof__(statfs) *)dlsym(RTLD_NEXT, "statfs"))(path, system);
    if (result == 0 && dir && type && strncmp(path, dir, strlen(dir)) == 0)
        system->f_type = strtol(type, NULL, 16);
    return result;
}
