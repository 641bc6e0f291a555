/* The running daemon: it joins the parts, and decides when to stop. All of its state belongs to the
 * loop's thread. */
#pragma once

#include "daemon/session/session.h"

struct server {
    uv_loop_t loop;
    struct config *config;
    struct instance_lock *instance_lock;
    struct self_exe self_exe;
    struct tenants tenants;
    struct profiles profiles;
    struct scheduler scheduler;
    struct daemon_parts parts; /* points to the above */
    struct sessions sessions;
    bool has_lost_socket;
    uint64_t drain_began_ms;

    uv_pipe_t *listener; /* may be NULL */
    uv_signal_t signals[3];
    uv_timer_t timer; /* for the periodic checks, and then for the steps of the drain */
    uv_timer_t watchdog;
};

/* Prepares to serve the lock's listener, if it has one, and `stdio_socket`, unless that is -1.
 * Takes the lock's store. From here on, a signal to stop begins a drain: the daemon takes no more
 * requests, replies to those in flight, and then ends. */
bool server_start(struct server *server, struct config *config, struct instance_lock *instance_lock,
                  int stdio_socket, struct error *err);

/* Returns after the drain. */
void server_run(struct server *server);
