#include "daemon/worker/pch/history.h"

#include <stdlib.h>
#include <utlist.h>

#include "base/log.h"

#define MAX_RECORDS 64
#define MAX_FAILURES 2

/* A failure is forgotten after this many requests, since its cause may have been mended. */
#define CAUTIOUS_REQUESTS 16

struct includes_record *history_find(struct includes_record **history, const struct digest *key) {
    struct includes_record *record = *history;
    for (size_t count = 1; record && count < MAX_RECORDS; count++, record = record->next)
        if (digest_equals(&record->key, key)) break;
    if (record)
        DL_DELETE(*history, record);
    else
        record = must(calloc(1, sizeof *record));
    if (!digest_equals(&record->key, key)) {
        list_builder_free(&record->read_paths);
        *record = (struct includes_record){.key = *key, .read_paths = LIST_BUILDER_UP_TO(4 * MIB)};
    }
    DL_PREPEND(*history, record);
    return record;
}

void history_note_request(struct includes_record *record) {
    record->requests++;
    if (++record->caution.requests > CAUTIOUS_REQUESTS) record->caution = (struct pch_caution){0};
}

void history_note_failure(struct includes_record *record, const struct pch_reason *reason,
                          const struct prelude *prelude) {
    struct pch_caution *caution = &record->caution;
    bool has_deferred = false, has_code = false;
    for (size_t i = 0; i < prelude->count; i++) {
        has_deferred |= prelude->items[i].is_deferred;
        has_code |= (prelude->items[i].traits & ITEM_HAS_CODE) != 0;
    }
    bool is_from_rewriting = reason->code == NO_PCH_NAME_IS_READ || reason->code == NO_PCH_UNPROVEN;
    bool may_be_from_body = reason->code == NO_PCH_UNPROVEN || reason->code == NO_PCH_LINKED_HEADER;
    caution->reason = *reason;
    caution->requests = 0;
    if (reason->code == NO_PCH_OTHER_PROGRAM)
        caution->needs_own_pch = true;
    else if (is_from_rewriting && has_deferred && !caution->avoids_deferring)
        caution->avoids_deferring = true;
    else if (is_from_rewriting && has_code)
        caution->avoids_code = true;
    else
        caution->failures += may_be_from_body ? 1 : MAX_FAILURES;
}

bool history_has_given_up(const struct includes_record *record) {
    return record->caution.failures >= MAX_FAILURES;
}

bool history_repeats_plan(struct includes_record *record, const struct digest *plan) {
    for (size_t i = 0; i < COUNT_OF(record->refused_plans); i++)
        if (digest_equals(&record->refused_plans[i], plan)) return true;
    record->refused_plans[record->refused_count++ % COUNT_OF(record->refused_plans)] = *plan;
    return false;
}
