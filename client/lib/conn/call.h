/* A request and its reply, whatever becomes of the daemon on the way. */
#pragma once

#include "client/lib/conn/connect.h"
#include "client/lib/files/file_server.h"

struct daemon_call {
    enum opcode opcode, reply_opcode;
    const struct buffer *payload;

    /* NULL for a request that gives the daemon no cause to ask about files. */
    const struct file_source *files;
    struct connect_options connect_options;
};

/* Blocks, and returns the reply's payload or NULL. */
struct block *daemon_call(const struct daemon_call *call, struct error *err);

/* Whether a working daemon refused this thread's last call, whatever happened after that. */
bool daemon_call_was_refused(void);

/* Whether an error is about one request, and says nothing against the daemon. `is_reply` is for an
 * error that came with the request's id; any other has ended the connection. */
bool error_is_refusal(const struct error *err, bool is_reply);

/* Whether the daemon or the connection failed, and not the request or this process. */
bool error_is_daemon_failure(const struct error *err);

/* The rules for trying again, which blocking calls and queues share. When a daemon goes away, its
 * successor is asked; when that does not help, the next candidate is. A request that a working
 * daemon refuses goes to the next candidate alone. Each function sets `options` for the next try,
 * and returns whether there is to be one. `was_service` describes the daemon of the last try. */
bool retry_after_refusal(struct connect_options *options, bool was_service,
                         const struct error *err);
bool retry_after_failure(struct connect_options *options, bool was_service,
                         const struct error *err);
