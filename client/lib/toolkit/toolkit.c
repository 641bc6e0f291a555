#include "client/lib/toolkit/toolkit.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/settings.h"
#include "base/text.h"
#include "client/lib/files/disk_files.h"
#include "client/lib/toolkit/install.h"

/* Gains an item for each library that is chosen or replaced. None leaves, so it needs no lock. */
static _Atomic(struct toolkit *) known;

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
    const char *best = NULL;
    if (compiler_glob(root, dirs, "nvrtc", &found))
        for (size_t i = 0; i < found.gl_pathc; i++)
            if (!best || strverscmp(found.gl_pathv[i], best) > 0) best = found.gl_pathv[i];
    bool ok = best && text_format(out, PATH_MAX, "%s", best);
    globfree(&found);
    return ok;
}

static bool look_under(const char *root, char out[PATH_MAX]) {
    return root && look_in(slice_of_text(root), "/" UNDER_ROOT, out);
}

/* pip has installed Kiln in this environment, whether or not it is active. */
static bool look_in_own_environment(char out[PATH_MAX]) {
    char prefix[PATH_MAX];
    if (!install_find(".", prefix)) return false;
    glob_t found;
    bool is_from_pip =
        glob_under(slice_of_text(prefix), "/lib*/python3*/*-packages/kiln_cuda", &found);
    globfree(&found);
    return is_from_pip && look_under(prefix, out);
}

