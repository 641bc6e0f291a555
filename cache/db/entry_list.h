/* Listing entries, a page at a time, across a chain of databases. */
#pragma once

#include "cache/db/db.h"
#include "proto/list.h"

enum entry_order { ORDER_NAME, ORDER_SIZE, ORDER_TIME, ORDER_HITS, ORDER_USED, ORDER_CREATED };

/* A zeroed selection picks every entry. */
struct entry_selection {
    struct text_list words;      /* ids and patterns, of which one must match */
    const char *arch, *compiler; /* may be NULL */
    int64_t used_before_us, used_since_us;
    uint64_t min_size;
    bool only_pinned, only_unpinned, only_failed;
    enum entry_order order;
    bool descending;
};

struct entry_row {
    struct db *db;
    int64_t number, rank; /* `rank` is the value that a numeric order sorts by */
    struct digest id, nearest;
    uint64_t size, hits;
    int64_t created_us, used_us;
    uint32_t status, pch_flags, compile_ms;
    bool pinned, has_texts;
    const char *label, *program, *arch, *compiler, *reason, *why;
    char texts[];
};

/* Where a listing stopped, so that the daemon keeps no state between pages. Entries made since
 * `began_us` are left out, so that the listing ends. */
struct entry_cursor {
    int64_t began_us, rank;
    const char *label; /* NULL at the start */
    struct digest id;
};

#define PAGE_ROWS 2000

struct entry_page {
    size_t count;
    struct entry_row *rows[2 * PAGE_ROWS];
};

/* `limit` is at most PAGE_ROWS. Copies of an entry that sort equally are listed once. */
void entry_list_page(const struct db_chain *chain, const struct entry_selection *selection,
                     const struct entry_cursor *after, size_t limit, struct entry_page *page);
void entry_page_clear(struct entry_page *page);

uint64_t entry_list_count(const struct db_chain *chain, const struct entry_selection *selection);

/* These return a row for the caller to free, or NULL. */
struct entry_row *entry_list_row(struct db *db, int64_t number);
struct entry_row *entry_list_find(const struct db_chain *chain, const struct digest *id);

/* The first entry that the word picks. An id must pick only one, and so must a pattern unless it
 * `may_pick_several`. */
struct entry_row *entry_list_pick(const struct db_chain *chain, const char *word,
                                  bool may_pick_several, struct error *err);

/* Fails if the word picks nothing, or is an id too short to tell which. */
bool entry_list_check_word(const struct db_chain *chain, const char *word, struct error *err);

/* Sums over the entries of one program, or of one label where there is no program. */
struct program_cost {
    const char *name;
    uint64_t entries, compile_ms, hits, size;
};

/* Visits the five programs that took longest to compile, the costliest first. */
void entry_list_costliest(struct db *db, void (*visit)(void *context, const struct program_cost *),
                          void *context);
