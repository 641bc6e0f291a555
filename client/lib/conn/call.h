/* A request and its answer, whatever becomes of the daemon on the way. */
#pragma once

#include "client/lib/conn/connect.h"
#include "client/lib/files/file_server.h"

struct daemon_call {
    enum opcode opcode, reply_opcode;
    const struct buffer *payload;

    /* NULL for a request that gives the daemon no cause to ask about files. */
    const struct header_source *headers;
    struct connect_options connect_options;
};

/* Returns the reply's payload, or NULL. Asks again of a new daemon when one goes away. When that
 * does not help it turns from the service to the user's own, and from that to a private one, as
 * far as the mode allows. A request that a daemon refuses takes those steps alone. */
struct block *daemon_call(const struct daemon_call *request, struct error *err);

/* Whether a working daemon refused this thread's last exchange, whatever happened after that. */
bool daemon_call_was_refused(void);

/* The parts that queues share. */

struct attempts {
    struct connect_options connect_options; /* for the next one */
    bool was_service;                       /* the last one */
    int failures;
};

/* Whether an error is about one request, and says nothing against the daemon. `is_reply` is for an
 * error that came with the request's id; any other has ended the connection. */
bool error_is_refusal(const struct error *err, bool is_reply);

/* These return whether the request is to be sent again, and then update the wish. */
bool attempts_after_refusal(struct attempts *attempts, const struct error *err);
bool attempts_after_failure(struct attempts *attempts, const struct error *err);
