#include "cache/db/entry_list.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "cache/db/entry_table.h"
#include "cache/db/history.h"

#define COLUMNS                                                                         \
    "SELECT label, program, arch, compiler, reason, why, id, uid, nearest, size, hits," \
    " created_us, used_us, status, pch, compile_ms, pinned, "
#define TEXT_COLUMNS 6

/* ?1 to ?11 are SELECTED_VALUES. A page adds its cursor (?12, ?13), its limit and its order. */
#define SELECTED                                                                 \
    " FROM entries WHERE (?2 = '' OR arch = ?2) AND (?3 = '' OR compiler = ?3)"  \
    " AND (?4 = 0 OR used_us < ?4) AND (?5 = 0 OR used_us >= ?5) AND size >= ?6" \
    " AND +pinned BETWEEN ?7 AND ?8 AND (status OR NOT ?9)"                      \
    " AND created_us NOT BETWEEN ?10 AND ?11 AND picks(?1, uid, program, label)"

#define SELECTED_VALUES(selection, began_us)                                                     \
    DB_BYTES((selection)->words.items), DB_STRING((selection)->arch ? (selection)->arch : ""),   \
        DB_STRING((selection)->compiler ? (selection)->compiler : ""),                           \
        DB_INT((selection)->used_before_us), DB_INT((selection)->used_since_us),                 \
        DB_INT((selection)->min_size), DB_INT((selection)->only_pinned),                         \
        DB_INT(!(selection)->only_unpinned), DB_INT((selection)->only_failed), DB_INT(began_us), \
        DB_INT(clock_wall_us())

#define RANK                                                                                \
    "CASE ?15 WHEN 1 THEN size WHEN 2 THEN compile_ms WHEN 3 THEN hits WHEN 4 THEN used_us" \
    " ELSE created_us END AS rank"

static struct entry_row *read_row(struct db *db, sqlite3_stmt *query) {
    size_t size = 0;
    for (int i = 0; i < TEXT_COLUMNS; i++) size += strlen(db_column_text(query, i)) + 1;
    struct entry_row *row = must(calloc(1, sizeof *row + size));
    const char **texts[TEXT_COLUMNS] = {&row->label,    &row->program, &row->arch,
                                        &row->compiler, &row->reason,  &row->why};
    char *next_text = row->texts;
    int column = 0;
    for (; column < TEXT_COLUMNS; column++) {
        *texts[column] = next_text;
        next_text = stpcpy(next_text, db_column_text(query, column)) + 1;
    }
    row->db = db;
    row->number = sqlite3_column_int64(query, column++);
    row->id = db_column_digest(query, column++);
    row->nearest = db_column_digest(query, column++);
    row->size = db_column_u64(query, column++);
    row->hits = db_column_u64(query, column++);
    row->created_us = sqlite3_column_int64(query, column++);
    row->used_us = sqlite3_column_int64(query, column++);
    row->status = db_column_u32(query, column++);
    row->pch_flags = db_column_u32(query, column++);
    row->compile_ms = db_column_u32(query, column++);
    row->pinned = sqlite3_column_int(query, column++);
    row->rank = sqlite3_column_int64(query, column);
    row->has_texts = entry_table_part(db, row->number, ROLE_SOURCE);
    return row;
}

#define PAGE(rank, condition, order) COLUMNS rank SELECTED condition " ORDER BY " order " LIMIT ?14"

static sqlite3_stmt *query_page(struct db *db, const struct entry_selection *selection,
                                const struct entry_cursor *after, size_t limit) {
    static const char *const statements[2][2] = {
        {PAGE("0", " AND (label, uid) > (?12, ?13) AND ?15 = 0", "label, uid"),
         PAGE("0", " AND (label, uid) < (?12, ?13) AND ?15 = 0", "label DESC, uid DESC")},
        {PAGE(RANK, " AND (rank, uid) > (?12, ?13)", "rank, uid"),
         PAGE(RANK, " AND (rank, uid) < (?12, ?13)", "rank DESC, uid DESC")},
    };
    bool numeric = selection->order != ORDER_NAME;
    /* SQLite sorts numbers before texts, and texts before blobs, so a blob is past every row. */
    struct db_value value = numeric ? DB_INT(INT64_MIN) : DB_STRING("");
    if (selection->descending) value = DB_BYTES((struct slice){0});
    if (after->label) value = numeric ? DB_INT(after->rank) : DB_STRING(after->label);
    return db_query(db, statements[numeric][selection->descending],
                    SELECTED_VALUES(selection, after->began_us), value, DB_DIGEST(&after->id),
                    DB_INT(limit), DB_INT(selection->order));
}

