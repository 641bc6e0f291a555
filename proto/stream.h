/* A blocking stream of frames over a socket or a pair of pipes. It survives EINTR and short
 * transfers, and raises no SIGPIPE. One thread may send while another receives. */
#pragma once

#include "proto/frame.h"

struct stream {
    int in, out; /* the same descriptor for a socket */

    /* If not 0, a transfer on a socket or on non-blocking pipes fails when the peer has done
     * nothing for this long. The error is then ERROR_IO, where a peer that has gone is
     * ERROR_DAEMON. */
    int timeout_ms;
};

#define STREAM_ON(fd) ((struct stream){.in = (fd), .out = (fd)})
#define STREAM_CLOSED STREAM_ON(-1)

bool stream_send(const struct stream *stream, uint32_t opcode, uint32_t id, struct slice payload,
                 struct error *err);

/* Sends an encoded message, or reports why it could not be encoded. */
bool stream_send_buffer(const struct stream *stream, uint32_t opcode, uint32_t id,
                        const struct buffer *payload, struct error *err);

/* The end of the stream is an error too, whose text says whether it cut a frame. */
bool stream_receive(const struct stream *stream, size_t limit, struct frame *ret_frame,
                    struct error *err);

/* Whether there is something to receive, or the stream has ended, within `timeout_ms`. */
bool stream_wait(const struct stream *stream, int timeout_ms);

/* Bytes that are read ahead, so that waiting for a small frame and taking it are one system call.
 * Set `at` and `end` to 0. Discarding an inbox while they differ leaves the stream out of step. */
struct inbox {
    size_t at, end;
    uint8_t bytes[16 * KIB];
};

/* Makes sure that no read blocks for longer than this, which inbox_wait and timeouts need. */
void stream_limit_blocking(const struct stream *stream, int timeout_ms);

/* As stream_wait and stream_receive. */
bool inbox_wait(struct inbox *inbox, const struct stream *stream, int timeout_ms);
bool inbox_receive(struct inbox *inbox, const struct stream *stream, size_t limit,
                   struct frame *ret_frame, struct error *err);

void stream_close(struct stream *stream);
