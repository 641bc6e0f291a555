/* A request that is tied to a temporary path can hit only if that path comes again, and one request
 * does not show whether it will. So its entry is stored, and is replaced by the next entry that
 * differs from it only in such a path, unless its path has been seen twice by then: it has had a
 * hit, or it was itself a second compile of its key. */
#include "base/text.h"
#include "cache/explain/explain.h"
#include "cache/store/internal.h"
#include "proto/install_headers.h"

struct sibling_search {
    struct entry_inputs old, new;
    int64_t row;
    struct digest id;
    struct explanation why;
    bool differs_otherwise;
};

/* Whether `option` is one of the two that the client puts in place of --use-bundled-headers. */
static bool is_bundled_option(struct text_list options, const char *option) {
    for (const char *first = "", *second; (second = list_next(&options)); first = second) {
        const char *rest =
            text_after(first, BUNDLED_INCLUDE_PREFIX) ? text_after(second, first) : NULL;
        bool is_pair = rest && text_equals(rest, "/cccl");
        if (is_pair && (text_equals(option, first) || text_equals(option, second))) return true;
    }
    return false;
}

static bool is_bundled_dir_change(const struct sibling_search *search,
                                  const struct difference *difference) {
    if (difference->reason != REASON_OPTION_CHANGED) return false;
    if (*difference->after)
        return is_bundled_option(search->new.request.options, difference->after);
    return is_bundled_option(search->old.request.options, difference->before);
}

/* The working directory is often as temporary as the name. */
static bool note_difference(void *context, const struct difference *difference) {
    struct sibling_search *search = context;
    if (difference->reason == REASON_DIR_CHANGED) return true;
    if (difference->reason != REASON_NAME_CHANGED && !is_bundled_dir_change(search, difference)) {
        search->differs_otherwise = true;
    } else if (*difference->after && !search->why.reason) {
        struct difference temporary = *difference;
        temporary.reason = REASON_TEMPORARY_PATH;
        explain_difference(&search->why, &temporary);
    }
    return !search->differs_otherwise;
}

static bool consider(void *context, struct db *db, int64_t row, const struct digest *id,
                     enum reason reason) {
    struct sibling_search *search = context;
    if (row == search->new.row || !reason_is_new_key(reason)) return true;
    struct entry_inputs *old = &search->old;
    search->why.reason = REASON_NONE;
    search->differs_otherwise = false;
    if (entry_inputs_open(old, db, row) && (old->request.flags & REQUEST_TEMPORARY_PATH))
        compare_requests(&(struct comparison){old, &search->new, .is_shallow = true,
                                              .visit = note_difference, .context = search});
    entry_inputs_close(old);
    if (!search->why.reason || search->differs_otherwise) return true;
    search->row = row;
    search->id = *id;
    return false;
}

void replace_temporary_entry(struct db *db, int64_t row, struct entry_origin *origin) {
    if (!(origin->request->flags & REQUEST_TEMPORARY_PATH) ||
        !reason_is_new_key(origin->why.reason))
        return;
    struct sibling_search search = {0};
    if (entry_inputs_open(&search.new, db, row))
        entry_table_visit_unused(db, &search.new.source_digest, consider, &search);
    entry_inputs_close(&search.new);
    if (!search.row) return;
    entry_table_delete(db, search.row, REASON_REPLACED, NULL, NULL);
    origin->why = search.why;
    origin->nearest = (struct digest){0};
    origin->replaced = search.id;
}