static int compare_rows(const struct entry_row *a, const struct entry_row *b,
                        const struct entry_selection *selection) {
    int order = selection->order == ORDER_NAME ? strcmp(a->label, b->label) : 0;
    if (selection->order != ORDER_NAME && a->rank != b->rank) order = a->rank < b->rank ? -1 : 1;
    if (!order) order = memcmp(a->id.bytes, b->id.bytes, DIGEST_SIZE);
    return selection->descending ? -order : order;
}

/* Merges the query's sorted rows with those of earlier databases, which meanwhile wait in the
 * second half of the page. Of two equal rows, the earlier is kept. */
static void merge(struct entry_page *page, struct db *db, sqlite3_stmt *query,
                  const struct entry_selection *selection, size_t limit) {
    struct entry_row **earlier = page->rows + PAGE_ROWS, **end = earlier + page->count;
    memcpy(earlier, page->rows, page->count * sizeof(struct entry_row *));
    page->count = 0;
    while (db_next(db, query)) {
        struct entry_row *row = read_row(db, query);
        while (earlier < end && page->count < limit && compare_rows(*earlier, row, selection) < 0)
            page->rows[page->count++] = *earlier++;
        bool is_duplicate = earlier < end && compare_rows(*earlier, row, selection) == 0;
        if (page->count < limit && !is_duplicate)
            page->rows[page->count++] = row;
        else
            free(row);
    }
    while (earlier < end && page->count < limit) page->rows[page->count++] = *earlier++;
    while (earlier < end) free(*earlier++);
}

void entry_list_page(const struct db_chain *chain, const struct entry_selection *selection,
                     const struct entry_cursor *after, size_t limit, struct entry_page *page) {
    page->count = 0;
    DB_CHAIN_EACH (db, chain)
        merge(page, db, query_page(db, selection, after, limit), selection, limit);
}

void entry_page_clear(struct entry_page *page) {
    while (page->count) free(page->rows[--page->count]);
}

uint64_t entry_list_count(const struct db_chain *chain, const struct entry_selection *selection) {
    uint64_t count = 0;
    DB_CHAIN_EACH (db, chain)
        count += db_count(db, "SELECT count(*)" SELECTED, SELECTED_VALUES(selection, INT64_MAX));
    return count;
}

struct entry_row *entry_list_row(struct db *db, int64_t number) {
    sqlite3_stmt *query = db_query(db, COLUMNS "0 FROM entries WHERE id = ?", DB_INT(number));
    struct entry_row *row = db_next(db, query) ? read_row(db, query) : NULL;
    sqlite3_reset(query);
    return row;
}

struct entry_row *entry_list_find(const struct db_chain *chain, const struct digest *id) {
    DB_CHAIN_EACH (db, chain) {
        int64_t number = entry_table_find(db, id);
        if (number) return entry_list_row(db, number);
    }
    return NULL;
}

/* An id of this length is no kernel's name, so the labels need not be searched. */
#define UNAMBIGUOUS_ID_DIGITS 10

/* Keeps the first two different entries. */
static void add_matches(struct entry_row *matches[2], struct db *db, sqlite3_stmt *query) {
    while (db_next(db, query)) {
        struct entry_row *row = read_row(db, query);
        if (!matches[0])
            matches[0] = row;
        else if (!matches[1] && !digest_equals(&row->id, &matches[0]->id))
            matches[1] = row;
        else
            free(row);
    }
}

