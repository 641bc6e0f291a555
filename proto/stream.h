/* A blocking stream of frames over a socket or a pair of pipes. It survives EINTR and short
 * transfers, and raises no SIGPIPE. One thread may send while another receives. */
#pragma once

#include "proto/frame.h"

struct stream {
    int in, out; /* the same descriptor for a socket */
};

#define STREAM_CLOSED ((struct stream){-1, -1})

enum stream_event {
    STREAM_FRAME,
    STREAM_END,    /* between frames; the error is set too, for callers that expected more */
    STREAM_BROKEN, /* a cut or oversized frame, a failed read, or the deadline */
};

bool stream_send(const struct stream *stream, uint32_t opcode, uint32_t id, struct slice payload,
                 struct error *err);

/* Sends an encoded message, or reports why it could not be encoded. */
bool stream_send_buffer(const struct stream *stream, uint32_t opcode, uint32_t id,
                        const struct buffer *payload, struct error *err);

/* `deadline_ms` is on the monotonic clock, or NO_DEADLINE. */
enum stream_event stream_receive(const struct stream *stream, size_t limit, int64_t deadline_ms,
                                 struct frame *ret_frame, struct error *err);

void stream_close(struct stream *stream);
