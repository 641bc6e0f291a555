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

struct upload {
    struct remote_op op;
    size_t refcount;
    struct tenant *tenant;
    struct profile *profile;
    struct digest entry_id;
    bool has_started;

    struct remote_entry remote_entry; /* points into the two blocks */
    struct block *result, *request;   /* `request` is NULL unless source is uploaded */
    struct slot_search slots;
    struct lease *lease;
    struct upload *successor; /* starts when this upload is done; may be NULL */
    struct upload *prev, *next;
};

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

static bool write_slot(struct remote_op *op, struct remote *remote, struct error *err) {
    struct upload *upload = CONTAINER_OF(op, struct upload, op);
    const struct remote_address *address = &upload->remote_entry.address;
    const struct keyring *keyring = &upload->profile->keyring;
    /* The lookup has not searched all the slots if the remote cache was down then. */
    while (!upload->slots.has_ended) {
        struct slot slot;
        if (!slot_fetch(&slot, remote, address, upload->slots.next, keyring, err)) return false;
        slot_search_advance(&upload->slots, &slot);
        block_unref(slot.body);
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
    return upload->result->size + (upload->request ? upload->request->size : 0);
}

static void release(struct remote_op *op) {
    struct upload *upload = CONTAINER_OF(op, struct upload, op);
    upload->profile->remote->upload_bytes -= bytes_held(upload);
    upload_unref(upload);
}

static void finish(struct upload *upload, bool was_sent) {
    struct tenant *tenant = upload->tenant;
    upload->profile->remote->uploads--;
    DL_DELETE(tenant->uploads, upload);
    lease_end(upload->lease);
    if (was_sent) {
        tenant->stats.counters.remote_uploads++;
        maybe_start_gc(upload->profile, upload->result->size);
    } else {
        tenant->stats.counters.remote_unsent++;
    }
}

static void on_written(struct remote_op *op, const struct error *failure) {
    struct upload *upload = CONTAINER_OF(op, struct upload, op);
    finish(upload, !failure);
    struct upload *next = upload->successor;
    while (next && !remote_queue_accepts(next->profile->remote, REMOTE_UPLOAD)) {
        struct upload *refused = next;
        next = refused->successor;
        finish(refused, false);
        release(&refused->op);
    }
    if (next) remote_queue_submit(next->profile->remote, &next->op);
}

struct upload *upload_new(struct tenant *tenant, struct profile *profile, const struct entry *entry,
                          struct block *result, const struct work_done *work) {
    struct upload *upload = must(malloc(sizeof *upload));
    *upload = (struct upload){
        .op = {.kind = REMOTE_UPLOAD, .work = write_slot, .done = on_written, .release = release},
        .refcount = 1,
        .tenant = tenant,
        .profile = profile_ref(profile),
        .entry_id = entry->id,
        .remote_entry = {.address = tenant_address(tenant, &entry->key),
                         .pch_flags = work->pch_flags,
                         .compile_ms = work->compile_ms,
                         .deps = work->deps,
                         .outputs = work->outputs},
        .result = block_ref(result)};
    if (profile->uploads_source) upload->remote_entry.files = work->files;
    return upload;
}

/* Two profiles may name one remote cache. If both uploaded a key at once they would choose the
 * same slot, and a copy with no signature or source could replace a copy that has them. */
static struct upload *find_predecessor(const struct upload *upload) {
    for (struct upload *other = upload->tenant->uploads; other; other = other->next)
        if (!other->successor && other->profile != upload->profile &&
            digest_equals(&other->remote_entry.address.key, &upload->remote_entry.address.key) &&
            text_equals(other->profile->remote->url, upload->profile->remote->url))
            return other;
    return NULL;
}

void upload_start(struct upload *upload, const struct entry *entry, struct block *request,
                  const struct slot_search *slots, struct lease *lease) {
    struct remote_queue *queue = upload->profile->remote;
    if (upload->has_started || !digest_equals(&upload->entry_id, &entry->id)) return;
    upload->has_started = true;
    if (!remote_queue_accepts(queue, REMOTE_UPLOAD) || queue->upload_bytes >= MAX_BYTES_WAITING) {
        if (queue->config && !queue->options.is_read_only)
            upload->tenant->stats.counters.remote_unsent++;
        lease_end(lease);
        return;
    }
    upload->lease = lease;
    upload->remote_entry.created_us = clock_wall_us();
    if (upload->profile->uploads_source) {
        upload->request = block_ref(request);
        upload->remote_entry.request = block_slice(request);
    }
    queue->uploads++;
    queue->upload_bytes += bytes_held(upload);
    struct upload *predecessor = find_predecessor(upload);
    upload_ref(upload);
    DL_APPEND(upload->tenant->uploads, upload);
    if (predecessor) {
        predecessor->successor = upload; /* which will search the slots afresh */
    } else {
        upload->slots = *slots;
        remote_queue_submit(queue, &upload->op);
    }
}

struct upload *upload_ref(struct upload *upload) {
    upload->refcount++;
    return upload;
}

void upload_unref(struct upload *upload) {
    if (!upload || --upload->refcount) return;
    block_unref(upload->result);
    block_unref(upload->request);
    profile_unref(upload->profile);
    free(upload);
}
