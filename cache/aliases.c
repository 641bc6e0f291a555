#include "cache/aliases.h"

#include <stdlib.h>
#include <string.h>

#include "base/fs.h"
#include "base/log.h"
#include "base/text.h"

/* Spelled as NVRTC spells a directory when it asks for its status. */
static bool dir_of(const char *path, char dir[PATH_MAX]) {
    if (!text_format(dir, PATH_MAX, "%.*s", (int)path_dir_length(path), path)) return false;
    path_simplify(dir);
    size_t length = strlen(dir);
    if (length > 1) dir[length - 1] = '\0';
    if (length == 0) stpcpy(dir, ".");
    return true;
}

static int against_path(const void *path, const void *dep) {
    return strcmp(path, ((const struct dep *)dep)->path);
}

static const struct dep *find(const struct dep_set *set, const char *path) {
    return bsearch(path, set->deps, set->count, sizeof *set->deps, against_path);
}

static bool share_name_and_dir(const struct dep_set *set, const char *a, const char *b) {
    char dir_a[PATH_MAX], dir_b[PATH_MAX];
    if (!text_equals(a + path_dir_length(a), b + path_dir_length(b))) return false;
    if (!dir_of(a, dir_a) || !dir_of(b, dir_b)) return false;
    if (text_equals(dir_a, dir_b)) return true;
    /* NVRTC compares directories that are spelled differently by their status, so the set has them.
     */
    const struct dep *dep_a = find(set, dir_a), *dep_b = find(set, dir_b);
    return dep_a && dep_b && dep_a->same_as == dep_b->same_as;
}

bool aliases_need_inodes(const struct dep_set *set) {
    const char **first_read = must(calloc((size_t)set->count + 1, sizeof *first_read));
    bool need = false;
    for (const struct dep *dep = set->deps; dep < set->deps + set->count && !need; dep++) {
        if (dep->kind != DEP_CONTENT) continue;
        if (first_read[dep->same_as])
            need = !share_name_and_dir(set, first_read[dep->same_as], dep->path);
        else
            first_read[dep->same_as] = dep->path;
    }
    free(first_read);
    return need;
}
