#include "daemon/worker/hints.h"

static struct hint *find(struct hints *hints, const struct digest *preamble) {
    for (size_t i = 0; i < COUNT_OF(hints->recent); i++)
        if (digest_equals(&hints->recent[i].preamble, preamble)) return &hints->recent[i];
    return NULL;
}

void hints_follow(struct hints *hints, const struct digest *preamble, struct view *view) {
    const struct hint *hint = find(hints, preamble);
    if (hint) view_read_many(view, list_built(&hint->paths));
}

void hints_learn(struct hints *hints, const struct digest *preamble, const struct view *view) {
    struct hint *hint = find(hints, preamble);
    if (!hint) hint = &hints->recent[hints->added++ % COUNT_OF(hints->recent)];
    list_builder_free(&hint->paths);
    *hint = (struct hint){*preamble, LIST_BUILDER_UP_TO(4 * MIB)};
    view_list_reads(view, &hint->paths);
}
