/* One try at sending an entry to the remote cache, in the background. outbox.h has the retries. */
#pragma once

#include "daemon/remote/lease.h"

enum upload_result {
    UPLOAD_SENT,
    UPLOAD_NEEDLESS,   /* the remote cache has the entry already */
    UPLOAD_FAILED,     /* or was not tried, since the remote cache is down or far behind */
    UPLOAD_IMPOSSIBLE, /* another try would end the same */
};

/* What is sent beside an entry if the profile uploads source. */
struct upload_source {
    struct block *request; /* an encoded compile request; may be NULL */
    struct block *owner;   /* of `files`; may be NULL */
    struct slice files;    /* as on the wire, one for each DEP_CONTENT */
};

struct upload {
    struct tenant *tenant;
    struct profile *profile;
    struct digest entry_id;
    bool has_started;

    /* Set these before upload_start. All but the first two may stay zero. */
    void (*done)(void *owner, enum upload_result result);
    void *owner;
    bool is_retry;
    struct slot_search slots; /* how far the key's slots have been searched */
    struct lease *lease;      /* is ended once the entry is there for the nodes that wait */

    /* Private. */
    struct remote_op op;
    size_t refcount;
    struct remote_entry remote_entry; /* points into the blocks */
    struct block *deps, *outputs, *request, *files_owner;
    bool was_present; /* only the operation's thread writes this */
    enum upload_result result;
    struct upload *successor; /* starts when this upload is done; may be NULL */
    struct upload *prev, *next;
};

/* Prepares an upload under the profile's settings, and sends nothing yet. The upload takes
 * references to the profile and to the blocks that it needs. */
struct upload *upload_new(struct tenant *tenant, struct profile *profile, const struct entry *entry,
                          const struct upload_source *source);

/* Calls `done` once, when the upload has ended and its lease is released. That may be before this
 * returns. */
void upload_start(struct upload *upload);

struct upload *upload_ref(struct upload *upload);
void upload_unref(struct upload *upload); /* accepts NULL */
