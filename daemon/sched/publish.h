/* From a worker's result to an entry that is committed, and in the memory cache. */
#pragma once

#include "daemon/request/request.h"
#include "daemon/worker/protocol.h"

struct publication;

/* `entry` is borrowed, and NULL if the result was malformed. May free the publication. */
typedef void publication_done(struct publication *publication, struct entry *entry);

struct publication {
    struct store_task task;
    const struct request *request;
    struct block *payload;
    struct work_done work;
    struct entry_origin origin;
    struct entry *entry;
    struct error trouble;
    struct buffer evicted_ids;
    publication_done *done;
};

/* `work` points into `payload`, which is held. The request must outlive the publication. */
void publish(struct publication *publication, const struct request *request, struct block *payload,
             const struct work_done *work, publication_done *done);
