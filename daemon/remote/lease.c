#include "daemon/remote/lease.h"

#include <stdlib.h>

#include "base/log.h"
#include "base/text.h"

/* Each pause is 1.5 times the last, so polling lengthens a wait by at most half, or a second. */
#define FIRST_POLL_MS 20
#define MAX_POLL_MS 1000
#define RENEWALS_PER_TERM 3
#define MAX_WAIT_MS 900000 /* where compiles have no time limit */

/* A lease runs one operation at a time, so its release cannot overtake a renewal. */
struct lease {
    struct remote_op op;
    struct remote_queue *queue;
    lease_callback *callback;   /* NULL after lease_end */
    void (*ended)(void *owner); /* may be NULL */
    void *owner;
    uv_timer_t timer;
    remote_op_done *op_done; /* may be NULL */
    bool op_is_pending, op_has_failed;

    struct remote_address address;
    struct slot_search slots;
    struct lease_holder self, awaited;
    enum { ACQUIRING, HELD, WAITING, NOT_HELD } state;
    uint64_t term_ms, poll_ms, deadline_ms;

    /* The operation's input and results. */
    bool may_take, slot_has_changed;
    struct lease_holder found;
};

static bool found_holder_is(const struct lease *lease, const struct lease_holder *holder) {
    return text_equals(lease->found.text, holder->text);
}

/* Takes, renews or only reads the lease, and notes who has it. */
static bool touch(struct remote_op *op, struct remote *remote, struct error *err) {
    struct lease *lease = CONTAINER_OF(op, struct lease, op);
    return remote_lease(remote, lease_name(&lease->address).text,
                        lease->may_take ? &lease->self : NULL, lease->term_ms, &lease->found, err);
}

static bool release(struct remote_op *op, struct remote *remote, struct error *err) {
    struct lease *lease = CONTAINER_OF(op, struct lease, op);
    return remote_release(remote, lease_name(&lease->address).text, &lease->self, err);
}

/* The slot is read again, since another node may have compiled and uploaded since the lookup. */
static bool acquire(struct remote_op *op, struct remote *remote, struct error *err) {
    struct lease *lease = CONTAINER_OF(op, struct lease, op);
    struct block *object = NULL;
    if (!touch(op, remote, err)) return false;
    bool is_ours = found_holder_is(lease, &lease->self);
    if (*lease->found.text && !is_ours) return true;
    if (!remote_get(remote, slot_name(&lease->address, lease->slots.target).text, &object, err)) {
        /* The job goes on as if it had no lease, so it would neither renew nor release it. */
        if (is_ours) release(op, remote, &(struct error){0});
        return false;
    }
    struct digest now = slot_fingerprint(object);
    lease->slot_has_changed = !digest_equals(&now, &lease->slots.target_fingerprint);
    block_unref(object);
    return true;
}

static void notify(struct lease *lease, enum lease_event event) {
    if (lease->callback) lease->callback(lease->owner, event);
}

static void on_acquired(struct remote_op *op, const struct error *failure) {
    struct lease *lease = CONTAINER_OF(op, struct lease, op);
    bool is_ours = !failure && found_holder_is(lease, &lease->self);
    if (!failure && !is_ours && *lease->found.text) {
        lease->state = WAITING;
        lease->awaited = lease->found;
        notify(lease, LEASE_WAIT);
        return;
    }
    lease->state = is_ours ? HELD : NOT_HELD;
    notify(lease, !failure && lease->slot_has_changed ? LEASE_SEARCH_AGAIN : LEASE_COMPILE);
}

static void on_renewed(struct remote_op *op, const struct error *failure) {
    struct lease *lease = CONTAINER_OF(op, struct lease, op);
    if (!failure && !found_holder_is(lease, &lease->self)) lease->state = NOT_HELD;
}

static void stop_waiting(struct lease *lease, enum lease_event event) {
    lease->state = NOT_HELD;
    notify(lease, event);
}

static void on_polled(struct remote_op *op, const struct error *failure) {
    struct lease *lease = CONTAINER_OF(op, struct lease, op);
    if (failure || !found_holder_is(lease, &lease->awaited))
        stop_waiting(lease, LEASE_SEARCH_AGAIN);
    else if (uv_now(lease->timer.loop) >= lease->deadline_ms)
        stop_waiting(lease, LEASE_TIMED_OUT);
}

static void report_end(struct lease *lease) {
    void (*ended)(void *owner) = lease->ended;
    lease->ended = NULL;
    if (ended) ended(lease->owner);
}