/* Returns whether any matched by id. */
static bool find_matches(const struct db_chain *chain, const char *word,
                         struct entry_row *matches[2]) {
    struct digest lowest;
    size_t digits = text_parse_hex(word, lowest.bytes, DIGEST_SIZE);
    struct digest highest = lowest;
    for (size_t i = digits; i < 2 * DIGEST_SIZE; i++) highest.bytes[i / 2] |= i % 2 ? 0x0f : 0xf0;
    static const char by_range[] = COLUMNS "0 FROM entries WHERE uid BETWEEN ? AND ? LIMIT 2";
    if (digits >= MIN_ID_DIGITS)
        DB_CHAIN_EACH (db, chain)
            add_matches(matches, db,
                        db_query(db, by_range, DB_DIGEST(&lowest), DB_DIGEST(&highest)));
    bool by_id = matches[0];
    if (by_id && digits >= UNAMBIGUOUS_ID_DIGITS) return true;
    struct buffer words = BUFFER_UP_TO(GIB);
    buffer_text(&words, word);
    static const char by_word[] =
        COLUMNS "0 FROM entries WHERE picks(?, uid, program, label) LIMIT 2";
    DB_CHAIN_EACH (db, chain)
        add_matches(matches, db, db_query(db, by_word, DB_BYTES(buffer_slice(&words))));
    buffer_free(&words);
    return by_id;
}

static bool fail_unmatched(const struct db_chain *chain, const char *word, struct error *err) {
    struct explanation why;
    DB_CHAIN_EACH (db, chain)
        if (history_find_deletion(db, word, &why))
            return fail(err, ERROR_NOT_FOUND, "%s is gone, because %s", word, why.text);
    if (strpbrk(word, "*?")) return fail(err, ERROR_NOT_FOUND, "no entry matches '%.300s'", word);
    return fail(err, ERROR_NOT_FOUND,
                "no entry has the id or name '%.300s'; `kiln ls '*%.300s*'` looks inside names",
                word, word);
}

struct entry_row *entry_list_pick(const struct db_chain *chain, const char *word,
                                  bool may_pick_several, struct error *err) {
    struct entry_row *matches[2] = {0};
    bool by_id = find_matches(chain, word, matches);
    struct entry_row *a = matches[0], *b = matches[1];
    if (!a) fail_unmatched(chain, word, err);
    if (a && b && (by_id || !may_pick_several)) {
        error_set(err, ERROR_INVALID,
                  "'%.200s' fits several entries, such as %.12s (%.100s) and %.12s (%.100s); give "
                  "more of an id",
                  word, digest_hex(&a->id).text, a->label, digest_hex(&b->id).text, b->label);
        free(a);
        a = NULL;
    }
    free(b);
    return a;
}

bool entry_list_check_word(const struct db_chain *chain, const char *word, struct error *err) {
    struct entry_row *row = entry_list_pick(chain, word, true, err);
    bool found = row;
    free(row);
    return found;
}

#define SUMS ", count(*), total(compile_ms), total(hits), total(size) FROM entries WHERE "
#define TOP_FIVE " ORDER BY 3 DESC, 1 LIMIT 5"

void entry_list_costliest(struct db *db, void (*visit)(void *context, const struct program_cost *),
                          void *context) {
    /* The query has two halves so that each uses an index, and nothing is sorted in memory. No name
     * may come twice, since it becomes a label in Prometheus. */
    static const char sql[] =
        "SELECT * FROM (SELECT program" SUMS "program > '' GROUP BY 1" TOP_FIVE ")"
        " UNION ALL SELECT * FROM (SELECT label" SUMS "+program = '' AND NOT EXISTS"
        " (SELECT 1 FROM entries AS other WHERE other.program = entries.label)"
        " GROUP BY 1" TOP_FIVE ")" TOP_FIVE;
    for (sqlite3_stmt *query = db_query(db, sql); db_next(db, query);)
        visit(context, &(struct program_cost){.name = db_column_text(query, 0),
                                              .entries = db_column_u64(query, 1),
                                              .compile_ms = db_column_u64(query, 2),
                                              .hits = db_column_u64(query, 3),
                                              .size = db_column_u64(query, 4)});
}
