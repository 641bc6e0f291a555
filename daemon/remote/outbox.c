#include "daemon/remote/outbox.h"

#include <stdlib.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/hash_table.h"
#include "base/log.h"
#include "cache/store/unsent.h"

#define MAX_RETRIES_AT_ONCE 4

/* Nobody waits for an entry that has failed this often, as one that is too large for the server. */
#define MAX_AWAITED_FAILURES 6

/* An outbox that is this old and empty is freed. The next request then looks at the disk again, and
 * finds what a peer has left that has died meanwhile. */
#define KEEP_EMPTY_MS 60000

struct outbox_item {
    struct outbox *outbox;
    struct digest id;
    uint64_t number; /* rises as items are added; 0 for what an earlier daemon has left */
    unsigned failures;
    enum { ITEM_WAITING, ITEM_ON_FIRST_TRY, ITEM_ON_RETRY } state;
    UT_hash_handle hh;
};

struct outbox {
    struct tenant *tenant;
    uint64_t destination;
    struct profile *profile;   /* for the retries; NULL while there is nothing to do */
    struct outbox_item *items; /* by id, and in the order in which to try them */
    uint64_t last_number;
    size_t retry_count;
    bool is_listing;
    struct outbox_wait *waits;
    uint64_t listed_ms;
    struct outbox *prev, *next;
};

static void advance(struct outbox *outbox);

/* The ids on disk. The store's queue keeps the changes in order, and off the loop. */

struct disk_task {
    struct store_task task;
    struct outbox *outbox; /* only for a listing, during which it is not freed */
    const char *dir;
    uint64_t destination;
    struct digest id;
    struct buffer listed_ids;
};

static void add_to_disk(struct store_task *task, struct store *store) {
    (void)store;
    const struct disk_task *disk = CONTAINER_OF(task, struct disk_task, task);
    unsent_add(disk->dir, disk->destination, &disk->id);
}

static void remove_from_disk(struct store_task *task, struct store *store) {
    (void)store;
    const struct disk_task *disk = CONTAINER_OF(task, struct disk_task, task);
    unsent_remove(disk->dir, disk->destination, &disk->id);
}

static void list_from_disk(struct store_task *task, struct store *store) {
    (void)store;
    struct disk_task *disk = CONTAINER_OF(task, struct disk_task, task);
    unsent_list(disk->dir, disk->destination, &disk->listed_ids);
}

static void free_disk_task(struct store_task *task) {
    struct disk_task *disk = CONTAINER_OF(task, struct disk_task, task);
    buffer_free(&disk->listed_ids);
    free(disk);
}

static void submit_disk_task(struct outbox *outbox,
                             void (*work)(struct store_task *, struct store *),
                             void (*done)(struct store_task *), struct digest id) {
    struct tenant *tenant = outbox->tenant;
    struct disk_task *disk = must(malloc(sizeof *disk));
    *disk = (struct disk_task){.task = {.work = work, .done = done},
                               .outbox = outbox,
                               .dir = tenant_side_dir(tenant),
                               .destination = outbox->destination,
                               .id = id,
                               .listed_ids = BUFFER_UP_TO(GIB)};
    store_queue_submit(&tenant->store_queue, &disk->task);
}

/* Items and waits. */

static struct outbox_item *find_or_add_item(struct outbox *outbox, struct digest id) {
    struct outbox_item *item;
    HASH_FIND(hh, outbox->items, &id, sizeof id, item);
    if (item) return item;
    item = must(malloc(sizeof *item));
    *item = (struct outbox_item){.outbox = outbox, .id = id};
    HASH_ADD(hh, outbox->items, id, sizeof id, item);
    return item;
}

static bool is_awaited_by(const struct outbox_item *item, const struct outbox_wait *wait) {
    return item->number >= wait->first_number && item->number <= wait->last_number;
}

static bool may_arrive_soon(const struct outbox_item *item) {
    const struct outbox *outbox = item->outbox;
    if (item->failures >= MAX_AWAITED_FAILURES) return false;
    if (item->state != ITEM_WAITING)
        return outbox->profile->remote->writing.cause.code != ERROR_TIMEOUT;
    return !outbox->tenant->has_stopped_retries &&
           remote_queue_pause_is_short(outbox->profile->remote);
}

static bool is_over(const struct outbox *outbox, const struct outbox_wait *wait) {
    if (clock_poll_timeout(wait->deadline_ms) == 0) return true;
    for (const struct outbox_item *item = outbox->items; item; item = item->hh.next)
        if (is_awaited_by(item, wait) && may_arrive_soon(item)) return false;
    return !outbox->is_listing;
}

