#include "daemon/worker/vfs/hints.h"

/* MAX_HINTS if there is none. */
static size_t find(const struct hints *hints, const struct digest *preamble) {
    size_t i = 0;
    while (i < MAX_HINTS && !digest_equals(&hints->recent[i].preamble, preamble)) i++;
    return i;
}

void hints_follow(struct hints *hints, const struct digest *preamble, struct vfs *vfs) {
    size_t i = find(hints, preamble);
    if (i < MAX_HINTS) vfs_read_many(vfs, list_built(&hints->recent[i].paths));
}

void hints_learn(struct hints *hints, const struct digest *preamble, const struct vfs *vfs) {
    size_t i = find(hints, preamble);
    struct hint *hint = &hints->recent[i < MAX_HINTS ? i : hints->added++ % MAX_HINTS];
    list_builder_free(&hint->paths);
    *hint = (struct hint){*preamble, LIST_BUILDER_UP_TO(4 * MIB)};
    vfs_list_reads(vfs, &hint->paths);
}
