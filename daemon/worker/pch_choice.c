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

/* After this many failures, PCHs are given up for a number of requests. The headers may get mended.
 */
#define MAX_FAILURES 2
#define REQUESTS_TO_SKIP 16

/* With this many unused PCHs of the same includes, or of the family, another is made only for
 * something that has come before. */
#define MAX_UNUSED_OF_INCLUDES 2
#define MAX_UNUSED_OF_FAMILY 6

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
    for (struct text_list options = request->options; options.count;)
        if (text_ends_with(list_next(&options), name)) return true; /* --pre-include */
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
    if (!task->state->runner->has_pch) return refuse(task, NO_PCH_UNSUPPORTED, NULL);
    unsigned unfit = OPTION_UNKNOWN | OPTION_REPORT | OPTION_LACKS_VALUE;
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

static bool has_given_up(struct compile_task *task) {
    struct includes_record *record = task->record;
    if (record->failures < MAX_FAILURES) return false;
    if (++record->skipped > REQUESTS_TO_SKIP) record->failures = record->skipped = 0;
    task->pch_reason = record->failure;
    return record->failures;
}

static void note_failure(struct compile_task *task) {
    struct includes_record *record = task->record;
    enum no_pch code = task->pch_reason.code;
    if (code == NO_PCH_OTHER_PROGRAM || code == NO_PCH_HEADER_ERROR) return;
    bool has_deferred = false, has_code = false;
    for (size_t i = 0; i < task->prelude.count; i++) {
        has_deferred |= task->prelude.items[i].is_deferred;
        has_code |= (task->prelude.items[i].traits & ITEM_HAS_CODE) != 0;
    }
    bool is_from_rewriting = code == NO_PCH_NAME_IS_READ || code == NO_PCH_UNPROVEN;
    record->failure = task->pch_reason;
    if (is_from_rewriting && has_deferred && !record->avoids_deferring)
        record->avoids_deferring = true;
    else if (is_from_rewriting && has_code)
        record->avoids_code = true;
    else
        record->failures +=
            code == NO_PCH_UNPROVEN || code == NO_PCH_LINKED_HEADER ? 1 : MAX_FAILURES;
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
    const char *name = task->request.name;
    if (!plan_match(pch, &task->prelude, ret_count)) return false;
    for (size_t i = 0; i < *ret_count; i++)
        if (task->record->avoids_deferring && task->prelude.items[i].is_deferred) return false;
    if (task->record->embeds_name && !text_equals(basename(name), basename(pch->files.program)))
        return false;
    return !pch->needs_program || plan_is_in_place(pch, &task->prelude, name);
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
        heap_prefault(list->pchs[best]->image_size);
        if (snapshot_reuse(&list->pchs[best]->files, &task->vfs)) return list->pchs[best];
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
    task->pch_flags = RESULT_PCH_USED;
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
    bool depends_on_name = pch->needs_program || task->record->embeds_name;
    hasher_bytes(&hasher, (struct slice){(const uint8_t *)name,
                                         depends_on_name ? strlen(name) : path_dir_length(name)});
    return hasher_finish(&hasher);
}

static bool is_likely_to_be_used(struct compile_task *task, const struct pch *pch,
                                 const struct pch_list *others) {
    struct includes_record *record = task->record;
    size_t of_family = 0, of_includes = 0;
    for (size_t i = 0; i < others->count; i++) {
        if (others->pchs[i]->was_used) continue;
        of_family++;
        if (digest_equals(&others->pchs[i]->includes_key, &record->key)) of_includes++;
    }
    if (of_includes < MAX_UNUSED_OF_INCLUDES)
        return record->requests > 1 || of_family < MAX_UNUSED_OF_FAMILY;
    struct digest plan = identify_plan(task, pch, others);
    for (size_t i = 0; i < COUNT_OF(record->refused_plans); i++)
        if (digest_equals(&record->refused_plans[i], &plan)) return true;
    record->refused_plans[record->refused_count++ % COUNT_OF(record->refused_plans)] = plan;
    return false;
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
        return NOT_RUN;
    }
    task_read_ahead(task);
    bool is_whole = false, is_accepted = pch_run_making(task, pch, count, &file, &is_whole);
    bool is_kept = is_accepted && keep(task, pch, &file, is_whole);
    if (!is_accepted) pch_cache_call(cache, PCH_DISCARD, "");
    if (!is_kept) pch_free(pch);
    fd_close(&file.fd);
    task_remember_reads(task);
    task->pch_flags = is_kept ? RESULT_PCH_MADE : RESULT_PCH_NOT_KEPT;
    if (is_kept && cache->shares) probe_advance(task);
    if (is_accepted && !is_kept) note_failure(task);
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
                               .built_in_header = task->state->runner->built_in_header,
                               .may_defer = !task->record->avoids_deferring};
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
    /* A PCH of no headers is not worth the name, for a source that has some. */
    bool has_part = best && snapshot_bytes(&best->files, UINT32_MAX);
    if (attempt == NOT_RUN && has_part && snapshot_reuse(&best->files, &task->vfs))
        attempt = use(task, best);
    return attempt;
}

bool compile_with_pch(struct compile_task *task) {
    if (has_given_up(task)) return false;
    if (task->record->avoids_code) {
        prelude_free(&task->prelude);
        task->prelude = prelude_of(&task->request, false);
    }
    if (!suits_pch(task)) return false;
    enum attempt attempt = try_in_turn(task);
    if (attempt == RESULT_REFUSED) note_failure(task);
    return attempt == RESULT_ACCEPTED;
}
