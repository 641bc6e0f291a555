/* Uploading stored entries to the remote cache, and waiting for uploads. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "cache/db/entry_table.h"
#include "daemon/inspect/inspect.h"

struct upload_wait {
    struct outbox_wait wait;
    struct inspection *inspection;
};

static void on_wait_over(struct outbox_wait *wait) {
    struct upload_wait *own = CONTAINER_OF(wait, struct upload_wait, wait);
    struct inspection *inspection = own->inspection;
    const struct remote_queue *queue = inspection->query.profile->remote;
    const struct error *cause =
        queue->reading.cause.code ? &queue->reading.cause : &queue->writing.cause;
    json_add_count(inspection->answer, "sent", wait->sent);
    json_add_count(inspection->answer, "present", wait->needless);
    json_add_count(inspection->answer, "unsent", wait->left);
    json_add_text(inspection->answer, "cause", wait->left && cause->code ? cause->text : NULL);
    free(own);
    inspection->finish(inspection);
}

static struct outbox_wait *wait_new(struct inspection *inspection, int64_t deadline_ms) {
    struct upload_wait *own = must(malloc(sizeof *own));
    *own = (struct upload_wait){{.done = on_wait_over, .deadline_ms = deadline_ms}, inspection};
    return &own->wait;
}

static void start_flush(struct inspection *inspection) {
    struct query *query = &inspection->query;
    int64_t deadline_ms = clock_monotonic_ms() + (int64_t)json_count(inspection->asked, "wait_ms");
    if (profile_uploads(query->profile))
        outbox_flush(query->tenant, query->profile, wait_new(inspection, deadline_ms));
    else
        inspection->finish(inspection);
}

static bool choose_row(struct walk *walk, const struct entry_row *row, cJSON *description) {
    struct inspection *inspection = walk->inspection;
    const struct query *query = &inspection->query;
    struct provenance provenance = signer_of_entry(row->db, row->number);
    if (!profile_may_upload(query->profile, &provenance))
        json_add_text(description, "skipped", "untrusted");
    else if (reason_named(row->reason) == REASON_TEMPORARY_PATH)
        json_add_text(description, "skipped", "temporary");
    else
        buffer_append(&inspection->chosen_ids, &row->id, sizeof row->id);
    return true;
}

static bool choose_page(struct inspection *inspection, struct store *store) {
    struct walk walk;
    if (!inspection_sees_all(inspection, store) || !walk_begin(&walk, inspection, store, true))
        return false;
    walk_page(&walk, choose_row);
    return true;
}

static void push_page(struct inspection *inspection) {
    struct query *query = &inspection->query;
    if (inspection_may_change_remote(inspection))
        outbox_push(query->tenant, query->profile, buffer_slice(&inspection->chosen_ids),
                    wait_new(inspection, NO_DEADLINE));
    else
        inspection->finish(inspection);
}

const struct action flush_action = {"flush", .start = start_flush};
const struct action push_action = {"push", .work = choose_page, .then = push_page};
