#include "client/lib/settings.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>

#include "base/text.h"
#include "client/lib/public.h"
#include "proto/limits.h"

#define IN_PROCESS_FLAGS (KILN_ALWAYS_IN_PROCESS | KILN_NEVER_IN_PROCESS)

static const struct public_struct settings_type = {.name = "settings",
                                                   .initializer = "KILN_SETTINGS_INIT",
                                                   .size = sizeof(kiln_settings),
                                                   .flags = IN_PROCESS_FLAGS};

/* Where relative paths start, with a slash at its end. */
static bool find_start_dir(const void *origin, char out[PATH_MAX], struct error *err) {
    if (!origin)
        return path_make_absolute("", out) ||
               fail_errno(err, ERROR_IO, "cannot find the working directory");
    Dl_info info;
    struct link_map *map;
    if (!dladdr1(origin, &info, (void **)&map, RTLD_DL_LINKMAP))
        return fail(err, ERROR_INVALID,
                    "kiln_settings.origin is in no library or program; give the address of a "
                    "static variable");
    /* The loader's path may be relative to a directory that the program has left. */
    char file[2 * PATH_MAX] = "/proc/self/exe";
    if (*map->l_name && dlinfo(map, RTLD_DI_ORIGIN, file) == 0)
        text_format(file + strlen(file), NAME_MAX + 2, "/%s", basename(map->l_name));
    /* The file may be gone, as in an upgrade. */
    if (!realpath(file, out)) text_format(out, PATH_MAX, "%s", file);
    out[path_dir_length(out)] = '\0';
    return true;
}

/* `separators` is "" for a single path. */
static bool append_absolute(const char *paths, const char *separators, const void *origin,
                            struct buffer *out, struct error *err) {
    for (struct slice path; paths && (path = text_next_item(&paths, separators)).size;) {
        char dir[PATH_MAX] = "";
        if (*path.at != '/' && !find_start_dir(origin, dir, err)) return false;
        /* A list cannot hold a path with a colon. With this mark the bundle is absent, and the
         * reason of each miss shows the mark. */
        for (char *colon; (colon = strpbrk(dir, separators));) *colon = '?';
        text_append(out, "%s%s%.*s", out->size ? separators : "", dir, (int)path.size, path.at);
    }
    if (out->error == BUFFER_OVER_LIMIT)
        return fail(err, ERROR_INVALID, "a path in kiln_settings is too long");
    return !out->error || fail_memory(err);
}

bool settings_import(const kiln_settings *given, const struct own_settings **ret_own,
                     struct error *err) {
    kiln_settings settings;
    *ret_own = NULL;
    if (!given) return true;
    if (!public_import(&settings_type, given, &settings, err)) return false;
    if ((settings.flags & IN_PROCESS_FLAGS) == IN_PROCESS_FLAGS)
        return fail(err, ERROR_INVALID,
                    "set only one of KILN_ALWAYS_IN_PROCESS and KILN_NEVER_IN_PROCESS");

    struct buffer cache_dir = BUFFER_UP_TO(PATH_MAX), bundles = BUFFER_UP_TO(LIMIT_SETTINGS);
    bool ok = append_absolute(settings.cache_path, "", settings.origin, &cache_dir, err) &&
              append_absolute(settings.bundles, ":", settings.origin, &bundles, err);
    const char *dir_text = buffer_string(&cache_dir), *bundles_text = buffer_string(&bundles);
    if (ok && !cache_dir.error && !bundles.error)
        *ret_own = own_settings_get(settings.flags, dir_text, bundles_text);
    buffer_free(&cache_dir);
    buffer_free(&bundles);
    return ok && (*ret_own || fail_memory(err));
}
