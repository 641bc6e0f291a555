#include "client/lib/toolkit/search.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/settings.h"
#include "base/text.h"
#include "client/lib/toolkit/install.h"
#include "proto/tools/compiler.h"

/* Each names the root of a toolkit or of an environment. */
static const char *const root_variables[] = {"CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV",
                                             "CONDA_PREFIX"};

static const char *const system_dirs[] = {
    "/usr/local/cuda/lib64",
    "/opt/cuda/lib64",
    "/usr/local/cuda-1*/lib64",
    "/usr/{lib/*-linux-gnu,lib64,lib,local/lib}",
};

/* Of several matches, the newest wins. */
static bool look_in(struct slice root, const char *dirs, char out[PATH_MAX]) {
    glob_t found;
    bool any = compiler_glob(root, dirs, "nvrtc", &found);
    const char *best = any ? found.gl_pathv[0] : NULL;
    for (size_t i = 1; any && i < found.gl_pathc; i++)
        if (strverscmp(found.gl_pathv[i], best) > 0) best = found.gl_pathv[i];
    any = any && text_format(out, PATH_MAX, "%s", best);
    globfree(&found);
    return any;
}

static bool look_under(const char *root, char out[PATH_MAX]) {
    return root && look_in(slice_of_text(root), "/" UNDER_ROOT, out);
}

static struct slice next_on_path(const char **list) {
    *list += strspn(*list, ":");
    struct slice dir = {(const uint8_t *)*list, strcspn(*list, ":")};
    *list += dir.size;
    return dir;
}

/* An environment can be active through PATH alone, as in most container images. */
static bool look_beside_python(char out[PATH_MAX]) {
    const char *list = env_text("PATH");
    for (struct slice dir; list && (dir = next_on_path(&list)).size;) {
        char python[PATH_MAX];
        text_format(python, sizeof python, "%.*s/python3", (int)dir.size, dir.at);
        if (*python != '/' || access(python, X_OK) < 0) continue;
        if (text_equals(python, "/usr/bin/python3") || text_equals(python, "/bin/python3"))
            return look_under("/usr/local", out);
        return look_in(dir, "/../" UNDER_ROOT, out);
    }
    return false;
}

static bool look_in_system(char out[PATH_MAX]) {
    const char *list = env_text("LD_LIBRARY_PATH");
    for (struct slice dir; list && (dir = next_on_path(&list)).size;)
        if (look_in(dir, "", out)) return true;
    for (size_t i = 0; i < COUNT_OF(system_dirs); i++)
        if (look_in((struct slice){0}, system_dirs[i], out)) return true;
    return false;
}

static bool take_named(const char *named, char out[PATH_MAX], struct error *err) {
    struct stat status;
    if (stat(named, &status) < 0) return fail_errno(err, ERROR_NO_COMPILER, "cannot use %s", named);
    if (!S_ISDIR(status.st_mode)) return text_format(out, PATH_MAX, "%s", named);
    return look_under(named, out) ||
           fail(err, ERROR_NO_COMPILER, "the directory %s has no libnvrtc.so", named);
}

bool search_nvrtc(const char *named, char ret_library[PATH_MAX], struct error *err) {
    if (named) return take_named(named, ret_library, err);
    for (size_t i = 0; i < COUNT_OF(root_variables); i++)
        if (look_under(env_text(root_variables[i]), ret_library)) return true;
    char fetched[PATH_MAX];
    return look_beside_python(ret_library) || look_in_system(ret_library) ||
           (install_find("nvrtc/default", fetched) && look_under(fetched, ret_library)) ||
           fail(err, ERROR_NO_COMPILER,
                "there is none under CUDA_HOME, in the Python or conda environment, or on the "
                "system");
}

uint64_t search_fingerprint(void) {
    uint64_t hash = TEXT_HASH_START;
    for (size_t i = 0; i < COUNT_OF(root_variables); i++) {
        const char *value = env_text(root_variables[i]);
        hash = text_hash(hash, value ? value : "");
    }
    return hash;
}
