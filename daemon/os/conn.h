/* Frames over a socket, on the event loop. The daemon talks to clients and to workers this way. */
#pragma once

#include <uv.h>

#include "proto/frame.h"

/* A limit on the memory that the daemon holds for one user, mostly as frames. */
struct mem_quota {
    uint64_t used, limit;
    struct block_charge *blocks;
};

static inline bool mem_quota_covers(const struct mem_quota *quota, uint64_t more) {
    return quota->used + more <= quota->limit;
}

/* A block counts once, however many of the user's requests and replies use it. Either argument may
 * be NULL. The caller keeps a reference to the block from the charge to the refund. */
void mem_quota_charge(struct mem_quota *quota, const struct block *block);
void mem_quota_refund(struct mem_quota *quota, const struct block *block);

struct conn;

/* These are called only from the loop, and never from inside a conn_ function. */
struct conn_events {
    /* The payload is borrowed; take a reference to keep it. */
    void (*frame)(void *owner, const struct frame *frame);

    /* No more will be read. `why` is NULL for a clean end. The owner closes the connection. */
    void (*ended)(void *owner, const struct error *why);
};

struct conn *conn_new(uv_loop_t *loop, const struct conn_events *events, void *owner);

/* The handle to accept or open a socket into, before conn_start. */
uv_pipe_t *conn_pipe(struct conn *conn);

/* Starts reading. The quota may be NULL, and must outlive the connection. Unsent and half-received
 * frames count against the quota, and a large frame that exceeds it ends the connection. While the
 * quota is used up, a peer that does not read is not read from. */
void conn_start(struct conn *conn, size_t frame_limit, struct mem_quota *mem_quota);
void conn_set_limit(struct conn *conn, size_t frame_limit);

/* Sends `head` and then `body` as one payload. `head` is copied. `body` points into `body_owner`,
 * which gets a reference instead. A failure to send shows later, as the `ended` event. */
void conn_send(struct conn *conn, uint32_t opcode, uint32_t id, struct slice head,
               struct block *body_owner, struct slice body);
void conn_send_block(struct conn *conn, uint32_t opcode, uint32_t id, struct block *payload);

/* Sends the buffer's contents, and frees it. */
void conn_send_buffer(struct conn *conn, uint32_t opcode, uint32_t id, struct buffer *payload);
void conn_send_error(struct conn *conn, uint32_t id, const struct error *err);

/* The peer is to send a frame before it reads again, so that frame is read however much is unsent.
 */
void conn_expect_frame(struct conn *conn);

size_t conn_unsent(const struct conn *conn);
bool conn_is_quiet(const struct conn *conn); /* no frame is under way */

/* Drops what is unsent. No event follows, and the connection frees itself. */
void conn_close(struct conn *conn);