static void end_waits_that_are_over(struct outbox *outbox) {
    struct outbox_wait *wait, *next;
    DL_FOREACH_SAFE (outbox->waits, wait, next) {
        if (!is_over(outbox, wait)) continue;
        for (const struct outbox_item *item = outbox->items; item; item = item->hh.next)
            if (is_awaited_by(item, wait)) wait->left++;
        DL_DELETE(outbox->waits, wait);
        wait->done(wait);
    }
}

static void remove_item(struct outbox_item *item, enum upload_result result) {
    struct outbox *outbox = item->outbox;
    for (struct outbox_wait *wait = outbox->waits; wait; wait = wait->next) {
        if (!is_awaited_by(item, wait)) continue;
        if (result == UPLOAD_SENT) wait->sent++;
        if (result == UPLOAD_NEEDLESS) wait->needless++;
    }
    submit_disk_task(outbox, remove_from_disk, free_disk_task, item->id);
    HASH_DEL(outbox->items, item);
    free(item);
}

static void end_try(struct outbox_item *item, enum upload_result result) {
    struct outbox *outbox = item->outbox;
    bool has_arrived = result == UPLOAD_SENT || result == UPLOAD_NEEDLESS;
    if (item->state == ITEM_ON_RETRY) outbox->retry_count--;
    if (item->state == ITEM_ON_FIRST_TRY && !has_arrived)
        outbox->tenant->stats.counters.remote_unsent++;
    if (result != UPLOAD_FAILED) {
        remove_item(item, result);
        return;
    }
    item->state = ITEM_WAITING;
    item->failures++;
    HASH_DEL(outbox->items, item);
    HASH_ADD(hh, outbox->items, id, sizeof item->id, item);
}

/* After a failure the next try is left to outboxes_maintain. A busy store brings no pause, so
 * trying at once would spin. */
static void on_upload_done(void *owner, enum upload_result result) {
    struct outbox_item *item = owner;
    struct outbox *outbox = item->outbox;
    end_try(item, result);
    if (result == UPLOAD_FAILED)
        end_waits_that_are_over(outbox);
    else
        advance(outbox);
}

/* Retries. */

struct retry {
    struct store_task task;
    struct outbox_item *item;
    struct profile *profile;
    struct digest id;
    struct stored_upload stored;
    bool store_is_busy;
};

static void load_entry(struct store_task *task, struct store *store) {
    struct retry *retry = CONTAINER_OF(task, struct retry, task);
    retry->store_is_busy =
        !store_load_upload(store, &retry->id, retry->profile->uploads_source, &retry->stored);
}

static void on_entry_loaded(struct store_task *task) {
    struct retry *retry = CONTAINER_OF(task, struct retry, task);
    const struct stored_upload *stored = &retry->stored;
    if (stored->entry && profile_may_upload(retry->profile, &stored->entry->provenance)) {
        struct upload_source source = {stored->request, stored->files, block_slice(stored->files)};
        struct upload *upload =
            upload_new(retry->item->outbox->tenant, retry->profile, stored->entry, &source);
        upload->done = on_upload_done;
        upload->owner = retry->item;
        upload->is_retry = true;
        upload_start(upload);
        upload_unref(upload);
    } else {
        on_upload_done(retry->item, retry->store_is_busy ? UPLOAD_FAILED : UPLOAD_IMPOSSIBLE);
    }
    stored_upload_free(&retry->stored);
    profile_unref(retry->profile);
    free(retry);
}

static void start_retry(struct outbox_item *item) {
    struct outbox *outbox = item->outbox;
    struct retry *retry = must(malloc(sizeof *retry));
    *retry = (struct retry){
        .task = {.work = load_entry, .done = on_entry_loaded, .access = &outbox->profile->access},
        .item = item,
        .profile = profile_ref(outbox->profile),
        .id = item->id};
    item->state = ITEM_ON_RETRY;
    outbox->retry_count++;
    store_queue_submit(&outbox->tenant->store_queue, &retry->task);
}

static void start_retries(struct outbox *outbox) {
    const struct remote_queue *queue = outbox->profile->remote;
    if (outbox->tenant->has_stopped_retries || !remote_queue_takes_retries(queue)) return;
    size_t limit = queue->writing.cause.code ? 1 : MAX_RETRIES_AT_ONCE;
    for (struct outbox_item *item = outbox->items; item; item = item->hh.next) {
        if (outbox->retry_count >= limit) break;
        if (item->state == ITEM_WAITING) start_retry(item);
    }
}

static void advance(struct outbox *outbox) {
    if (outbox->items) start_retries(outbox);
    end_waits_that_are_over(outbox);
}

/* Outboxes. */

