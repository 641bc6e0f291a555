#include "client/lib/toolkit/toolkit.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/settings.h"
#include "base/text.h"
#include "client/lib/files/disk_files.h"
#include "client/lib/toolkit/search.h"

/* Only ever grows, by one for each library that is chosen or replaced, so readers need no lock. */
static _Atomic(struct toolkit *) known;

/* Include directories as seen from the library's, each with a file that proves it. */
static const struct {
    const char *dir, *proof;
    bool fallback_dir; /* in other layouts this is some other toolkit's directory */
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
        if (include_dirs[i].fallback_dir && toolkit->include_options.count) continue;
        if (path_beside(toolkit->nvrtc.library, include_dirs[i].dir, path) &&
            realpath(path, option + 2) &&
            text_format(path, sizeof path, "%s/%s", option + 2, include_dirs[i].proof) &&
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
    toolkit->library_status = hash_status_of(toolkit->found);
    if (!compiler_identify_nvrtc(&toolkit->nvrtc, toolkit->found, err)) return false;
    toolkit->builtins_status = hash_status_of(toolkit->nvrtc.builtins);
    if (!compiler_identify_builtins(&toolkit->nvrtc, err)) return false;
    find_includes(toolkit);
    return !toolkit->include_options.items.error || fail_memory(err);
}

static void toolkit_free(struct toolkit *toolkit) {
    if (toolkit) list_builder_free(&toolkit->include_options);
    free(toolkit);
}

static struct toolkit *discover(const char *named, struct error *err) {
    struct toolkit *toolkit = calloc(1, sizeof *toolkit);
    bool ok = toolkit ? search_nvrtc(named, toolkit->found, err) && identify(toolkit, err)
                      : fail_memory(err);
    if (ok) return toolkit;
    toolkit_free(toolkit);
    return NULL;
}

static bool differ_only_in_status(const struct toolkit *a, const struct toolkit *b) {
    return text_equals(a->found, b->found) && text_equals(a->nvrtc.library, b->nvrtc.library) &&
           text_equals(a->nvrtc.identity, b->nvrtc.identity) &&
           text_equals(a->nvrtc.version, b->nvrtc.version) &&
           slice_equals(buffer_slice(&a->include_options.items),
                        buffer_slice(&b->include_options.items));
}

bool toolkit_builtins_are_unchanged(const struct toolkit *toolkit) {
    return hash_status_of(toolkit->nvrtc.builtins) == toolkit->builtins_status;
}

const struct toolkit *toolkit_at(const char *library, struct error *err) {
    uint64_t chosen_by = library ? text_hash(TEXT_HASH_START, library) : search_fingerprint();
    struct toolkit *last = atomic_load(&known);
    while (last && last->chosen_by != chosen_by) last = last->next;
    if (last && hash_status_of(last->found) == last->library_status &&
        toolkit_builtins_are_unchanged(last))
        return last;

    struct toolkit *toolkit = discover(library, err);
    if (!toolkit) return NULL;
    if (last && differ_only_in_status(last, toolkit)) {
        last->library_status = toolkit->library_status;
        last->builtins_status = toolkit->builtins_status;
        toolkit_free(toolkit);
        return last;
    }
    toolkit->chosen_by = chosen_by;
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
