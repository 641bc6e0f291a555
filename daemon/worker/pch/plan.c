#include "daemon/worker/pch/plan.h"

#include <stdlib.h>

#include "base/log.h"

/* The rest of a prelude is light if it is this many times smaller than the part before it. */
#define LIGHT_RATIO 4

/* An in-memory header of this size that includes nothing is taken for a generated parameter. */
#define MAX_PARAMETER_HEADER (4 * KIB)

static bool items_are_equal(const struct prelude_item *a, const struct prelude_item *b) {
    if (a->kind != b->kind) return false;
    if (a->traits & ITEM_NEEDS_LINE) return a->line == b->line && slice_equals(a->text, b->text);
    return slice_equals(item_trimmed(a), item_trimmed(b));
}

/* A macro's trap starts early, so that it also serves a source that defines the macro elsewhere. */
static struct trap trap_for(const struct prelude_item *item) {
    struct trap trap = {item->name, item->stage, item->kind == ITEM_TYPEDEF};
    if (item->kind == ITEM_MACRO) trap.stage = STAGE_OF_FIRST_LINE;
    return trap;
}

static const struct trap *find_trap(const struct pch *pch, struct slice name) {
    for (const struct trap *trap = pch->traps; trap < pch->traps + pch->trap_count; trap++)
        if (slice_equals(trap->name, name)) return trap;
    return NULL;
}

/* A second definition draws a warning, which a pragma in the headers could hide after them.
 * `taken` has a bit for each trap. */
static bool take_trap(const struct pch *pch, const struct prelude_item *item, uint64_t *taken) {
    const struct trap *trap = find_trap(pch, item->name);
    if (!trap) return false;
    uint64_t bit = UINT64_C(1) << (trap - pch->traps);
    if ((*taken & bit) && !(item->traits & ITEM_IS_DEFAULT)) return false;
    *taken |= bit;
    if (item->kind == ITEM_TYPEDEF) return trap->is_for_typedef && trap->stage == item->stage;
    return trap->stage <= item->stage;
}

bool plan_match(const struct pch *pch, struct prelude *prelude, size_t *ret_count) {
    size_t matched = 0, count = 0;
    uint64_t taken = 0;
    for (; count < prelude->count; count++) {
        struct prelude_item *item = &prelude->items[count];
        bool has_more = matched < pch->kept.count;
        if (!has_more && !item_is_option(item)) break;
        item->is_deferred = !has_more || !items_are_equal(item, &pch->kept.items[matched]);
        if (!item->is_deferred) matched++;
        if (item->is_deferred && !take_trap(pch, item, &taken)) return false;
    }
    *ret_count = count;
    return matched == pch->kept.count;
}

bool plan_is_in_place(const struct pch *pch, const struct prelude *prelude, const char *program) {
    const struct prelude_item *item = prelude->items;
    for (size_t i = 0; i < pch->kept.count; i++, item++) {
        const struct prelude_item *kept = &pch->kept.items[i];
        while (item->is_deferred) item++;
        if (item->line != kept->line || !slice_equals(item->text, kept->text)) return false;
    }
    return strcmp(program, pch->files.program) == 0;
}

struct new_bytes {
    const struct snapshot *known;
    uint32_t stage;
    uint64_t sum;
};

static enum walk_step count_if_new(void *context, struct graph_header *header) {
    struct new_bytes *bytes = context;
    if (snapshot_has(bytes->known, graph_header_digest(header), bytes->stage)) return WALK_PAST;
    bytes->sum += header->content.size;
    return WALK_INTO;
}

bool plan_rest_is_light(const struct pch *pch, uint32_t stage, const struct prelude *prelude,
                        size_t first, struct include_graph *graph) {
    uint64_t covered = snapshot_bytes(&pch->files, stage);
    struct new_bytes bytes = {.known = &pch->files, .stage = stage};
    for (size_t i = first; i < prelude->count && bytes.sum * LIGHT_RATIO < covered; i++)
        if (prelude->items[i].kind == ITEM_INCLUDE)
            include_graph_walk(graph, &prelude->items[i].text, count_if_new, &bytes);
    return bytes.sum * LIGHT_RATIO < covered;
}

/* The names that could be deferred, and who mentions them. Masks have the bits of `names`. */
struct planner {
    struct prelude *prelude;
    struct name_set names;
    uint64_t ruled_out;
    struct item_mentions {
        uint64_t own_name, in_text, in_headers;
    } * items;
};

