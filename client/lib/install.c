#include "client/lib/install.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"

static char own_path[PATH_MAX];

/* At load time, because the loader's path may be relative to a folder that the program leaves. */
__attribute__((constructor)) static void note_own_path(void) {
    Dl_info info;
    struct link_map *map;
    bool shared = dladdr1(own_path, &info, (void **)&map, RTLD_DL_LINKMAP) && *map->l_name;
    if (!realpath(shared ? map->l_name : "/proc/self/exe", own_path)) *own_path = '\0';
}

bool install_find(const char *relative, char out[PATH_MAX]) {
    /* Only Kiln's own files tell where its tree is: beside any other program lies anything. */
    size_t folder = path_folder_length(own_path);
    bool in_tree =
        text_after(own_path + folder, "libkiln") || text_equals(own_path + folder, "kiln");
    char path[PATH_MAX];
    bool named = in_tree ? text_format(path, PATH_MAX, "%.*s../%s", (int)folder, own_path, relative)
                         : text_format(path, PATH_MAX, KILN_PREFIX "/%s", relative);
    return named && realpath(path, out);
}
