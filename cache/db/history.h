/* What a database remembers beside its entries: the latest requests that did not hit, why entries
 * went, and counts. The first two are bounded, by a small share of its cap. */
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

/* Why that entry went or, unless `exactly`, the key's last one. False if none is known to have. */
bool history_explain_deletion(struct db *db, const struct digest *key, const struct digest *id,
                              bool exactly, struct explanation *ret_why);

/* The same for an id as typed. */
bool history_find_deletion(struct db *db, const char *word, struct explanation *ret_why);

/* Forgets the requests, whose labels and paths may be private, and all but the latest entries that
 * went. */
void history_clear(struct db *db);

void totals_add(struct db *db, const char *name, uint64_t value);
uint64_t totals_get(struct db *db, const char *name);
void totals_clear(struct db *db);