struct mention_search {
    const struct name_set *names;
    const struct snapshot *read_before; /* may be NULL */
    uint64_t found;
    size_t header_count;
};

static enum walk_step collect_mentions(void *context, struct graph_header *header) {
    struct mention_search *search = context;
    search->header_count++;
    if (search->read_before &&
        snapshot_has(search->read_before, graph_header_digest(header), UINT32_MAX))
        return WALK_PAST;
    if (!header->has_mentions) header->mentions = find_mentions(header->content, search->names);
    header->has_mentions = true;
    search->found |= header->mentions;
    return WALK_INTO;
}

static void collect_names(struct planner *planner, struct slice built_in_header) {
    struct name_set *names = &planner->names;
    uint64_t typedefs = 0, at_risk = 0; /* of being read or defined by the built-in header */
    for (size_t i = 0; i < planner->prelude->count && names->count < MAX_NAMES; i++) {
        const struct prelude_item *item = &planner->prelude->items[i];
        if (!item->name.size) continue;
        uint64_t defined_twice = name_set_find(names, item->name);
        bool is_default = item->traits & ITEM_IS_DEFAULT;
        if (!is_default || (defined_twice & typedefs)) planner->ruled_out |= defined_twice;
        if (!defined_twice) names->names[names->count++] = item->name;
        planner->items[i].own_name = name_set_find(names, item->name);
        if (item_is_option(item) || is_default) at_risk |= planner->items[i].own_name;
        if (item->kind == ITEM_TYPEDEF) typedefs |= planner->items[i].own_name;
    }
    if (!at_risk) return;
    uint64_t built_in = built_in_header.size ? find_mentions(built_in_header, names) : at_risk;
    planner->ruled_out |= at_risk & (built_in & MENTIONS_ANY_NAME ? UINT64_MAX : built_in);
}

static void find_all_mentions(struct planner *planner, const struct plan_input *input) {
    struct include_graph *graph = input->graph;
    const struct pch *base = input->base;
    struct mention_search search = {.names = &planner->names};
    include_graph_walk(graph, NULL, collect_mentions, &search);
    planner->ruled_out |= search.found;
    for (size_t i = 0; i < planner->prelude->count; i++) {
        const struct prelude_item *item = &planner->prelude->items[i];
        planner->items[i].in_text = find_mentions(item->text, &planner->names);
        if (item->kind != ITEM_INCLUDE) continue;
        search = (struct mention_search){.names = &planner->names};
        /* A header that has been read already most likely has a guard. */
        if (base && item->stage > prelude_last_stage(&base->kept, base->kept.count))
            search.read_before = &base->files;
        include_graph_walk(graph, &item->text, collect_mentions, &search);
        planner->items[i].in_headers = search.found;
        /* A missing header would end the compile before it came to the deferred items. */
        if (!search.header_count && !item->traits) planner->items[i].in_headers = MENTIONS_ANY_NAME;
    }
}

/* A header that comes before a typedef may use its name, as for a template's parameter. */
static uint64_t needed_by_headers(const struct planner *planner, size_t count) {
    uint64_t needed = planner->ruled_out, later_typedefs = 0;
    for (size_t i = count; i--;) {
        if (planner->prelude->items[i].kind == ITEM_TYPEDEF)
            later_typedefs |= planner->items[i].own_name;
        needed |= planner->items[i].in_headers & ~later_typedefs;
    }
    return needed;
}

/* Marks the items that a PCH of the first `count` can do without. */
static void mark_deferred(const struct planner *planner, size_t count) {
    uint64_t needed = needed_by_headers(planner, count), before;
    do {
        before = needed;
        for (size_t i = 0; i < count; i++) {
            const struct item_mentions *item = &planner->items[i];
            bool is_deferred = item->own_name && !(needed & (item->own_name | MENTIONS_ANY_NAME));
            planner->prelude->items[i].is_deferred = is_deferred;
            if (!is_deferred) needed |= item->in_text;
        }
    } while (needed != before);
}

static bool keeps_item(const struct pch *pch, const struct prelude_item *item) {
    for (const struct prelude_item *kept = pch->kept.items;
         kept < pch->kept.items + pch->kept.count; kept++)
        if (kept->stage == item->stage && items_are_equal(kept, item)) return true;
    return false;
}