static void on_listed(struct store_task *task) {
    struct disk_task *disk = CONTAINER_OF(task, struct disk_task, task);
    struct outbox *outbox = disk->outbox;
    for (struct reader in = reader_of(buffer_slice(&disk->listed_ids)); in.left;)
        find_or_add_item(outbox, digest_from(reader_take(&in, DIGEST_SIZE)));
    free_disk_task(task);
    outbox->is_listing = false;
    advance(outbox);
}

static struct outbox *find_outbox(const struct tenant *tenant, const struct profile *profile) {
    struct outbox *outbox = tenant->outboxes;
    while (outbox && outbox->destination != profile->destination) outbox = outbox->next;
    return outbox;
}

static struct outbox *open_outbox(struct tenant *tenant, struct profile *profile) {
    struct outbox *outbox = find_outbox(tenant, profile);
    if (!outbox) {
        outbox = must(malloc(sizeof *outbox));
        *outbox = (struct outbox){.tenant = tenant,
                                  .destination = profile->destination,
                                  .is_listing = true,
                                  .listed_ms = uv_now(tenant->loop)};
        DL_APPEND(tenant->outboxes, outbox);
        submit_disk_task(outbox, list_from_disk, on_listed, (struct digest){0});
    }
    if (!outbox->profile || remote_queue_is_failing(outbox->profile->remote)) {
        profile_ref(profile);
        profile_unref(outbox->profile);
        outbox->profile = profile;
    }
    return outbox;
}

void outbox_resume(struct tenant *tenant, struct profile *profile) {
    if (profile_uploads(profile)) open_outbox(tenant, profile);
}

void outbox_send(struct upload *upload) {
    struct outbox *outbox =
        profile_uploads(upload->profile) ? open_outbox(upload->tenant, upload->profile) : NULL;
    struct outbox_item *item = outbox ? find_or_add_item(outbox, upload->entry_id) : NULL;
    if (!item || item->state != ITEM_WAITING) {
        lease_end(upload->lease);
        return;
    }
    item->number = ++outbox->last_number;
    item->failures = 0;
    item->state = ITEM_ON_FIRST_TRY;
    submit_disk_task(outbox, add_to_disk, free_disk_task, item->id);
    upload->done = on_upload_done;
    upload->owner = item;
    upload_start(upload);
}

size_t outbox_count(const struct tenant *tenant, const struct profile *profile) {
    const struct outbox *outbox = profile_uploads(profile) ? find_outbox(tenant, profile) : NULL;
    return outbox ? HASH_COUNT(outbox->items) : 0;
}

static void begin_wait(struct outbox *outbox, struct outbox_wait *wait, uint64_t first_number) {
    wait->first_number = first_number;
    wait->last_number = outbox->last_number;
    DL_APPEND(outbox->waits, wait);
    advance(outbox);
}

void outbox_flush(struct tenant *tenant, struct profile *profile, struct outbox_wait *wait) {
    begin_wait(open_outbox(tenant, profile), wait, 0);
}

void outbox_push(struct tenant *tenant, struct profile *profile, struct slice ids,
                 struct outbox_wait *wait) {
    struct outbox *outbox = open_outbox(tenant, profile);
    uint64_t first_number = outbox->last_number + 1;
    for (struct reader in = reader_of(ids); in.left;) {
        struct outbox_item *item =
            find_or_add_item(outbox, digest_from(reader_take(&in, DIGEST_SIZE)));
        item->number = ++outbox->last_number;
        item->failures = 0;
    }
    remote_queue_end_pauses(outbox->profile->remote);
    begin_wait(outbox, wait, first_number);
}

static void free_outbox(struct outbox *outbox) {
    HASH_FREE_ALL(outbox->items, free);
    profile_unref(outbox->profile);
    DL_DELETE(outbox->tenant->outboxes, outbox);
    free(outbox);
}

void outboxes_maintain(struct tenant *tenant) {
    struct outbox *outbox, *next;
    DL_FOREACH_SAFE (tenant->outboxes, outbox, next) {
        advance(outbox);
        if (outbox->items || outbox->is_listing) continue;
        profile_unref(outbox->profile);
        outbox->profile = NULL;
        if (uv_now(tenant->loop) - outbox->listed_ms >= KEEP_EMPTY_MS) free_outbox(outbox);
    }
}

bool outboxes_are_busy(const struct tenant *tenant) {
    for (const struct outbox *outbox = tenant->outboxes; outbox; outbox = outbox->next)
        for (const struct outbox_item *item = outbox->items; item; item = item->hh.next)
            if (item->state != ITEM_WAITING || may_arrive_soon(item)) return true;
    return false;
}

void outboxes_stop_retries(struct tenant *tenant) {
    tenant->has_stopped_retries = true;
}

void outboxes_free(struct tenant *tenant) {
    struct outbox *outbox, *next;
    DL_FOREACH_SAFE (tenant->outboxes, outbox, next) free_outbox(outbox);
}
