#include "daemon/worker/pch_choice.h"

#include <stdlib.h>

#include "base/fs.h"
#include "base/log.h"
#include "base/text.h"
#include "daemon/worker/pch/heap.h"
#include "daemon/worker/pch/plan.h"
#include "daemon/worker/pch_run.h"
#include "daemon/worker/probe.h"
#include "proto/tools/options.h"

/* Once this worker has made this many unused PCHs, of the same includes or in all, it makes another
 * only for something that has come before. */
#define MAX_UNUSED_OF_INCLUDES 2
#define MAX_UNUSED 6

#define HUGE_HEADERS (32 * MIB)

static bool refuse(struct compile_task *task, enum no_pch code, const char *subject) {
    return no_pch(&task->pch_reason, code, subject);
}

/* The name goes into a #line and an option. */
static bool has_unfit_name(const struct compile_request *request, const struct prelude *prelude) {
    const char *name = request->name;
    for (const char *letter = name; *letter; letter++)
        if ((uint8_t)*letter < ' ' || strchr("\"\\?", *letter)) return true;
    if (!*basename(name) || *name == ' ' || strlen(name) >= PATH_MAX / 2) return true;

    /* As snapshot_names_program, for the text that is not in files. */
    struct text_list options = request->options;
    for (struct tool_option option; option_next(&options, &option);)
        if ((option.traits & OPTION_PRE_INCLUDE) && text_ends_with(option.value, name)) return true;
    for (size_t i = 0; i < prelude->count; i++)
        if (quotes_file(prelude->items[i].text, name)) return true;
    return quotes_file(request->headers.items, name) || quotes_file(request->options.items, name);
}

static bool has_includes(const struct compile_task *task) {
    struct tool_option option;
    return prelude_last_stage(&task->prelude, task->prelude.count) > STAGE_OF_OPTIONS ||
           options_find(task->request.options, OPTION_PRE_INCLUDE, &option);
}

static bool suits_pch(struct compile_task *task) {
    static const char request_text[] = "the source, an option or an in-memory header";
    const struct compile_request *request = &task->request;
    if (!task->state->loaded.has_pch) return refuse(task, NO_PCH_UNSUPPORTED, NULL);
    unsigned unfit = OPTION_UNKNOWN | OPTION_REPORT | OPTION_LACKS_VALUE | OPTION_UNFIT_FOR_PCH;
    /* With debug information, a lambda makes the compile run twice. That risk is worth taking only
     * for a caller whose own PCH would otherwise be faster. */
    if (!(options_traits(request->options) & OPTION_PCH)) unfit |= OPTION_DESCRIBES_TYPES;
    struct tool_option option;
    if (options_find(request->options, unfit, &option))
        return refuse(task, NO_PCH_UNFIT_OPTION, option.text);
    if (has_unfit_name(request, &task->prelude)) return refuse(task, NO_PCH_UNFIT_NAME, NULL);
    if (request_mentions(request, mentions_clock)) return refuse(task, NO_PCH_CLOCK, request_text);
    if (request_mentions(request, is_unfit_for_pch))
        return refuse(task, NO_PCH_UNFIT_TEXT, request_text);

    /* A byte-order mark means something only at the very start. */
    uint32_t obstacle = (uint8_t)*request->source >= 0x80 ? 1 : 0;
    if (!obstacle && !has_includes(task)) obstacle = task->prelude.obstacle_line;
    if (!obstacle) return true;
    char line[16];
    text_format(line, sizeof line, "%u", obstacle);
    return refuse(task, NO_PCH_LATE_INCLUDE, line);
}

static bool is_own(const struct compile_task *task, const struct pch *pch) {
    return pch->maker == task->state->pchs.worker_id;
}

/* Other workers' PCHs are listed only once the probe has passed. */
static void list_usable(struct compile_task *task, struct pch_list *ret) {
    struct pch_list all;
    pch_cache_list(&task->state->pchs, &task->keys.family, &all);
    bool has_others = false;
    for (size_t i = 0; i < all.count; i++) has_others |= !is_own(task, all.pchs[i]);
    bool takes_others = has_others && probe_advance(task);
    ret->count = 0;
    for (size_t i = 0; i < all.count; i++)
        if (all.pchs[i]->offers_std_headers == task->offers_std_headers &&
            (takes_others || is_own(task, all.pchs[i])))
            ret->pchs[ret->count++] = all.pchs[i];
}

