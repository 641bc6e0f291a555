/* A session is one client's connection. It checks each message, and passes it to its handler. */
#pragma once

#include "daemon/ahead/run.h"
#include "daemon/inspect/dispatch.h"

struct sessions {
    struct daemon_parts *parts;
    struct session *all; /* oldest first */
    struct runs runs;
    bool is_draining;
    uint64_t refusal_logged_ms;

    /* The server's callbacks. The second is called before a client is greeted, and returns true if
     * the daemon has begun to drain, for an upgrade. */
    void (*stop)(void);
    bool (*stop_if_upgraded)(void);
};

struct session {
    struct sessions *sessions;
    struct client client;
    struct run_member member;
    struct queries queries;
    struct buffer settings; /* as the client sent them; empty if it has not */
    bool is_greeted, is_on_stdio;

    /* These tell, during a drain, whether the client is still reading. */
    size_t last_unsent;
    uint64_t progress_ms;

    struct session *prev, *next;
};

void sessions_accept(struct sessions *sessions, uv_stream_t *listener);

/* Takes `fd`, the socket behind --stdio. The daemon stops when this session ends. */
void sessions_add_stdio(struct sessions *sessions, int fd);

/* Gives each session its profile again, since a reload may have changed the daemon's own. */
void sessions_reconfigure(struct sessions *sessions);

/* Closes each session that is owed nothing, or whose client has stopped reading and answering. */
void sessions_drain(struct sessions *sessions);
