/* What a database records beside its entries: the latest requests that did not hit, why entries
 * were deleted, and running totals. The requests and deletions take a small share of its cap. */
#pragma once

#include "cache/db/db.h"
#include "cache/label.h"
#include "cache/reason.h"

struct history_event {
    int64_t when_us;
    struct digest id; /* of the entry that it made, or zero */
    struct label label;
    char outcome[8], reason[24]; /* "miss", "bypass" or "error"; a reason's or an error's name */
    char why[sizeof((struct error *)0)->text];
    uint32_t compile_ms;
};

void history_add(struct db *db, const struct history_event *event);

/* Replaces `event` with the latest that `words` pick, if that is later. */
void history_find(struct db *db, struct text_list words, struct history_event *event);

void history_add_deletion(struct db *db, const struct digest *key, const struct digest *id,
                          enum reason reason, const char *detail);

/* Explains the deletion of that entry or, unless `exactly`, of the key's last deleted entry. False
 * if no such deletion is recorded. */
bool history_explain_deletion(struct db *db, const struct digest *key, const struct digest *id,
                              bool exactly, struct explanation *ret_why);

/* Explains the deletion of the entry whose id starts with `word`. */
bool history_find_deletion(struct db *db, const char *word, struct explanation *ret_why);

/* Deletes the requests, whose labels and paths may be private, and all but the last deletions. */
void history_clear(struct db *db);

void totals_add(struct db *db, const char *name, uint64_t value);
uint64_t totals_get(struct db *db, const char *name);
void totals_clear(struct db *db);
