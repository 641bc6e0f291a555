#include "daemon/remote/upload.h"

#include <stdlib.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "proto/limits.h"

/* Results wait in memory while the remote cache is slow. */
#define MAX_BYTES_WAITING (512 * MIB)

/* A directory is collected after about this many uploads, or this fraction of its size limit. */
#define UPLOADS_PER_GC 256
#define GCS_PER_SIZE_LIMIT 16

/* A directory has no server to expire its files. Each writer collects it at random times, so that
 * no node has to be chosen for the work. */
static void maybe_start_gc(const struct profile *profile, size_t uploaded_bytes) {
    const struct remote_gc *limits = &profile->dir_limits;
    if (!limits->max_bytes) return;
    uint64_t odds =
        min_u64(UPLOADS_PER_GC, limits->max_bytes / GCS_PER_SIZE_LIMIT / uploaded_bytes + 1);
    if (randombytes_uniform((uint32_t)odds)) return;
    struct remote_op *op = must(malloc(sizeof *op));
    *op = (struct remote_op){.kind = REMOTE_GC, .work = remote_op_collect, .gc = *limits};
    remote_queue_submit(profile->remote, op);
}

/* Whether the slot has this entry, with the source and the signature that this upload would add. */
static bool makes_upload_needless(const struct slot *slot, const struct upload *upload) {
    const struct remote_entry *ours = &upload->remote_entry, *theirs = &slot->remote_entry;
    const struct keyring *keyring = &upload->profile->keyring;
    if (slot->kind != SLOT_VALID || !slice_equals(ours->deps, theirs->deps)) return false;
    if (!ours->pch_flags != !theirs->pch_flags) return false;
    if (ours->request.size && !theirs->request.size) return false;
    if (!keyring->can_sign) return true;
    struct provenance own = keyring_own_provenance(keyring);
    return provenance_equals(&own, &slot->provenance);
}

static bool write_slot(struct remote_op *op, struct remote *remote, struct error *err) {
    struct upload *upload = CONTAINER_OF(op, struct upload, op);
    const struct remote_address *address = &upload->remote_entry.address;
    const struct keyring *keyring = &upload->profile->keyring;
    while (!upload->slots.has_ended) {
        struct slot slot;
        if (!slot_fetch(&slot, remote, address, upload->slots.next, keyring, err)) return false;
        slot_search_advance(&upload->slots, &slot);
        upload->was_present = makes_upload_needless(&slot, upload);
        block_unref(slot.body);
        if (upload->was_present) return true;
    }
    struct buffer object = BUFFER_UP_TO(LIMIT_RESULT);
    remote_entry_pack(&upload->remote_entry, keyring, &object);
    bool ok = object.error ? fail(err, ERROR_LIMIT, "an entry is too large to upload")
                           : remote_put(remote, slot_name(address, upload->slots.target).text,
                                        buffer_slice(&object), err);
    buffer_free(&object);
    return ok;
}

static size_t bytes_held(const struct upload *upload) {
    const struct remote_entry *entry = &upload->remote_entry;
    return entry->deps.size + entry->outputs.size + entry->request.size + entry->files.size;
}

static void release(struct remote_op *op) {
    struct upload *upload = CONTAINER_OF(op, struct upload, op);
    upload->profile->remote->upload_bytes -= bytes_held(upload);
    upload_unref(upload);
}

static void on_lease_ended(void *owner) {
    struct upload *upload = owner;
    upload->done(upload->owner, upload->result);
    upload_unref(upload);
}

static void report(struct upload *upload, enum upload_result result) {
    upload->result = result;
    lease_end_then(upload->lease, on_lease_ended, upload_ref(upload));
}

static void finish(struct upload *upload, enum upload_result result) {
    struct tenant *tenant = upload->tenant;
    upload->profile->remote->uploads--;
    DL_DELETE(tenant->uploads, upload);
    if (result == UPLOAD_SENT) {
        tenant->stats.counters.remote_uploads++;
        maybe_start_gc(upload->profile, bytes_held(upload));
    }
    report(upload, result);
}

static void on_written(struct remote_op *op, const struct error *failure) {
    struct upload *upload = CONTAINER_OF(op, struct upload, op);
    if (failure)
        finish(upload, failure->code == ERROR_LIMIT ? UPLOAD_IMPOSSIBLE : UPLOAD_FAILED);
    else
        finish(upload, upload->was_present ? UPLOAD_NEEDLESS : UPLOAD_SENT);
    struct upload *next = upload->successor;
    while (next && !remote_queue_accepts(next->profile->remote, REMOTE_UPLOAD)) {
        struct upload *refused = next;
        finish(refused, UPLOAD_FAILED);
        next = refused->successor;
        release(&refused->op);
    }
    if (next) remote_queue_submit(next->profile->remote, &next->op);
}

struct upload *upload_new(struct tenant *tenant, struct profile *profile, const struct entry *entry,
                          const struct upload_source *source) {
    struct upload *upload = must(malloc(sizeof *upload));
    *upload = (struct upload){
        .op = {.kind = REMOTE_UPLOAD, .work = write_slot, .done = on_written, .release = release},
        .refcount = 1,
        .tenant = tenant,
        .profile = profile_ref(profile),
        .entry_id = entry->id,
        .deps = block_ref(entry->deps->encoded),
        .outputs = block_ref(entry->outputs),
        .remote_entry = {.address = tenant_address(tenant, &entry->key),
                         .pch_flags = entry->pch_flags,
                         .compile_ms = entry->compile_ms,
                         .deps = block_slice(entry->deps->encoded),
                         .outputs = block_slice(entry->outputs)}};
    if (profile->uploads_source && source->request) {
        upload->request = block_ref(source->request);
        upload->files_owner = block_ref(source->owner);
        upload->remote_entry.request = block_slice(source->request);
        upload->remote_entry.files = source->files;
    }
    return upload;
}

/* Two uploads of one key at once would choose the same slot. One entry would be lost, or a copy
 * with no signature or source could replace a copy that has them. */
static struct upload *find_predecessor(const struct upload *upload) {
    for (struct upload *other = upload->tenant->uploads; other; other = other->next)
        if (!other->successor &&
            digest_equals(&other->remote_entry.address.key, &upload->remote_entry.address.key) &&
            text_equals(other->profile->remote->url, upload->profile->remote->url))
            return other;
    return NULL;
}

void upload_start(struct upload *upload) {
    struct remote_queue *queue = upload->profile->remote;
    upload->has_started = true;
    if (!remote_queue_accepts(queue, REMOTE_UPLOAD) || queue->upload_bytes >= MAX_BYTES_WAITING) {
        report(upload, UPLOAD_FAILED);
        return;
    }
    upload->remote_entry.created_us = clock_wall_us();
    upload->op.is_retry = upload->is_retry;
    queue->uploads++;
    queue->upload_bytes += bytes_held(upload);
    struct upload *predecessor = find_predecessor(upload);
    upload_ref(upload);
    DL_APPEND(upload->tenant->uploads, upload);
    if (predecessor) {
        predecessor->successor = upload;
        upload->slots = (struct slot_search){0};
    } else {
        remote_queue_submit(queue, &upload->op);
    }
}

struct upload *upload_ref(struct upload *upload) {
    upload->refcount++;
    return upload;
}

void upload_unref(struct upload *upload) {
    if (!upload || --upload->refcount) return;
    block_unref(upload->deps);
    block_unref(upload->outputs);
    block_unref(upload->request);
    block_unref(upload->files_owner);
    profile_unref(upload->profile);
    free(upload);
}
