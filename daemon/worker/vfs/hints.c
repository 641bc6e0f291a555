#include "daemon/worker/vfs/hints.h"

/* MOST_HINTS if there is none. */
static size_t find(const struct hints *hints, const struct digest *preamble) {
    size_t i = 0;
    while (i < MOST_HINTS && !digest_equals(&hints->recent[i].preamble, preamble)) i++;
    return i;
}

void hints_follow(struct hints *hints, const struct digest *preamble, struct view *view) {
    size_t i = find(hints, preamble);
    if (i < MOST_HINTS) view_read_many(view, list_built(&hints->recent[i].paths));
}

void hints_learn(struct hints *hints, const struct digest *preamble, const struct view *view) {
    size_t i = find(hints, preamble);
    struct hint *hint = &hints->recent[i < MOST_HINTS ? i : hints->added++ % MOST_HINTS];
    list_builder_free(&hint->paths);
    *hint = (struct hint){*preamble, LIST_BUILDER_UP_TO(4 * MIB)};
    view_list_reads(view, &hint->paths);
}
