#include "daemon/sched/claim.h"

#include <stdlib.h>

#include "base/log.h"

#define RENEWAL_MS 500
#define POLL_MS 10

/* A holder that has not renewed its claim for this long is frozen, as in a paused container. */
#define MAX_SILENCE_MS 5000

struct claim {
    struct tenant *tenant;
    struct digest key;
    lease_callback *callback; /* NULL after claim_end */
    void *owner;
    uv_timer_t timer;
    enum { CHECKING_STORE, HELD, REFUSED, WAITING } state;
    uint64_t renewals;

    struct store_task check;
    int64_t searched_us;
    bool store_has_changed;

    /* While another daemon has the claim. */
    uint64_t found_length, renewed_ms, deadline_ms;
};

static void on_closed(uv_handle_t *timer) {
    free(CONTAINER_OF(timer, struct claim, timer));
}

static void on_renewal_due(uv_timer_t *timer) {
    struct claim *claim = CONTAINER_OF(timer, struct claim, timer);
    peers_claim(&claim->tenant->store_queue.peers, &claim->key, ++claim->renewals);
}

static void on_poll_due(uv_timer_t *timer) {
    struct claim *claim = CONTAINER_OF(timer, struct claim, timer);
    if (claim->state == REFUSED) {
        claim->state = WAITING;
        claim->callback(claim->owner, LEASE_WAIT);
        return;
    }
    uint64_t now_ms = uv_now(timer->loop);
    uint64_t length = peers_read_claim(&claim->tenant->store_queue.peers, &claim->key);
    if (length != claim->found_length) claim->renewed_ms = now_ms;
    claim->found_length = length;
    if (!length)
        claim->callback(claim->owner, LEASE_SEARCH_AGAIN);
    else if (now_ms - claim->renewed_ms >= MAX_SILENCE_MS || now_ms >= claim->deadline_ms)
        claim->callback(claim->owner, LEASE_TIMED_OUT);
}

/* A peer may have compiled the key, and released its claim, since the lookup. */
static void check_store(struct store_task *task, struct store *store) {
    struct claim *claim = CONTAINER_OF(task, struct claim, check);
    claim->store_has_changed = store_has_entry_since(store, &claim->key, claim->searched_us);
}

static void on_store_checked(struct store_task *task) {
    struct claim *claim = CONTAINER_OF(task, struct claim, check);
    claim->state = HELD;
    if (claim->callback)
        claim->callback(claim->owner,
                        claim->store_has_changed ? LEASE_SEARCH_AGAIN : LEASE_COMPILE);
    else
        uv_close((uv_handle_t *)&claim->timer, on_closed);
}

struct claim *claim_begin(struct tenant *tenant, const struct digest *key, int64_t searched_us,
                          lease_callback *callback, void *owner) {
    struct peers *peers = &tenant->store_queue.peers;
    struct claim *claim = must(malloc(sizeof *claim));
    *claim = (struct claim){.tenant = tenant,
                            .key = *key,
                            .callback = callback,
                            .owner = owner,
                            .check = {.work = check_store, .done = on_store_checked},
                            .searched_us = searched_us,
                            .renewed_ms = uv_now(tenant->loop),
                            .deadline_ms = lease_wait_deadline_ms(tenant)};
    uv_timer_init(tenant->loop, &claim->timer);
    claim->found_length = peers_claim(peers, key, 0);
    if (claim->found_length) {
        claim->state = REFUSED;
        uv_timer_start(&claim->timer, on_poll_due, 0, POLL_MS);
        return claim;
    }
    uv_timer_start(&claim->timer, on_renewal_due, RENEWAL_MS, RENEWAL_MS);
    peers_are_present(peers); /* which brings were_seen up to date */
    claim->state = peers->were_seen ? CHECKING_STORE : HELD;
    if (claim->state == CHECKING_STORE) store_queue_submit(&tenant->store_queue, &claim->check);
    return claim;
}

bool claim_is_settled(const struct claim *claim) {
    return claim->state == HELD;
}

void claim_end(struct claim *claim) {
    if (!claim) return;
    claim->callback = NULL;
    uv_timer_stop(&claim->timer);
    if (claim->state == CHECKING_STORE || claim->state == HELD)
        peers_release_claim(&claim->tenant->store_queue.peers, &claim->key);
    if (claim->state != CHECKING_STORE) uv_close((uv_handle_t *)&claim->timer, on_closed);
}
