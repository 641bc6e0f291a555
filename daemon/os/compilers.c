#include "daemon/os/compilers.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/log.h"
#include "base/text.h"
#include "proto/tools/tool.h"

static const struct compiler *with_identity(const struct compilers *compilers,
                                            const char *identity) {
    for (size_t i = 0; i < compilers->count; i++)
        if (text_equals(compilers->at[i]->identity, identity)) return compilers->at[i];
    return NULL;
}

static void add_library(struct compilers *compilers, const char *path) {
    struct compiler found;
    struct error err;
    if (!tool_of_library(path)->identify(&found, path, &err)) {
        log_event(LEVEL_WARNING, "a compiler is left out: %s", err.text);
    } else if (with_identity(compilers, found.identity)) {
        return;
    } else if (compilers->count == LIMIT_COMPILERS) {
        log_event(LEVEL_WARNING, "%s is left out: list at most %d", path, LIMIT_COMPILERS);
    } else {
        compilers->at[compilers->count++] =
            memcpy(must(malloc(sizeof found)), &found, sizeof found);
    }
}

static bool add_all(struct compilers *compilers, const char *root, const char *stem) {
    glob_t found;
    bool any = compiler_glob(slice_of_text(root), "/" UNDER_ROOT, stem, &found);
    for (size_t i = 0; any && i < found.gl_pathc; i++) add_library(compilers, found.gl_pathv[i]);
    globfree(&found);
    return any;
}

static void add_path(struct compilers *compilers, const char *path) {
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISDIR(status.st_mode)) {
        add_library(compilers, path);
        return;
    }
    bool any = false;
    for (size_t id = 0; id < TOOL_COUNT; id++) any |= add_all(compilers, path, tools[id]->stem);
    if (!any) log_event(LEVEL_WARNING, "%s holds no compiler that the daemon can read", path);
}

void compilers_find(struct compilers *compilers, char *paths) {
    while (compilers->count) free(compilers->at[--compilers->count]);
    for (const char *path; (path = strsep(&paths, ":"));)
        if (*path) add_path(compilers, path);
}

const struct compiler *compilers_match(const struct compilers *compilers,
                                       const struct compiler_name *wanted, struct error *err) {
    const struct compiler *match = with_identity(compilers, wanted->identity);
    if (!match)
        error_set(err, ERROR_NO_COMPILER,
                  "the service does not offer %.600s; its administrator can list it in `compilers`",
                  wanted->library);
    return match;
}
