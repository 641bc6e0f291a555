/* Frames over a socket, on the event loop. Clients and workers are both reached through one. */
#pragma once

#include <uv.h>

#include "daemon/os/mem_quota.h"
#include "proto/frame.h"

struct link;

/* Only ever called from the loop, never from inside a link_ function. */
struct link_events {
    /* The payload is borrowed; hold it to keep it. */
    void (*frame)(void *owner, const struct frame *frame);

    /* No more will be read. `why` is NULL for a clean end. The owner closes the link. */
    void (*ended)(void *owner, const struct error *why);
};

struct link *link_new(uv_loop_t *loop, const struct link_events *events, void *owner);

/* To accept, open or spawn into, before link_start. */
uv_pipe_t *link_pipe(struct link *link);
void link_start(struct link *link);
void link_set_limit(struct link *link, size_t frame_limit);

/* Before any traffic. What is unsent or half received counts against it, and a large frame that it
 * does not cover ends the link. While it is spent, a peer that does not read is not read from. It
 * must outlive the link. */
void link_set_allowance(struct link *link, struct allowance *allowance);

/* The payload is `head`, which is copied, then `body`, which lies in `keeper` and is not. A
 * failure to send shows as the link's end. */
void link_send(struct link *link, uint32_t opcode, uint32_t id, struct slice head,
               struct block *keeper, struct slice body);
void link_send_block(struct link *link, uint32_t opcode, uint32_t id, struct block *payload);

/* Sends the buffer's contents, and frees it. */
void link_send_buffer(struct link *link, uint32_t opcode, uint32_t id, struct buffer *payload);
void link_send_error(struct link *link, uint32_t id, const struct error *err);

size_t link_unsent(const struct link *link);
bool link_is_quiet(const struct link *link); /* no frame is under way */

/* Drops what is unsent. No event follows, and the link frees itself. */
void link_close(struct link *link);
