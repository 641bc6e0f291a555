/* Answering OP_STATS and OP_INSPECT. docs/protocol.md lists the actions. Long work comes as many
 * short actions, between which misses get their turn at the store. */
#pragma once

#include "cache/db/entry_list.h"
#include "daemon/inspect/query.h"
#include "daemon/remote/profile.h"
#include "proto/json.h"

void inspect_begin(struct session *session, const struct frame *frame);

struct transfer;
void transfer_free(struct transfer *transfer);

struct inspection {
    struct query query;
    const struct action *action;
    struct block *payload;
    cJSON *asked, *answer;
    struct slice given;
    struct buffer attached;
    struct error err;
    bool is_privileged, sees_everyone;

    struct buffer removed_ids, evicted_ids;
    struct transfer *transfer; /* the session's, for as long as this runs */
};

/* Any step may be NULL. `work` is on the store's thread, and the store is settled after it. */
struct action {
    const char *name;
    void (*before)(struct inspection *inspection);
    bool (*work)(struct inspection *inspection, struct store *store);
    void (*after)(struct inspection *inspection);
    bool writes;
    void (*start)(struct inspection *inspection); /* in place of those; ends in inspection_end */
};

void inspection_end(struct inspection *inspection);

extern const struct action stats_action, activity_action, steps_action, users_action,
    check_remote_action, sweep_remote_action, list_action, programs_action, remove_action,
    pin_action, gc_action, tidy_action, entry_action, why_action, verify_action, salvage_action,
    export_action, download_action, upload_action, import_action;

/* What actions share. */

void describe_row(cJSON *object, const struct entry_row *row);
void describe_id(cJSON *object, const char *name, const struct digest *id); /* null for zero */

void describe_workers(const struct inspection *inspection);
void describe_remote(cJSON *object, const struct profile *profile);
void describe_counters(cJSON *object, const union counters *counters);
/* Adds `users`, which is empty unless root asks the service. */
void describe_users(struct inspection *inspection);

struct recent;
void describe_recent(cJSON *object, const struct recent *recent);

/* The list of ids and patterns that comes as the request's bytes. */
bool inspection_words(struct inspection *inspection, struct text_list *ret_words);

/* Fails if entries are out of sight, which would make a change or an export partial. */
bool inspection_sees_all(struct inspection *inspection, struct store *store);
bool inspection_may_write(struct inspection *inspection, struct store *store);
