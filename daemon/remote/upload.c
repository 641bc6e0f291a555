#include "daemon/remote/upload.h"

#include <stdlib.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "daemon/server.h"

/* Results wait in memory for a slow tier. */
#define MAX_BYTES_WAITING (512 * MIB)

#define UPLOADS_A_SWEEP 256
#define SWEEPS_A_CAP 16

struct upload {
    struct remote_op op;
    struct request *request;
    struct block *payload;
    struct remote_entry remote_entry;
    struct slot_search search;
    struct lease *lease;
    struct upload *successor; /* starts when this one is done; may be NULL */
    struct upload *prev, *next;
};

struct tidying {
    struct remote_op op;
    struct remote_gc sweep;
};

static bool sweep(struct remote_op *op, struct remote *remote, struct error *err) {
    return remote_gc_run(remote, &CONTAINER_OF(op, struct tidying, op)->sweep, err);
}

static void free_tidying(struct remote_op *op) {
    free(CONTAINER_OF(op, struct tidying, op));
}

/* A directory has no server to expire its files. Whoever writes to it sweeps it now and then, by
 * chance, so that no node need be chosen for that. */
static void perhaps_sweep(const struct profile *profile, size_t size) {
    const struct remote_gc *bounds = &profile->dir_bounds;
    uint64_t odds = min_u64(UPLOADS_A_SWEEP, bounds->max_bytes / SWEEPS_A_CAP / size + 1);
    if (!bounds->max_bytes || randombytes_uniform((uint32_t)odds)) return;
    struct tidying *tidying = must(malloc(sizeof *tidying));
    *tidying = (struct tidying){{REMOTE_SWEEP, sweep, .discard = free_tidying}, *bounds};
    remote_queue_submit(profile->remote, &tidying->op);
}

static bool put(struct remote_op *op, struct remote *remote, struct error *err) {
    struct upload *upload = CONTAINER_OF(op, struct upload, op);
    const struct remote_address *address = &upload->remote_entry.address;
    const struct keyring *keyring = &upload->request->profile->keyring;
    /* The tier may have been down for the lookup. */
    while (!upload->search.has_ended) {
        struct slot slot;
        if (!slot_fetch(&slot, remote, address, upload->search.next, keyring, err)) return false;
        slot_search_advance(&upload->search, &slot);
        block_unref(slot.body);
    }
    struct buffer object = BUFFER_UP_TO(LIMIT_RESULT);
    remote_entry_pack(&upload->remote_entry, keyring, &object);
    bool ok = object.error ? fail(err, ERROR_LIMIT, "an entry is too large to upload")
                           : remote_put(remote, slot_name(address, upload->search.target).text,
                                        buffer_slice(&object), err);
    buffer_free(&object);
    return ok;
}

static void discard(struct remote_op *op) {
    struct upload *upload = CONTAINER_OF(op, struct upload, op);
    upload->request->profile->remote->upload_bytes -= upload->payload->size;
    block_unref(upload->payload);
    request_unref(upload->request);
    free(upload);
}

static void conclude(struct upload *upload, bool was_sent) {
    struct tenant *tenant = upload->request->tenant;
    const struct profile *profile = upload->request->profile;
    tenant->stats.counters.remote_uploads += was_sent;
    tenant->stats.counters.remote_unsent += !was_sent;
    profile->remote->uploads--;
    DL_DELETE(tenant->uploads, upload);
    lease_end(upload->lease);
    if (was_sent) perhaps_sweep(profile, upload->payload->size);
}

static void on_put(struct remote_op *op, const struct error *failure) {
    struct upload *upload = CONTAINER_OF(op, struct upload, op);
    conclude(upload, !failure);
    struct upload *next = upload->successor;
    while (next && !remote_queue_accepts(next->request->profile->remote, REMOTE_UPLOAD)) {
        struct upload *refused = next;
        next = refused->successor;
        conclude(refused, false);
        discard(&refused->op);
    }
    if (next) remote_queue_submit(next->request->profile->remote, &next->op);
}

/* Two profiles may name one tier. If both uploaded an entry at once they would choose the same
 * slot, and a copy without a seal or source could replace one with them. */
static struct upload *find_predecessor(const struct request *request) {
    for (struct upload *each = request->tenant->uploads; each; each = each->next) {
        const struct request *other = each->request;
        if (!each->successor && other->profile != request->profile &&
            digest_equals(&other->key, &request->key) &&
            text_equals(other->profile->remote->url, request->profile->remote->url))
            return each;
    }
    return NULL;
}

static void submit(struct request *request, struct block *payload, const struct work_done *work,
                   const struct slot_search *search, struct lease *lease) {
    struct remote_queue *tier = request->profile->remote;
    if (!remote_queue_accepts(tier, REMOTE_UPLOAD) || tier->upload_bytes >= MAX_BYTES_WAITING) {
        request->tenant->stats.counters.remote_unsent += tier->site && !tier->options.is_read_only;
        lease_end(lease);
        return;
    }
    struct upload *upload = must(malloc(sizeof *upload));
    *upload = (struct upload){{REMOTE_UPLOAD, put, on_put, .discard = discard},
                              request_ref(request),
                              block_ref(payload),
                              {request_address(request), work->pch_flags, work->compile_ms,
                               clock_wall_us(), work->deps, .outputs = work->outputs},
                              *search,
                              .lease = lease};
    if (request->profile->uploads_source) {
        upload->remote_entry.request = block_slice(request->payload);
        upload->remote_entry.files = work->files;
    }
    tier->uploads++;
    tier->upload_bytes += upload->payload->size;
    struct upload *predecessor = find_predecessor(request);
    DL_APPEND(request->tenant->uploads, upload);
    if (predecessor) {
        upload->search = (struct slot_search){0};
        predecessor->successor = upload;
    } else {
        remote_queue_submit(tier, &upload->op);
    }
}

void upload(struct request *request, const struct publication *publication,
            const struct slot_search *search, struct lease *lease) {
    submit(request, publication->payload, &publication->work, search, lease);
}

struct pending_upload {
    size_t refcount;
    struct digest entry_id;
    struct block *payload; /* NULL once it has been submitted */
    struct work_done work;
};

void upload_defer(struct request *request, const struct request *others,
                  const struct publication *publication) {
    pending_upload_unref(request->pending_upload);
    request->pending_upload = NULL;
    if (!request->profile->remote->site) return;
    for (const struct request *other = others; other != request; other = other->next) {
        if (other->profile != request->profile) continue;
        request->pending_upload = other->pending_upload;
        request->pending_upload->refcount++;
        return;
    }
    request->pending_upload = must(malloc(sizeof *request->pending_upload));
    *request->pending_upload = (struct pending_upload){
        1, publication->entry->id, block_ref(publication->payload), publication->work};
}

/* The slots are searched afresh, since the leader's tier may be the same one. */
void upload_if_pending(struct request *request, const struct entry *entry) {
    struct pending_upload *pending = request->pending_upload;
    if (!pending || !pending->payload || !digest_equals(&pending->entry_id, &entry->id)) return;
    submit(request, pending->payload, &pending->work, &(struct slot_search){0}, NULL);
    block_unref(pending->payload);
    pending->payload = NULL;
}

void pending_upload_unref(struct pending_upload *pending) {
    if (!pending || --pending->refcount) return;
    block_unref(pending->payload);
    free(pending);
}
