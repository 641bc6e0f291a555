#include "client/lib/toolkit/install.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"

#define OWN_PROGRAM "/proc/self/exe"

static const char *loaded_as = OWN_PROGRAM;

/* The loader's path may be relative to a directory that the program leaves. An absolute one is
 * resolved when it is needed, since the drop-in is loaded into every process. */
__attribute__((constructor)) static void note_own_path(void) {
    static char resolved[PATH_MAX];
    Dl_info info;
    struct link_map *map;
    if (!dladdr1(resolved, &info, (void **)&map, RTLD_DL_LINKMAP) || !*map->l_name) return;
    loaded_as = *map->l_name != '/' && realpath(map->l_name, resolved) ? resolved : map->l_name;
}

/* Only Kiln's own files tell where its tree is. Anything may lie beside another program. */
static const char *path_to_prefix(const char *file_name) {
    if (text_equals(file_name, DROPIN_NAME)) return "../../";
    return text_after(file_name, "libkiln") || text_equals(file_name, "kiln") ? "../" : NULL;
}

bool install_check_proc(struct error *err) {
    if (access(OWN_PROGRAM, F_OK) == 0) return true;
    return fail(err, ERROR_DAEMON, "/proc is not mounted, and Kiln needs it; mount it");
}

bool install_find(const char *relative, char out[PATH_MAX]) {
    char path[PATH_MAX];
    if (!realpath(loaded_as, out)) *out = '\0';
    size_t dir = path_dir_length(out);
    const char *up = path_to_prefix(out + dir);
    bool named = up ? text_format(path, PATH_MAX, "%.*s%s%s", (int)dir, out, up, relative)
                    : text_format(path, PATH_MAX, KILN_PREFIX "/%s", relative);
    return named && realpath(path, out);
}
