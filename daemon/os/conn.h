/* Frames over a socket, on the event loop. Clients and workers are both reached through one. */
#pragma once

#include <uv.h>

#include "daemon/os/mem_quota.h"
#include "proto/frame.h"

struct conn;

/* Only ever called from the loop, never from inside a link_ function. */
struct conn_events {
    /* The payload is borrowed; hold it to keep it. */
    void (*frame)(void *owner, const struct frame *frame);

    /* No more will be read. `why` is NULL for a clean end. The owner closes the link. */
    void (*ended)(void *owner, const struct error *why);
};

struct conn *conn_new(uv_loop_t *loop, const struct conn_events *events, void *owner);

/* To accept, open or spawn into, before conn_start. */
uv_pipe_t *conn_pipe(struct conn *conn);
void conn_start(struct conn *conn);
void conn_set_limit(struct conn *conn, size_t frame_limit);

/* Before any traffic. What is unsent or half received counts against it, and a large frame that it
 * does not cover ends the link. While it is spent, a peer that does not read is not read from. It
 * must outlive the link. */
void conn_set_mem_quota(struct conn *conn, struct mem_quota *mem_quota);

/* The payload is `head`, which is copied, then `body`, which lies in `keeper` and is not. A
 * failure to send shows as the link's end. */
void conn_send(struct conn *conn, uint32_t opcode, uint32_t id, struct slice head,
               struct block *keeper, struct slice body);
void conn_send_block(struct conn *conn, uint32_t opcode, uint32_t id, struct block *payload);

/* Sends the buffer's contents, and frees it. */
void conn_send_buffer(struct conn *conn, uint32_t opcode, uint32_t id, struct buffer *payload);
void conn_send_error(struct conn *conn, uint32_t id, const struct error *err);

size_t conn_unsent(const struct conn *conn);
bool conn_is_quiet(const struct conn *conn); /* no frame is under way */

/* Drops what is unsent. No event follows, and the link frees itself. */
void conn_close(struct conn *conn);
