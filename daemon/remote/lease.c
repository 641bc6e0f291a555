#include "daemon/remote/lease.h"

#include <stdlib.h>

#include "base/log.h"
#include "base/text.h"
#include "daemon/request/request.h"
#include "daemon/server.h"

/* Each pause is half as long again, so a wait is over by at most half, or a second. */
#define FIRST_POLL_MS 20
#define LONGEST_POLL_MS 1000
#define RENEWALS_A_TERM 3
#define LONGEST_WAIT_MS 900000 /* where compiles have no time limit */

/* It has one trip at a time, so its release cannot overtake a renewal. */
struct lease {
    struct remote_op op;
    struct remote_queue *tier;
    lease_listener *listener; /* NULL once it has been ended */
    void *owner;
    uv_timer_t timer;
    bool is_travelling;

    struct remote_address address;
    struct slot_search search;
    struct lease_holder self;
    enum { ASKING, HOLDING, WAITING, UNHELD } state;
    uint64_t term_ms, poll_ms, deadline_ms;
    struct lease_holder awaited;

    /* The trip's. */
    bool may_take, target_has_changed;
    struct lease_holder found;
};

static bool is_same(const struct lease_holder *a, const struct lease_holder *b) {
    return text_equals(a->text, b->text);
}

static bool visit(struct remote_op *op, struct remote *remote, struct error *err) {
    struct lease *lease = CONTAINER_OF(op, struct lease, op);
    return remote_lease(remote, lease_name(&lease->address).text,
                        lease->may_take ? &lease->self : NULL, lease->term_ms, &lease->found, err);
}

static bool release(struct remote_op *op, struct remote *remote, struct error *err) {
    struct lease *lease = CONTAINER_OF(op, struct lease, op);
    return remote_release(remote, lease_name(&lease->address).text, &lease->self, err);
}

/* Another node may have come and gone since the lookup. */
static bool ask(struct remote_op *op, struct remote *remote, struct error *err) {
    struct lease *lease = CONTAINER_OF(op, struct lease, op);
    struct block *object = NULL;
    if (!visit(op, remote, err)) return false;
    bool is_ours = is_same(&lease->found, &lease->self);
    if (*lease->found.text && !is_ours) return true;
    if (!remote_get(remote, slot_name(&lease->address, lease->search.target).text, &object, err)) {
        /* The failure pauses uploads, so other nodes would wait for this one in vain. */
        if (is_ours) release(op, remote, &(struct error){0});
        return false;
    }
    struct digest mark = slot_fingerprint(object);
    lease->target_has_changed = !digest_equals(&mark, &lease->search.target_fingerprint);
    block_unref(object);
    return true;
}

static void tell(struct lease *lease, enum lease_news news) {
    if (lease->listener) lease->listener(lease->owner, news);
}

static void on_asked(struct remote_op *op, const struct error *failure) {
    struct lease *lease = CONTAINER_OF(op, struct lease, op);
    bool is_ours = !failure && is_same(&lease->found, &lease->self);
    if (!failure && !is_ours && *lease->found.text) {
        lease->state = WAITING;
        lease->awaited = lease->found;
        tell(lease, LEASE_WAIT);
        return;
    }
    lease->state = is_ours ? HOLDING : UNHELD;
    tell(lease, !failure && lease->target_has_changed ? LEASE_LOOK_AGAIN : LEASE_COMPILE);
}

static void on_renewed(struct remote_op *op, const struct error *failure) {
    struct lease *lease = CONTAINER_OF(op, struct lease, op);
    if (!failure && !is_same(&lease->found, &lease->self)) lease->state = UNHELD;
}

static void stop_waiting(struct lease *lease, enum lease_news news) {
    lease->state = UNHELD;
    tell(lease, news);
}

