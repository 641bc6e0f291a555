/* A miss, and how its entry differs from the nearest earlier one. */
#include <stdlib.h>

#include "base/log.h"
#include "base/text.h"
#include "cache/explain/explain.h"
#include "daemon/inspect/inspect.h"

#define MAX_DIFFERENCES 100
#define MAX_TEXT (32 * MIB)

static bool add_difference(void *context, const struct difference *difference) {
    struct inspection *inspection = context;
    cJSON *list = json_member(inspection->answer, "differences");
    if (cJSON_GetArraySize(list) == MAX_DIFFERENCES) return false;
    cJSON *item = json_append_object(list);
    json_add_text(item, "reason", reason_name(difference->reason));
    json_add_text(item, "subject", difference->subject);
    json_add_text(item, "before", difference->before);
    json_add_text(item, "after", difference->after);
    bool has_texts = difference->has_texts && inspection->attached.size < MAX_TEXT;
    json_add_flag(item, "has_texts", has_texts);
    if (has_texts) buffer_bytes(&inspection->attached, difference->old_text);
    if (has_texts) buffer_bytes(&inspection->attached, difference->new_text);
    return true;
}

/* Returns whether there are more than were added. */
static bool add_differences(struct inspection *inspection, const struct entry_row *old_row,
                            const struct entry_row *new_row) {
    struct entry_inputs old = {0}, new = {0};
    struct comparison comparison = {&old, &new, .visit = add_difference, .context = inspection};
    if (entry_inputs_open(&old, old_row->db, old_row->number) &&
        entry_inputs_open(&new, new_row->db, new_row->number)) {
        compare_requests(&comparison);
        compare_files(&comparison);
    }
    entry_inputs_close(&old);
    entry_inputs_close(&new);
    return comparison.has_stopped;
}

static void add_row(cJSON *answer, const char *name, const struct entry_row *row) {
    if (row)
        describe_row(json_add_object(answer, name), row);
    else
        json_add_text(answer, name, NULL);
}

static void add_event(cJSON *answer, const struct history_event *event) {
    cJSON *miss = json_add_object(answer, "miss");
    json_add_count(miss, "when_ms", (uint64_t)event->when_us / 1000);
    json_add_text(miss, "outcome", event->outcome);
    json_add_text(miss, "reason", event->reason);
    json_add_text(miss, "why", event->why);
    describe_id(miss, "id", &event->id);
    json_add_text(miss, "label", event->label.text);
    json_add_text(miss, "arch", event->label.arch);
    json_add_count(miss, "compile_ms", event->compile_ms);
}

/* An entry keeps its own reason for longer than the history does. */
static void recall_from_entry(const struct db_chain *db_chain, struct text_list words,
                              struct history_event *event) {
    struct entry_page *page = must(malloc(sizeof *page));
    entry_list_page(db_chain,
                    &(struct entry_selection){words, .order = ORDER_CREATED, .descending = true},
                    &(struct entry_cursor){.began_us = INT64_MAX}, 1, page);
    if (page->count) {
        const struct entry_row *row = page->rows[0];
        *event = (struct history_event){row->created_us, row->id, .outcome = "miss",
                                        .compile_ms = row->compile_ms};
        text_format(event->label.text, sizeof event->label.text, "%s", row->label);
        text_format(event->label.arch, sizeof event->label.arch, "%s", row->arch);
        text_format(event->reason, sizeof event->reason, "%s", row->reason);
        text_format(event->why, sizeof event->why, "%s", row->why);
    }
    entry_page_clear(page);
    free(page);
}

static bool find_event(struct inspection *inspection, const struct db_chain *db_chain,
                       struct history_event *event) {
    struct text_list words;
    if (!inspection_words(inspection, &words)) return false;
    struct text_list first = words;
    bool picks =
        !words.count || entry_list_check_word(db_chain, list_next(&first), &inspection->err);
    if (!picks && inspection->err.code != ERROR_NOT_FOUND) return false;
    DB_CHAIN_EACH (db, db_chain) history_find(db, words, event);
    if (!event->when_us && words.count) recall_from_entry(db_chain, words, event);
    return picks || event->when_us;
}

static bool explain_miss(struct inspection *inspection, struct store *store) {
    const struct db_chain *db_chain = store_db_chain(store);
    cJSON *answer = inspection->answer;
    struct history_event event = {0};
    if (!find_event(inspection, db_chain, &event)) return false;
    if (event.when_us)
        add_event(answer, &event);
    else
        json_add_text(answer, "miss", NULL);
    struct entry_row *row = entry_list_find(db_chain, &event.id);
    struct entry_row *nearest = row ? entry_list_find(db_chain, &row->nearest) : NULL;
    add_row(answer, "entry", row);
    add_row(answer, "nearest", nearest);
    describe_id(answer, "nearest_id", row ? &row->nearest : &(struct digest){0});
    json_add_array(answer, "differences");
    json_add_flag(answer, "more", nearest && add_differences(inspection, nearest, row));
    free(row);
    free(nearest);
    return true;
}

static void add_latest(struct inspection *inspection) {
    const struct stats *stats = &inspection->query.tenant->stats;
    if (stats->recent_count)
        describe_recent(json_add_object(inspection->answer, "latest"),
                        &stats->recent[(stats->recent_count - 1) % RECENT_COUNT]);
    else
        json_add_text(inspection->answer, "latest", NULL);
}

const struct action why_action = {"why", add_latest, .work = explain_miss};
