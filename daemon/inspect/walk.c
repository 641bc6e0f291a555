/* Walks through the entries that a query selects, and lists them. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "cache/db/entry_table.h"
#include "daemon/inspect/inspect.h"

static bool read_order(const char *name, enum entry_order *ret_order, struct error *err) {
    static const char *const names[] = {
        [ORDER_NAME] = "name", [ORDER_SIZE] = "size", [ORDER_TIME] = "time",
        [ORDER_HITS] = "hits", [ORDER_USED] = "used", [ORDER_CREATED] = "created"};
    for (*ret_order = 0; *ret_order < COUNT_OF(names); (*ret_order)++)
        if (!*name || text_equals(name, names[*ret_order])) return true;
    return fail(err, ERROR_INVALID, "entries cannot be sorted by \"%.80s\"", name);
}

int64_t walk_time_at_age(const struct walk *walk, const char *name) {
    const cJSON *asked = walk->inspection->asked;
    if (!json_member(asked, name)) return 0;
    uint64_t age_us = json_count(asked, name) * 1000;
    return walk->cursor.began_us - (int64_t)min_u64(age_us, (uint64_t)walk->cursor.began_us - 1);
}

/* A cursor is opaque to the client, which sends it back as it came. */
static bool read_cursor(struct walk *walk, const char *hex) {
    size_t digits = text_parse_hex(hex, walk->cursor_bytes, sizeof walk->cursor_bytes);
    struct reader in = reader_of((struct slice){walk->cursor_bytes, digits / 2});
    walk->cursor.began_us = (int64_t)reader_u64(&in);
    walk->selection.used_before_us = (int64_t)reader_u64(&in);
    walk->cursor.rank = (int64_t)reader_u64(&in);
    walk->cursor.id = digest_from(reader_bytes(&in));
    walk->cursor.label = reader_text(&in);
    if (!in.bad && walk->cursor.began_us > 0) return true;
    return fail(&walk->inspection->err, ERROR_INVALID, "the place in the listing is malformed");
}

static void add_cursor(const struct walk *walk, const struct entry_row *last) {
    struct buffer bytes = BUFFER_UP_TO(sizeof walk->cursor_bytes);
    char hex[2 * sizeof walk->cursor_bytes + 1];
    buffer_u64(&bytes, (uint64_t)walk->cursor.began_us);
    buffer_u64(&bytes, (uint64_t)walk->selection.used_before_us);
    buffer_u64(&bytes, (uint64_t)last->rank);
    buffer_bytes(&bytes, digest_slice(&last->id));
    buffer_text(&bytes, last->label);
    text_hex(hex, buffer_slice(&bytes));
    json_add_text(walk->inspection->answer, "next", hex);
    buffer_free(&bytes);
}

bool walk_begin(struct walk *walk, struct inspection *inspection, struct store *store,
                bool checks_words) {
    const cJSON *asked = inspection->asked;
    const char *after = json_string(asked, "after");
    uint64_t limit = json_count(asked, "limit");
    *walk = (struct walk){.inspection = inspection,
                          .db_chain = store_db_chain(store),
                          .selection = {.arch = json_string(asked, "arch"),
                                        .compiler = json_string(asked, "compiler"),
                                        .min_size = json_count(asked, "least_size"),
                                        .only_pinned = json_flag(asked, "pinned"),
                                        .only_failed = json_flag(asked, "failed"),
                                        .descending = json_flag(asked, "descending")},
                          .is_at_start = !*after,
                          .cursor.began_us = clock_wall_us(),
                          .limit = limit ? min_u64(limit, PAGE_ROWS) : PAGE_ROWS};
    struct entry_selection *selection = &walk->selection;
    selection->used_before_us = walk_time_at_age(walk, "older_ms");
    if (!inspection_words(inspection, &selection->words) || (*after && !read_cursor(walk, after)) ||
        !read_order(json_string(asked, "sort"), &selection->order, &inspection->err))
        return false;
    selection->used_since_us = walk_time_at_age(walk, "newer_ms");
    if (*after) return true;
    for (struct text_list words = selection->words; checks_words && words.count;)
        if (!entry_list_check_word(walk->db_chain, list_next(&words), &inspection->err))
            return false;
    if (json_flag(asked, "count"))
        json_add_count(inspection->answer, "total", entry_list_count(walk->db_chain, selection));
    return true;
}

void walk_page(struct walk *walk, walk_visitor *visit) {
    struct entry_page *page = must(malloc(sizeof *page));
    entry_list_page(walk->db_chain, &walk->selection, &walk->cursor, walk->limit, page);
    cJSON *entries = json_add_array(walk->inspection->answer, "entries");
    size_t done = 0;
    for (; done < page->count; done++) {
        cJSON *description = json_append_object(entries);
        describe_row(description, page->rows[done]);
        if (!visit || visit(walk, page->rows[done], description)) continue;
        cJSON_Delete(cJSON_DetachItemViaPointer(entries, description));
        break;
    }
    if (done && done == walk->limit) add_cursor(walk, page->rows[done - 1]);
    entry_page_clear(page);
    free(page);
}

/* The command is in the stored request, which takes longer to read than the row. */
static bool add_command(struct walk *walk, const struct entry_row *row, cJSON *description) {
    (void)walk;
    struct entry_inputs inputs;
    bool is_known = entry_inputs_open(&inputs, row->db, row->number) && *inputs.request.command;
    json_add_text(description, "command", is_known ? inputs.request.command : NULL);
    entry_inputs_close(&inputs);
    return true;
}

static bool list_entries(struct inspection *inspection, struct store *store) {
    struct walk walk;
    if (!walk_begin(&walk, inspection, store, json_flag(inspection->asked, "strict"))) return false;
    walk_page(&walk, json_flag(inspection->asked, "commands") ? add_command : NULL);
    return true;
}

const struct action list_action = {"list", .work = list_entries};
