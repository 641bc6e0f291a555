#include "daemon/worker/pch/pch.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <utlist.h>

#include "base/fs.h"
#include "base/log.h"
#include "base/text.h"
#include "daemon/worker/confine.h"

#define MAX_KEPT 32   /* each holds a descriptor, and its headers' text */
#define MAX_PER_KEY 2 /* two checkouts can alternate, and stale ones do not pile up */
#define MAX_WASTED_TRIES 2

struct pch *pch_find(struct pch_cache *shelf, const struct digest *key,
                     enum fallback_include fallback_include, struct vfs *vfs) {
    struct pch *pch;
    DL_FOREACH (shelf->kept, pch) {
        if (!digest_equals(&pch->key, key) || pch->fallback_include != fallback_include) continue;
        if (pch->holds_name && !text_equals(pch->files.program, vfs->request->name)) continue;
        if (!snapshot_adopt(&pch->files, vfs)) continue;
        DL_DELETE(shelf->kept, pch);
        DL_PREPEND(shelf->kept, pch);
        return pch;
    }
    return NULL;
}

struct pch *pch_begin(struct pch_cache *shelf, const struct digest *key) {
    size_t tries = 0;
    for (size_t i = 0; i < COUNT_OF(shelf->wasted); i++)
        tries += digest_equals(&shelf->wasted[i], key);
    if (tries >= MAX_WASTED_TRIES || shelf->limit == 0) return NULL;

    int fd = openat(shelf->dir, ".", SCRATCH_FILE_FLAGS, 0600);
    if (fd < 0) fd = memfd_create("kiln-pch", MFD_CLOEXEC);
    if (fd < 0) return NULL;
    struct pch *pch = must(calloc(1, sizeof *pch));
    pch->key = *key;
    pch->fd = fd;
    for (const struct pch *twin = shelf->kept; twin; twin = twin->next)
        if (twin->holds_name && digest_equals(&twin->key, key)) pch->holds_name = true;
    return pch;
}

void pch_discard(struct pch_cache *shelf, struct pch *pch, bool count_as_wasted) {
    if (count_as_wasted) shelf->wasted[shelf->wasted_count++ % COUNT_OF(shelf->wasted)] = pch->key;
    fd_close(&pch->fd);
    snapshot_free(&pch->files);
    free(pch);
}

static void remove_kept(struct pch_cache *shelf, struct pch *pch, bool count_as_wasted) {
    DL_DELETE(shelf->kept, pch);
    pch_discard(shelf, pch, count_as_wasted);
}

void pch_evict(struct pch_cache *shelf, struct pch *pch) {
    remove_kept(shelf, pch, true);
}

void pch_keep(struct pch_cache *shelf, struct pch *pch) {
    struct stat status;
    if (fstat(pch->fd, &status) < 0 || (uint64_t)status.st_size > shelf->limit) {
        pch_discard(shelf, pch, true);
        return;
    }
    pch->size = (uint64_t)status.st_size;
    uint64_t bytes = pch->size;
    size_t count = 1, twins = 1;
    struct pch *older, *next;
    DL_FOREACH_SAFE (shelf->kept, older, next) {
        bool surplus_twin = digest_equals(&older->key, &pch->key) && ++twins > MAX_PER_KEY;
        if (surplus_twin || ++count > MAX_KEPT || (bytes += older->size) > shelf->limit)
            remove_kept(shelf, older, false);
    }
    DL_PREPEND(shelf->kept, pch);
}

void pch_list_keys(const struct pch_cache *shelf, struct buffer *keys) {
    for (const struct pch *pch = shelf->kept; pch; pch = pch->next)
        buffer_append(keys, &pch->key, sizeof pch->key);
}
