/* A request and its answer, whatever becomes of the daemon on the way. */
#pragma once

#include "client/lib/dial.h"
#include "client/lib/serve.h"

struct exchange {
    enum opcode opcode, reply_opcode;
    const struct buffer *payload;

    /* NULL for a request that gives the daemon no cause to ask about files. */
    const struct header_source *headers;
    enum dial_mode mode;
};

/* Returns the reply's payload, or NULL. Asks again of a new daemon when one goes away, and of a
 * private one, if the mode allows, when that does not help. */
struct block *exchange(const struct exchange *request, struct error *err);

/* The parts that queues share. */

struct attempts {
    enum dial_mode mode; /* for the next one */
    int failures;
};

/* Faults of this daemon and not of the request: it is frozen, its files were deleted, or it is in
 * another container and lacks our NVRTC. */
bool another_daemon_may_do(enum error_code code);
bool attempts_go_on(struct attempts *attempts, const struct error *err);

bool answer_question(const struct stream *stream, const struct header_source *headers,
                     const struct frame *question, struct error *err);
