#include "client/cli/bundled_copy.h"

#include <ftw.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/settings.h"
#include "base/text.h"
#include "client/lib/toolkit/bundled_headers.h"

#define MAX_OPEN_DIRS 16

struct bundled_copy {
    struct build_id builtins_id; /* the headers are in that library */
    char dir[PATH_MAX];
    struct bundled_copy *next;
};

static struct bundled_copy *copies;
static pthread_mutex_t copies_mutex = PTHREAD_MUTEX_INITIALIZER;

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status, (void)type, (void)place;
    remove(path);
    return 0;
}

static void remove_copies(void) {
    for (const struct bundled_copy *copy = copies; copy; copy = copy->next)
        nftw(copy->dir, remove_one, MAX_OPEN_DIRS, FTW_DEPTH | FTW_PHYS);
}

static const struct bundled_copy *find_or_add(const struct compiler *nvrtc, struct error *err) {
    for (const struct bundled_copy *copy = copies; copy; copy = copy->next)
        if (text_equals(copy->builtins_id.hex, nvrtc->builtins_id.hex)) return copy;
    struct bundled_copy *copy = must(calloc(1, sizeof *copy));
    const char *parent = env_text("TMPDIR") ? env_text("TMPDIR") : P_tmpdir;
    char made[PATH_MAX];
    text_format(made, sizeof made, "%s/kiln-headers-XXXXXX", parent);
    if (!mkdtemp(made) || !realpath(made, copy->dir)) {
        error_set_errno(err, ERROR_IO, "cannot make a directory for bundled headers in %s", parent);
        free(copy);
        return NULL;
    }
    if (!copies) atexit(remove_copies);
    copy->builtins_id = nvrtc->builtins_id;
    copy->next = copies;
    return copies = copy;
}

const char *bundled_copy_of(const struct compiler *nvrtc, struct error *err) {
    if (!has_bundled_headers(nvrtc)) {
        error_set(err, ERROR_CANCELLED, "it uses bundled headers, which NVRTC %s does not have",
                  nvrtc->version);
        return NULL;
    }
    pthread_mutex_lock(&copies_mutex);
    const struct bundled_copy *copy = find_or_add(nvrtc, err);
    bool ok = copy && bundled_headers_install(nvrtc, NULL, copy->dir, err);
    pthread_mutex_unlock(&copies_mutex);
    return ok ? copy->dir : NULL;
}
