#include "daemon/worker/pch/pch.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <utlist.h>

#include "base/fs.h"
#include "base/log.h"
#include "base/text.h"

#define MAX_KEPT 32   /* each holds a descriptor, and its headers' text */
#define MAX_PER_KEY 2 /* two checkouts can alternate, and stale ones do not pile up */
#define MAX_WASTED_TRIES 2

struct pch *pch_find(struct pch_cache *cache, const struct digest *key,
                     enum std_headers_use std_headers, struct vfs *vfs) {
    struct pch *pch;
    DL_FOREACH (cache->kept, pch) {
        if (!digest_equals(&pch->key, key) || pch->std_headers != std_headers) continue;
        if (pch->embeds_name && !text_equals(pch->files.program, vfs->request->name)) continue;
        if (!snapshot_reuse(&pch->files, vfs)) continue;
        DL_DELETE(cache->kept, pch);
        DL_PREPEND(cache->kept, pch);
        return pch;
    }
    return NULL;
}

struct pch *pch_begin(struct pch_cache *cache, const struct digest *key) {
    size_t tries = 0;
    for (size_t i = 0; i < COUNT_OF(cache->wasted); i++)
        if (digest_equals(&cache->wasted[i], key)) tries++;
    if (tries >= MAX_WASTED_TRIES || cache->limit == 0) return NULL;

    int fd = openat(cache->dir, ".", PCH_FILE_FLAGS, 0600);
    if (fd < 0) fd = memfd_create("kiln-pch", MFD_CLOEXEC);
    if (fd < 0) return NULL;
    struct pch *pch = must(calloc(1, sizeof *pch));
    pch->key = *key;
    pch->fd = fd;
    for (const struct pch *other = cache->kept; other; other = other->next)
        if (other->embeds_name && digest_equals(&other->key, key)) pch->embeds_name = true;
    DL_PREPEND(cache->kept, pch);
    return pch;
}

void pch_discard(struct pch_cache *cache, struct pch *pch, bool count_as_wasted) {
    if (count_as_wasted) cache->wasted[cache->wasted_count++ % COUNT_OF(cache->wasted)] = pch->key;
    DL_DELETE(cache->kept, pch);
    fd_close(&pch->fd);
    snapshot_free(&pch->files);
    free(pch);
}

void pch_keep(struct pch_cache *cache, struct pch *pch) {
    struct stat status;
    if (fstat(pch->fd, &status) < 0 || (uint64_t)status.st_size > cache->limit) {
        pch_discard(cache, pch, true);
        return;
    }
    pch->size = (uint64_t)status.st_size;
    uint64_t bytes = pch->size;
    size_t count = 1, same_key_count = 1;
    struct pch *older, *next;
    DL_FOREACH_SAFE (pch->next, older, next) {
        bool is_surplus = digest_equals(&older->key, &pch->key) && ++same_key_count > MAX_PER_KEY;
        if (!is_surplus) bytes += older->size;
        if (is_surplus || ++count > MAX_KEPT || bytes > cache->limit)
            pch_discard(cache, older, false);
    }
}

void pch_list_keys(const struct pch_cache *cache, struct buffer *keys) {
    for (const struct pch *pch = cache->kept; pch; pch = pch->next)
        buffer_append(keys, &pch->key, sizeof pch->key);
}