static bool matches(struct compile_task *task, const struct pch *pch, size_t *ret_count) {
    const struct pch_caution *caution = &task->record->caution;
    if (!plan_match(pch, &task->prelude, ret_count)) return false;
    for (size_t i = 0; i < *ret_count; i++)
        if (caution->avoids_deferring && task->prelude.items[i].is_deferred) return false;
    return !(pch->needs_program || caution->needs_own_pch) ||
           plan_is_in_place(pch, &task->prelude, task->request.name);
}

/* The PCH that covers most of the prelude and whose files are unchanged, or NULL. */
static struct pch *find_best(struct compile_task *task, const struct pch_list *list) {
    size_t covered[PCH_LIST_LIMIT]; /* one more than the count of items, or 0 for no match */
    for (size_t i = 0; i < list->count; i++)
        covered[i] = matches(task, list->pchs[i], &covered[i]) ? covered[i] + 1 : 0;
    for (;;) {
        size_t best = 0;
        for (size_t i = 1; i < list->count; i++)
            if (covered[i] > covered[best]) best = i;
        if (!list->count || !covered[best]) return NULL;
        struct pch *pch = list->pchs[best];
        heap_prefault(pch->image_size);
        if (pch_cache_check_files(&task->state->pchs, pch, &task->vfs)) return pch;
        covered[best] = 0;
    }
}

static bool covers_enough(struct compile_task *task, const struct pch *pch) {
    size_t count;
    plan_match(pch, &task->prelude, &count);
    return count == task->prelude.count ||
           digest_equals(&pch->includes_key, &task->keys.includes) ||
           plan_rest_is_light(pch, UINT32_MAX, &task->prelude, count, &task->graph);
}

enum attempt { NOT_RUN, RESULT_REFUSED, RESULT_ACCEPTED };

/* The PCH's files must count as used. */
static enum attempt use(struct compile_task *task, struct pch *pch) {
    struct pch_cache *cache = &task->state->pchs;
    int fd = pch_cache_open(cache, pch);
    if (fd < 0) return NOT_RUN;
    size_t count;
    plan_match(pch, &task->prelude, &count);
    pch_cache_call(cache, PCH_BEGIN_USE, pch->name);
    bool is_accepted = pch_run_using(task, pch, count, fd);
    pch_cache_call(cache, PCH_END_USE, "");
    fd_close(&fd);
    pch->was_used = true;
    task->pch_flags = RESULT_PCH_USED;
    /* One body that does not suit the PCH is no reason to keep it from the next. */
    task->record->refused_uses = is_accepted ? 0 : task->record->refused_uses + 1;
    task->pch_has_failed |= task->record->refused_uses > 1;
    return is_accepted ? RESULT_ACCEPTED : RESULT_REFUSED;
}

/* Tells one PCH that might be made from another, as far as can be known without making it. */
static struct digest identify_plan(const struct compile_task *task, const struct pch *pch,
                                   const struct pch_list *others) {
    struct hasher hasher;
    hasher_start(&hasher);
    for (size_t i = 0; i < pch->kept.count; i++) hasher_bytes(&hasher, pch->kept.items[i].text);
    for (size_t i = 0; i < pch->trap_count; i++) hasher_bytes(&hasher, pch->traps[i].name);
    for (size_t i = 0; i < others->count; i++) {
        const struct snapshot_change *change = &others->pchs[i]->files.change;
        if (change->stage) hasher_bytes(&hasher, digest_slice(&change->state));
    }
    const char *name = task->request.name;
    bool depends_on_name = pch->needs_program || task->record->caution.needs_own_pch;
    hasher_bytes(&hasher, (struct slice){(const uint8_t *)name,
                                         depends_on_name ? strlen(name) : path_dir_length(name)});
    return hasher_finish(&hasher);
}

