/* One client's connection: which message it may send when, and its requests in flight. */
#pragma once

#include "daemon/tenant/tenant.h"

struct session {
    struct tenant *tenant;
    struct conn *conn;
    struct profile *profile; /* held */
    struct buffer settings;  /* as the client sent them; empty if it has not */
    uint64_t scope;          /* of the memo: this user on the client's host */
    bool greeted, on_stdio;
    bool is_silent;           /* it has held up a compile, and said nothing since */
    struct request *requests; /* by id */
    struct query *queries;
    struct transfer *transfer; /* a bundle that is part of the way out or in */

    /* For telling, in a drain, whether the client is still reading. */
    size_t last_unsent;
    uint64_t progress_ms;

    struct session *prev, *next;
};

/* Whether its user may stop the daemon, and see all that it holds. */
bool session_is_privileged(const struct session *session);

/* After a reload, which may have changed what it takes from the daemon's own settings. */
void session_reconfigure(struct session *session);

void session_accept(struct server *server, uv_stream_t *listener);

/* Takes `fd`, the socket behind --stdio. The server drains when this session ends. */
void session_adopt_stdio(struct server *server, int fd);

/* Closes the session if nothing is owed to it, or its client has stopped taking part. */
void session_drain(struct session *session);