/* The thread of an operation that has timed out may never return, so nobody is to wait for that. */
static void on_op_done(struct remote_op *op, const struct error *failure) {
    struct lease *lease = CONTAINER_OF(op, struct lease, op);
    lease->op_has_failed = failure;
    if (lease->op_done) lease->op_done(op, failure);
    if (failure) report_end(lease);
}

static void schedule_next_op(struct remote_op *op);

/* False if the queue does not accept that kind of operation now. */
static bool submit(struct lease *lease, enum remote_op_kind kind, remote_op_work *work,
                   remote_op_done *done) {
    if (!remote_queue_accepts(lease->queue, kind)) return false;
    lease->op = (struct remote_op){
        .kind = kind, .work = work, .done = on_op_done, .release = schedule_next_op};
    lease->op_done = done;
    lease->op_has_failed = false;
    lease->may_take = kind == REMOTE_LEASE;
    lease->op_is_pending = true;
    remote_queue_submit(lease->queue, &lease->op);
    return true;
}

static void on_closed(uv_handle_t *timer) {
    struct lease *lease = CONTAINER_OF(timer, struct lease, timer);
    report_end(lease);
    free(lease);
}

static void close_lease(struct lease *lease) {
    bool was_held = lease->state == HELD;
    lease->state = NOT_HELD;
    uv_timer_stop(&lease->timer);
    if (was_held && submit(lease, REMOTE_LEASE, release, NULL)) return;
    uv_close((uv_handle_t *)&lease->timer, on_closed);
}

static void on_timer(uv_timer_t *timer) {
    struct lease *lease = CONTAINER_OF(timer, struct lease, timer);
    if (lease->state == WAITING) {
        if (!submit(lease, REMOTE_READ, touch, on_polled)) stop_waiting(lease, LEASE_SEARCH_AGAIN);
    } else if (!submit(lease, REMOTE_LEASE, touch, on_renewed)) {
        uv_timer_start(timer, on_timer, lease->term_ms / RENEWALS_PER_TERM, 0);
    }
}

static void schedule_next_op(struct remote_op *op) {
    struct lease *lease = CONTAINER_OF(op, struct lease, op);
    lease->op_is_pending = false;
    if (!lease->callback) {
        close_lease(lease);
    } else if (lease->state == HELD) {
        uv_timer_start(&lease->timer, on_timer, lease->term_ms / RENEWALS_PER_TERM, 0);
    } else if (lease->state == WAITING) {
        uv_timer_start(&lease->timer, on_timer, lease->poll_ms, 0);
        lease->poll_ms = min_u64(lease->poll_ms * 3 / 2, MAX_POLL_MS);
    }
}

struct lease_holder lease_holder_new(void) {
    struct lease_holder holder;
    uint8_t token[sizeof holder.text / 2];
    randombytes_buf(token, sizeof token);
    text_hex(holder.text, (struct slice){token, sizeof token});
    return holder;
}

uint64_t lease_wait_deadline_ms(const struct tenant *tenant) {
    uint64_t timeout_ms = tenant->config->timeout_ms;
    return uv_now(tenant->loop) + (timeout_ms ? timeout_ms : MAX_WAIT_MS);
}

struct lease *lease_begin(const struct tenant *tenant, const struct profile *profile,
                          const struct digest *key, const struct remote_search *search,
                          lease_callback *callback, void *owner) {
    struct remote_queue *queue = profile->remote;
    if (!search->slots.has_ended || search->waits.count >= MAX_WAITS ||
        !remote_queue_accepts(queue, REMOTE_READ) || !remote_config_has_leases(queue->config))
        return NULL;
    struct lease *lease = must(malloc(sizeof *lease));
    *lease = (struct lease){.queue = queue,
                            .callback = callback,
                            .owner = owner,
                            .address = tenant_address(tenant, key),
                            .slots = search->slots,
                            .self = lease_holder_new(),
                            .term_ms = profile->lease_ms,
                            .poll_ms = FIRST_POLL_MS,
                            .deadline_ms = lease_wait_deadline_ms(tenant)};
    uv_timer_init(tenant->loop, &lease->timer);
    /* A node that cannot upload must make nobody wait for it, but may still wait itself. */
    submit(lease, remote_queue_grants_leases(queue) ? REMOTE_LEASE : REMOTE_READ, acquire,
           on_acquired);
    return lease;
}

void lease_end(struct lease *lease) {
    if (!lease) return;
    lease->callback = NULL;
    if (!lease->op_is_pending) close_lease(lease);
}

void lease_end_then(struct lease *lease, void (*ended)(void *owner), void *owner) {
    if (!lease) {
        ended(owner);
        return;
    }
    lease->ended = ended;
    lease->owner = owner;
    lease_end(lease);
    if (lease->op_has_failed) report_end(lease);
}