static bool is_likely_to_be_used(struct compile_task *task, const struct pch *pch,
                                 const struct pch_list *others) {
    struct includes_record *record = task->record;
    size_t unused = 0, of_includes = 0;
    for (const struct pch *made = task->state->pchs.known; made; made = made->next) {
        if (made->was_used || !is_own(task, made)) continue;
        unused++;
        if (digest_equals(&made->includes_key, &record->key)) of_includes++;
    }
    if (of_includes < MAX_UNUSED_OF_INCLUDES) return record->requests > 1 || unused < MAX_UNUSED;
    struct digest plan = identify_plan(task, pch, others);
    return history_repeats_plan(record, &plan);
}

static enum walk_step find_unfit(void *context, struct graph_header *header) {
    if (is_unfit_for_pch(header->content)) *(const char **)context = header->path;
    return WALK_PAST;
}

/* A header further down may be in a dead branch, so only the compile can tell if it counts. */
static const char *find_unfit_include(const struct prelude *prelude, struct include_graph *graph) {
    const char *path = NULL;
    for (size_t i = 0; i < prelude->count && !path; i++)
        if (prelude->items[i].kind == ITEM_INCLUDE && !prelude->items[i].traits)
            include_graph_walk(graph, &prelude->items[i].text, find_unfit, &path);
    return path;
}

/* Takes the PCH if it is kept. */
static bool keep(struct compile_task *task, struct pch *pch, const struct pch_access *file,
                 bool is_whole) {
    struct pch_cache *cache = &task->state->pchs;
    bool names_program = snapshot_names_program(&pch->files, task->request.name);
    if (is_whole && !names_program && !task->vfs.bypass.reason) {
        bool is_shared = cache->shares && !probe_has_failed(task);
        if (pch_cache_publish(cache, &task->keys.family, pch, file->fd, is_shared)) return true;
        return refuse(task, NO_PCH_NO_SPACE, NULL);
    }
    pch_cache_call(cache, PCH_DISCARD, "");
    if (file->is_incomplete) return refuse(task, NO_PCH_NO_SPACE, NULL);
    if (names_program) return refuse(task, NO_PCH_UNFIT_NAME, NULL);
    if (task->vfs.bypass.reason == REASON_CLOCK) return refuse(task, NO_PCH_CLOCK, "a header");
    return refuse(task, task_input_is_bad(task) ? NO_PCH_HEADER_ERROR : NO_PCH_UNPROVEN, NULL);
}

static bool should_make(struct compile_task *task) {
    if (!has_includes(task) && task->record->requests == 1)
        return refuse(task, NO_PCH_FIRST_SIGHT, NULL);
    /* The libraries that make LTO IR have other includes for each algorithm, so in their first run
     * a PCH would cost a quarter of each compile and serve none. */
    if (task->is_first_lto && task->record->requests == 1)
        return refuse(task, NO_PCH_FIRST_LTO, NULL);
    /* A path that the result depends on is in the record's key, and in the PCH's. */
    if ((task->request.flags & REQUEST_TEMPORARY_PATH) && task->record->requests == 1)
        return refuse(task, NO_PCH_TEMPORARY_PATH, NULL);
    task_read_ahead(task);
    const char *unfit = find_unfit_include(&task->prelude, &task->graph);
    return !unfit || refuse(task, NO_PCH_UNFIT_TEXT, unfit);
}

/* Takes the PCH. The compile that makes it also gives this request its result. */
static enum attempt make_planned(struct compile_task *task, struct pch *pch, size_t count) {
    struct pch_cache *cache = &task->state->pchs;
    struct pch_access file = {0};
    file.fd = pch_cache_create(cache, &file.max_size);
    if (file.fd < 0) {
        pch_free(pch);
        refuse(task, NO_PCH_NO_SPACE, NULL);
        task->pch_has_failed = true;
        return NOT_RUN;
    }
    bool is_whole = false, is_accepted = pch_run_making(task, pch, count, &file, &is_whole);
    bool is_kept = is_accepted && keep(task, pch, &file, is_whole);
    if (!is_accepted) pch_cache_call(cache, PCH_DISCARD, "");
    if (!is_kept) pch_free(pch);
    fd_close(&file.fd);
    task_remember_reads(task);
    task->pch_flags = is_kept ? RESULT_PCH_MADE : RESULT_PCH_NOT_KEPT;
    task->pch_has_failed = !is_kept;
    /* For a source without headers, the probe would take longer than the compile. */
    if (is_kept && cache->shares && has_includes(task)) probe_advance(task);
    return is_accepted ? RESULT_ACCEPTED : RESULT_REFUSED;
}

