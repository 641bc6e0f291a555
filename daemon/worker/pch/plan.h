/* Which items of a prelude go into a PCH, and which are deferred until after it. */
#pragma once

#include "daemon/worker/pch/pch_cache.h"
#include "daemon/worker/vfs/include_graph.h"

/* Whether the PCH was made from the first `ret_count` items, apart from some that it has traps for.
 * Marks those as deferred. The files are not looked at. */
bool plan_match(const struct pch *pch, struct prelude *prelude, size_t *ret_count);

/* For a PCH that matches: whether its items also have the request's name, lines and columns. */
bool plan_is_in_place(const struct pch *pch, const struct prelude *prelude, const char *program);

/* Whether the items from `first` on add little to what the PCH has up to `stage`. */
bool plan_rest_is_light(const struct pch *pch, uint32_t stage, const struct prelude *prelude,
                        size_t first, struct include_graph *graph);

struct plan_input {
    struct include_graph *graph;
    const struct pch_list *others; /* they show which part of the prelude keeps changing */
    const struct pch *base;        /* one of them that suits the start of the prelude, or NULL */
    struct slice built_in_header;  /* without it, no option is deferred */
    bool may_defer;
};

/* Fills in the kept items and the traps of a new PCH, and marks the deferred items. Returns how
 * many items the PCH covers. */
size_t plan_new(struct pch *pch, struct prelude *prelude, const struct plan_input *input);

/* A trap is not set off by #ifdef, #undef and the like. So once the headers are known, this finds a
 * trap that one of them may have looked at; or returns NULL. */
const struct trap *plan_find_seen_trap(const struct pch *pch, struct text_list memory_headers);