static bool agrees_with(const struct pch *other, const struct prelude *prelude, size_t count) {
    uint32_t changed = other->files.change.stage;
    if (changed && changed <= prelude_last_stage(prelude, count)) return false;
    for (size_t i = 0; i < count; i++)
        if (!prelude->items[i].is_deferred && !keeps_item(other, &prelude->items[i])) return false;
    return true;
}

/* If another PCH has the heavy part of this prelude and yet does not suit it, then the light rest
 * varies between programs. A PCH without that rest can serve them all. */
static size_t cut_varying_rest(const struct planner *planner, size_t count,
                               const struct plan_input *input) {
    const struct prelude *prelude = planner->prelude;
    for (size_t shorter = count; shorter;) {
        shorter = prelude_trim(prelude, shorter - 1);
        uint32_t stage = prelude_last_stage(prelude, shorter);
        if (stage == STAGE_OF_OPTIONS) break;
        mark_deferred(planner, shorter);
        for (size_t i = 0; i < input->others->count; i++) {
            const struct pch *other = input->others->pchs[i];
            if (agrees_with(other, prelude, shorter) &&
                plan_rest_is_light(other, stage, prelude, shorter, input->graph))
                return shorter;
        }
    }
    return count;
}

static enum walk_step note_parameter_header(void *context, struct graph_header *header) {
    struct slice text = header->content;
    *(bool *)context = header->is_in_memory && text.size <= MAX_PARAMETER_HEADER &&
                       !slice_contains(text, "include");
    return WALK_PAST;
}

static size_t cut_parameter_headers(const struct prelude *prelude, struct include_graph *graph) {
    size_t count = prelude->count;
    while (prelude_last_stage(prelude, count) > STAGE_OF_FIRST_LINE) {
        const struct prelude_item *last = &prelude->items[count - 1];
        bool is_parameter = false;
        if (!last->traits)
            include_graph_walk(graph, &last->text, note_parameter_header, &is_parameter);
        if (!is_parameter) break;
        count = prelude_trim(prelude, count - 1);
    }
    return count;
}

size_t plan_new(struct pch *pch, struct prelude *prelude, const struct plan_input *input) {
    struct planner planner = {.prelude = prelude,
                              .items = must(calloc(prelude->count + 1, sizeof *planner.items))};
    if (input->may_defer) collect_names(&planner, input->built_in_header);
    if (planner.names.count) find_all_mentions(&planner, input);
    size_t count = cut_varying_rest(&planner, cut_parameter_headers(prelude, input->graph), input);
    mark_deferred(&planner, count);
    free(planner.items);

    pch->kept.items = must(calloc(count + 1, sizeof *pch->kept.items));
    for (size_t i = 0; i < count; i++) {
        const struct prelude_item *item = &prelude->items[i];
        if (!item->is_deferred)
            pch->kept.items[pch->kept.count++] = *item;
        else if (!find_trap(pch, item->name))
            pch->traps[pch->trap_count++] = trap_for(item);
        pch->needs_program |= (item->traits & ITEM_NEEDS_PROGRAM) != 0;
    }
    return count;
}

/* The index of a trap that was set at `stage` and that the text mentions, or the count of traps. */
static uint32_t find_seen(const struct pch *pch, const struct name_set *names, struct slice text,
                          uint32_t stage) {
    uint64_t found = stage ? find_mentions(text, names) : 0;
    uint32_t i = 0;
    while (i < pch->trap_count && !(found & MENTIONS_ANY_NAME) &&
           !((found >> i & 1) && pch->traps[i].stage <= stage))
        i++;
    return i;
}

const struct trap *plan_find_seen_trap(const struct pch *pch, struct text_list memory_headers) {
    const struct snapshot *files = &pch->files;
    struct name_set names = {.count = pch->trap_count};
    for (size_t i = 0; i < names.count; i++) names.names[i] = pch->traps[i].name;
    uint32_t seen = pch->trap_count;
    for (uint32_t i = 0; i < files->count && seen == pch->trap_count; i++) {
        const struct vfs_node *node = files->nodes[i];
        seen = find_seen(pch, &names, node->answer.content, node->stages.last_read);
    }
    for (uint32_t i = 0; i < files->header_count && seen == pch->trap_count; i++) {
        list_next(&memory_headers);
        seen = find_seen(pch, &names, slice_of_text(list_next(&memory_headers)),
                         files->headers[i].stages.last_read);
    }
    return seen < pch->trap_count ? &pch->traps[seen] : NULL;
}