/* The latest of them stays, so that two checkouts can alternate. */
static void remove_outdated(struct compile_task *task, const struct pch_list *others) {
    size_t count = 0;
    for (size_t i = 0; i < others->count; i++) {
        const struct pch *other = others->pchs[i];
        if (other->files.change.stage &&
            digest_equals(&other->includes_key, &task->keys.includes) && count++)
            pch_cache_call(&task->state->pchs, PCH_REMOVE, other->name);
    }
}

static enum attempt make(struct compile_task *task, const struct pch_list *others,
                         const struct pch *base) {
    if (!should_make(task)) return NOT_RUN;
    struct pch *pch = must(calloc(1, sizeof *pch));
    pch->includes_key = task->keys.includes;
    pch->offers_std_headers = task->offers_std_headers;
    struct plan_input input = {.graph = &task->graph,
                               .others = others,
                               .base = base,
                               .built_in_header = task->state->loaded.built_in_header,
                               .may_defer = !task->record->caution.avoids_deferring};
    size_t count = plan_new(pch, &task->prelude, &input);
    if (!is_likely_to_be_used(task, pch, others)) {
        pch_free(pch);
        refuse(task, NO_PCH_UNUSED, NULL);
        return NOT_RUN;
    }
    enum attempt attempt = make_planned(task, pch, count);
    if (task->pch_flags == RESULT_PCH_MADE) remove_outdated(task, others);
    return attempt;
}

static enum attempt try_in_turn(struct compile_task *task) {
    struct pch_list list;
    list_usable(task, &list);
    struct pch *best = find_best(task, &list);
    enum attempt attempt = NOT_RUN;
    if (best && covers_enough(task, best)) attempt = use(task, best);
    if (attempt != NOT_RUN) return attempt;

    vfs_rewind(&task->vfs);
    attempt = make(task, &list, best);
    /* To report the use of a PCH that has none of the headers would hide the reason for making
     * none. */
    bool has_part = best && snapshot_bytes(&best->files, UINT32_MAX);
    if (attempt == NOT_RUN && has_part && snapshot_reuse(&best->files, &task->vfs))
        attempt = use(task, best);
    return attempt;
}

/* With in-memory headers this large, the scans and the PCH add a second or more to a compile. The
 * libraries that pass them often choose among them by macros, which no later request repeats. */
static bool is_too_early_for_large_headers(struct compile_task *task) {
    if (!task->state->loaded.has_pch || task->request.headers.items.size <= HUGE_HEADERS)
        return false;
    struct pch_list list;
    pch_cache_list(&task->state->pchs, &task->keys.family, &list);
    if (list.count) return false;
    struct hasher hasher;
    hasher_start(&hasher);
    for (size_t i = 0; i < task->prelude.count; i++)
        hasher_bytes(&hasher, task->prelude.items[i].text);
    struct digest prelude = hasher_finish(&hasher);
    return !history_repeats_plan(task->record, &prelude);
}

bool compile_with_pch(struct compile_task *task) {
    if (history_has_given_up(task->record)) {
        task->pch_reason = task->record->caution.reason;
        return false;
    }
    if (task->record->caution.avoids_code) {
        prelude_free(&task->prelude);
        task->prelude = prelude_of(&task->request, false);
    }
    if (is_too_early_for_large_headers(task))
        return refuse(task, NO_PCH_LARGE_HEADERS, text_of_size(HUGE_HEADERS).text);
    return suits_pch(task) && try_in_turn(task) == RESULT_ACCEPTED;
}
