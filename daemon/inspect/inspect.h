/* The actions of OP_INSPECT, which docs/internals/protocol.md lists, and what they share. A client
 * sends long work as many short actions, so that compiles can use the store between them. */
#pragma once

#include "cache/db/entry_list.h"
#include "daemon/inspect/dispatch.h"
#include "proto/json.h"

struct query {
    struct store_task task;
    struct daemon_parts *parts;
    struct queries *owner; /* NULL once the client has gone */
    struct tenant *tenant; /* whose store it is about: the client's, unless root names another */
    struct tenant *payer;  /* the client's, whose limits it counts against */
    struct profile *profile;
    uint32_t id;
    struct block *payload;
    struct query *prev, *next;
};

/* Takes references to the frame's payload and the client's profile, until query_end. */
void query_begin(struct query *query, struct queries *owner, const struct frame *frame);
void query_end(struct query *query);

/* `work` runs on the store's thread, and then `done` on the loop. */
void query_submit(struct query *query, void (*work)(struct store_task *task, struct store *store),
                  void (*done)(struct store_task *task));

/* One run of an action. */
struct inspection {
    struct query query;
    const struct action *action;
    void (*finish)(struct inspection *inspection); /* sends the reply, and frees the inspection */
    bool is_privileged, sees_everyone;
    uint64_t pch_size; /* a copy, since a reload may come while the work runs */

    /* Both the query and the reply are a JSON object and some bytes. */
    cJSON *asked, *answer;
    struct slice given;
    struct buffer attached;
    struct error err;

    struct buffer removed_ids, evicted_ids;
    struct buffer chosen_ids;  /* for `then` */
    struct transfer *transfer; /* taken from the client's queries, and given back at the end */
};

/* Any step may be NULL. `work` runs on the store's thread, and store_finish follows it. The other
 * steps run on the loop. */
struct action {
    const char *name;
    void (*before)(struct inspection *inspection);
    bool (*work)(struct inspection *inspection, struct store *store);
    void (*after)(struct inspection *inspection);
    bool writes;
    void (*start)(struct inspection *inspection); /* replaces those steps; must call `finish` */
    void (*then)(struct inspection *inspection);  /* follows `work` that succeeds; as `start` */
};

extern const struct action stats_action, activity_action, steps_action, users_action,
    check_remote_action, sweep_remote_action, list_action, programs_action, remove_action,
    pin_action, gc_action, tidy_action, entry_action, why_action, verify_action, salvage_action,
    export_action, download_action, upload_action, import_action, push_action, flush_action;

/* Programs by name: OP_REGISTER and OP_OPEN. */
void registry_begin(struct queries *queries, const struct frame *frame);

void transfer_free(struct transfer *transfer); /* accepts NULL */

void describe_row(cJSON *object, const struct entry_row *row);
void describe_id(cJSON *object, const char *name, const struct digest *id); /* null for zero */
void describe_remote(cJSON *object, const struct query *query);
void describe_recent(cJSON *object, const struct recent_request *recent);

/* For the store's thread. Each adds `pchs` to the answer. */
void describe_pchs(struct inspection *inspection);
void tidy_pchs(struct inspection *inspection);

/* Reads the list of ids and patterns that comes as the query's bytes. */
bool inspection_words(struct inspection *inspection, struct text_list *ret_words);

/* Fails if another daemon holds the store, which would make a change or an export partial. */
bool inspection_sees_all(struct inspection *inspection, struct store *store);
bool inspection_may_write(struct inspection *inspection, struct store *store);

/* Fails unless the client has a remote cache that it may write to. */
bool inspection_may_change_remote(struct inspection *inspection);

/* A walk goes through the entries that a query selects, one page in each action. */
struct walk {
    struct inspection *inspection;
    const struct db_chain *db_chain;
    struct entry_selection selection;
    struct entry_cursor cursor;
    bool is_at_start; /* the query has no cursor */
    size_t limit;
    uint8_t cursor_bytes[2 * sizeof(struct label)];
};

/* Reads the selection and the cursor. With `checks_words`, each id or pattern must match. */
bool walk_begin(struct walk *walk, struct inspection *inspection, struct store *store,
                bool checks_words);

/* The start of the walk, less the query's age `name`; 0 if the query has no such age. */
int64_t walk_time_at_age(const struct walk *walk, const char *name);

/* Puts the page in the answer, with the cursor of the next page. `visit` may be NULL. It may add to
 * the entry's description, or return false to leave it out and end the walk. */
typedef bool walk_visitor(struct walk *walk, const struct entry_row *row, cJSON *description);
void walk_page(struct walk *walk, walk_visitor *visit);
