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
