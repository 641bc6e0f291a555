/* The user's directory of PCHs, as this worker reaches it through the daemon, and the manifests
 * that the worker has read from it. */
#pragma once

#include "daemon/worker/pch/pch.h"

struct pch_cache {
    int socket;
    uint64_t worker_id;
    uint64_t scope;    /* what another worker must have in common with this one to use its images */
    bool shares;       /* false if the scope is this worker's alone */
    struct pch *known; /* latest use first */
};

/* The PCHs of one family. They belong to the cache, and last until the next listing. */
struct pch_list {
    struct pch *pchs[PCH_LIST_LIMIT];
    size_t count;
};

void pch_cache_list(struct pch_cache *cache, const struct digest *family, struct pch_list *ret);

/* As snapshot_reuse. That mostly waits for the client, so a new image is verified meanwhile. */
bool pch_cache_check_files(struct pch_cache *cache, struct pch *pch, struct vfs *vfs);

/* Returns a descriptor of the PCH's file, or -1. A damaged file is removed. */
int pch_cache_open(struct pch_cache *cache, struct pch *pch);

/* Returns a descriptor of a new file, which may take up to `ret_max_size` bytes; or -1. One of the
 * next two functions, or the operation PCH_DISCARD, ends it. */
int pch_cache_create(struct pch_cache *cache, uint64_t *ret_max_size);

/* Both finish the file that NVRTC wrote the image to. The first takes the PCH if it succeeds. */
bool pch_cache_publish(struct pch_cache *cache, const struct digest *family, struct pch *pch,
                       int fd, bool is_shared);
bool pch_cache_publish_as(struct pch_cache *cache, const char *name, struct pch *pch, int fd,
                          bool is_shared);

/* For an operation that passes no descriptor. `name` may be "". */
bool pch_cache_call(struct pch_cache *cache, enum pch_operation operation, const char *name);

/* These take the start of a name. */
bool pch_cache_has(struct pch_cache *cache, const char *prefix);
void pch_cache_remove_all(struct pch_cache *cache, const char *prefix);

/* Appends the includes keys of the PCHs that this worker can use without checking them again. */
void pch_cache_list_keys(const struct pch_cache *cache, struct buffer *keys);

/* Reads the manifest of a file that is in no family. NULL if it is absent or damaged. */
struct pch *pch_cache_read(struct pch_cache *cache, const char *name);