/* An environment can be active through PATH alone, as in most container images. */
static bool look_beside_python(char out[PATH_MAX]) {
    const char *list = env_text("PATH");
    for (struct slice dir; list && (dir = text_next_item(&list, ":")).size;) {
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
    for (struct slice dir; list && (dir = text_next_item(&list, ":")).size;)
        if (look_in(dir, "", out)) return true;
    for (size_t i = 0; i < COUNT_OF(system_dirs); i++)
        if (look_in((struct slice){0}, system_dirs[i], out)) return true;
    return false;
}

static bool take_named(const char *named, char out[PATH_MAX], struct error *err) {
    struct stat status;
    if (stat(named, &status) < 0) return fail_errno(err, ERROR_NO_COMPILER, "cannot use %s", named);
    if (!S_ISDIR(status.st_mode)) return text_format(out, PATH_MAX, "%s", named);
    if (look_under(named, out)) return true;
    return fail(err, ERROR_NO_COMPILER, "the directory %s has no libnvrtc.so", named);
}

/* `named` is a library, or a directory that has one; NULL searches. */
static bool search_nvrtc(const char *named, char ret_library[PATH_MAX], struct error *err) {
    if (named) return take_named(named, ret_library, err);
    if (look_in_own_environment(ret_library)) return true;
    for (size_t i = 0; i < COUNT_OF(root_variables); i++)
        if (look_under(env_text(root_variables[i]), ret_library)) return true;
    char fetched[PATH_MAX];
    if (look_beside_python(ret_library) || look_in_system(ret_library)) return true;
    if (install_find("nvrtc/default", fetched) && look_under(fetched, ret_library)) return true;
    return fail(err, ERROR_NO_COMPILER,
                "there is none under CUDA_HOME, in the Python or conda environment, or on the "
                "system");
}

/* Changes when a variable that steers the search does. */
static uint64_t search_fingerprint(void) {
    uint64_t hash = TEXT_HASH_START;
    for (size_t i = 0; i < COUNT_OF(root_variables); i++) {
        const char *value = env_text(root_variables[i]);
        hash = text_hash(hash, value ? value : "");
    }
    return hash;
}

/* Include directories as seen from the library's, each with a file that must be in it. */
static const struct {
    const char *dir, *marker;
    bool is_last_resort; /* in other layouts this is some other toolkit's directory */
} include_dirs[] = {
    /* Toolkits, conda, and the wheels for 13. */
    {"../include", "cuda_fp16.h", false},
    {"../include/cccl", "cuda/std/version", false},
    /* The wheels for 12. */
    {"../../cuda_runtime/include", "cuda_fp16.h", false},
    {"../../cuda_cccl/include", "cuda/std/version", false},
    {"../../cuda_nvcc/include", "crt/host_defines.h", false},
    /* Debian's and Ubuntu's own packages. */
    {"../../include", "cuda_fp16.h", true},
};

static void find_includes(struct toolkit *toolkit) {
    toolkit->include_options = LIST_BUILDER_UP_TO(MIB);
    for (size_t i = 0; i < COUNT_OF(include_dirs); i++) {
        char path[PATH_MAX], option[PATH_MAX + 2] = "-I";
        if (include_dirs[i].is_last_resort && toolkit->include_options.count) continue;
        if (path_beside(toolkit->nvrtc.library, include_dirs[i].dir, path) &&
            realpath(path, option + 2) &&
            text_format(path, sizeof path, "%s/%s", option + 2, include_dirs[i].marker) &&
            access(path, F_OK) == 0)
            list_add(&toolkit->include_options, option);
    }
}

static uint64_t hash_status_of(const char *path) {
    struct file_status status = disk_status(path);
    return text_hash_bytes(TEXT_HASH_START, &status, sizeof status);
}

/* Statuses are taken first, so that a file replaced meanwhile is identified again next time. */
static bool identify(struct toolkit *toolkit, struct error *err) {
    toolkit->library_status = hash_status_of(toolkit->library_path);
    if (!compiler_identify_nvrtc(&toolkit->nvrtc, toolkit->library_path, err)) return false;
    toolkit->builtins_status = hash_status_of(toolkit->nvrtc.builtins);
    if (!compiler_identify_builtins(&toolkit->nvrtc, err)) return false;
    find_includes(toolkit);
    if (!toolkit->include_options.items.error) return true;
    return fail_memory(err);
}

static void toolkit_free(struct toolkit *toolkit) {
    list_builder_free(&toolkit->include_options);
    free(toolkit);
}

static bool differ_only_in_status(const struct toolkit *a, const struct toolkit *b) {
    return text_equals(a->library_path, b->library_path) &&
           text_equals(a->nvrtc.library, b->nvrtc.library) &&
           text_equals(a->nvrtc.identity, b->nvrtc.identity) &&
           text_equals(a->nvrtc.version, b->nvrtc.version) &&
           slice_equals(buffer_slice(&a->include_options.items),
                        buffer_slice(&b->include_options.items));
}

bool toolkit_builtins_are_unchanged(const struct toolkit *toolkit) {
    return hash_status_of(toolkit->nvrtc.builtins) == toolkit->builtins_status;
}

const struct toolkit *toolkit_at(const char *library, struct error *err) {
    uint64_t choice_hash = library ? text_hash(TEXT_HASH_START, library) : search_fingerprint();
    struct toolkit *last = atomic_load(&known);
    while (last && last->choice_hash != choice_hash) last = last->next;
    if (last && hash_status_of(last->library_path) == last->library_status &&
        toolkit_builtins_are_unchanged(last))
        return last;

    struct toolkit *toolkit = calloc_or_fail(sizeof *toolkit, err);
    if (!toolkit) return NULL;
    if (!search_nvrtc(library, toolkit->library_path, err) || !identify(toolkit, err)) {
        toolkit_free(toolkit);
        return NULL;
    }
    if (last && differ_only_in_status(last, toolkit)) {
        last->library_status = toolkit->library_status;
        last->builtins_status = toolkit->builtins_status;
        toolkit_free(toolkit);
        return last;
    }
    toolkit->choice_hash = choice_hash;
    while (!atomic_compare_exchange_weak(&known, &toolkit->next, toolkit)) continue;
    return toolkit;
}

const struct toolkit *toolkit_find(const char *named, struct error *err) {
    const struct toolkit *toolkit = toolkit_at(named ? named : setting_text(SETTING_NVRTC), err);
    if (!toolkit && err->code != ERROR_MEMORY)
        error_set(err, ERROR_NO_COMPILER,
                  "no usable NVRTC: %s; set KILN_NVRTC to the path of a libnvrtc.so, or get one "
                  "with `pip install nvidia-cuda-nvrtc`",
                  err->text);
    return toolkit;
}