static void on_polled(struct remote_op *op, const struct error *failure) {
    struct lease *lease = CONTAINER_OF(op, struct lease, op);
    if (failure || !is_same(&lease->found, &lease->awaited))
        stop_waiting(lease, LEASE_LOOK_AGAIN);
    else if (uv_now(lease->timer.loop) >= lease->deadline_ms)
        stop_waiting(lease, LEASE_GIVE_UP);
}

static void on_home(struct remote_op *op);

/* False if the tier does not take it now. */
static bool set_out(struct lease *lease, bool writes,
                    bool (*work)(struct remote_op *, struct remote *, struct error *),
                    void (*done)(struct remote_op *, const struct error *)) {
    enum remote_op_kind kind = writes ? REMOTE_LEASE : REMOTE_READ;
    if (!remote_queue_accepts(lease->tier, kind)) return false;
    lease->op = (struct remote_op){kind, work, done, .discard = on_home};
    lease->may_take = writes;
    lease->is_travelling = true;
    remote_queue_submit(lease->tier, &lease->op);
    return true;
}

static void on_closed(uv_handle_t *timer) {
    free(CONTAINER_OF(timer, struct lease, timer));
}

static void wind_up(struct lease *lease) {
    bool was_held = lease->state == HOLDING;
    lease->state = UNHELD;
    uv_timer_stop(&lease->timer);
    if (!was_held || !set_out(lease, true, release, NULL))
        uv_close((uv_handle_t *)&lease->timer, on_closed);
}

static void on_due(uv_timer_t *timer) {
    struct lease *lease = CONTAINER_OF(timer, struct lease, timer);
    if (lease->state == WAITING) {
        if (!set_out(lease, false, visit, on_polled)) stop_waiting(lease, LEASE_LOOK_AGAIN);
    } else if (!set_out(lease, true, visit, on_renewed)) {
        uv_timer_start(timer, on_due, lease->term_ms / RENEWALS_A_TERM, 0);
    }
}

static void on_home(struct remote_op *op) {
    struct lease *lease = CONTAINER_OF(op, struct lease, op);
    lease->is_travelling = false;
    if (!lease->listener) {
        wind_up(lease);
    } else if (lease->state == HOLDING) {
        uv_timer_start(&lease->timer, on_due, lease->term_ms / RENEWALS_A_TERM, 0);
    } else if (lease->state == WAITING) {
        uv_timer_start(&lease->timer, on_due, lease->poll_ms, 0);
        lease->poll_ms = min_u64(lease->poll_ms * 3 / 2, LONGEST_POLL_MS);
    }
}

struct lease *lease_begin(const struct request *request, const struct slot_search *search,
                          lease_listener *listener, void *owner) {
    struct server *server = request->tenant->server;
    const struct config *config = server->config;
    struct remote_queue *tier = request->profile->remote;
    if (!search->has_ended || request->remote.rounds >= MAX_ROUNDS ||
        !remote_queue_accepts(tier, REMOTE_READ) || !remote_config_has_leases(tier->site))
        return NULL;
    struct lease *lease = must(malloc(sizeof *lease));
    *lease =
        (struct lease){.tier = tier,
                       .listener = listener,
                       .owner = owner,
                       .address = request_address(request),
                       .search = *search,
                       .term_ms = request->profile->lease_ms,
                       .poll_ms = FIRST_POLL_MS,
                       .deadline_ms = uv_now(&server->loop) +
                                      (config->timeout_ms ? config->timeout_ms : LONGEST_WAIT_MS)};
    uint8_t chance[sizeof lease->self.text / 2];
    randombytes_buf(chance, sizeof chance);
    text_hex(lease->self.text, (struct slice){chance, sizeof chance});
    uv_timer_init(&server->loop, &lease->timer);
    /* A node that cannot publish makes nobody wait for it, but may still wait itself. */
    set_out(lease, remote_queue_accepts(tier, REMOTE_UPLOAD), ask, on_asked);
    return lease;
}

void lease_end(struct lease *lease) {
    if (!lease) return;
    lease->listener = NULL;
    if (!lease->is_travelling) wind_up(lease);
}
