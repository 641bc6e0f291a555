#include "cache/aliases.h"

#include <stdlib.h>
#include <string.h>

#include "base/fs.h"
#include "base/log.h"
#include "base/text.h"

/* Spelled as NVRTC spells a folder when it asks for its status. */
static bool folder_of(const char *path, char folder[PATH_MAX]) {
    if (!text_format(folder, PATH_MAX, "%.*s", (int)path_folder_length(path), path)) return false;
    path_simplify(folder);
    size_t length = strlen(folder);
    if (length > 1) folder[length - 1] = '\0';
    if (length == 0) stpcpy(folder, ".");
    return true;
}

static int against_path(const void *path, const void *dep) {
    return strcmp(path, ((const struct dep *)dep)->path);
}

static const struct dep *find(const struct dep_set *set, const char *path) {
    return bsearch(path, set->deps, set->count, sizeof *set->deps, against_path);
}

static bool share_name_and_folder(const struct dep_set *set, const char *a, const char *b) {
    char folder_a[PATH_MAX], folder_b[PATH_MAX];
    if (!text_equals(a + path_folder_length(a), b + path_folder_length(b))) return false;
    if (!folder_of(a, folder_a) || !folder_of(b, folder_b)) return false;
    if (text_equals(folder_a, folder_b)) return true;
    /* NVRTC compares folders that are spelled differently by their status, so the set has them. */
    const struct dep *dep_a = find(set, folder_a), *dep_b = find(set, folder_b);
    return dep_a && dep_b && dep_a->same_as == dep_b->same_as;
}

bool aliases_need_inodes(const struct dep_set *set) {
    const char **first_read = must(calloc((size_t)set->count + 1, sizeof *first_read));
    bool need = false;
    for (const struct dep *dep = set->deps; dep < set->deps + set->count && !need; dep++) {
        if (dep->kind != DEP_CONTENT) continue;
        if (first_read[dep->same_as])
            need = !share_name_and_folder(set, first_read[dep->same_as], dep->path);
        else
            first_read[dep->same_as] = dep->path;
    }
    free(first_read);
    return need;
}
