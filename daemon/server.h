/* The running daemon: its parts, and when it ends. Everything here belongs to the loop's thread. */
#pragma once

#include "daemon/inspect/loop_latency.h"
#include "daemon/os/instance_lock.h"
#include "daemon/os/self_exe.h"
#include "daemon/remote/profile.h"
#include "daemon/sched/scheduler.h"
#include "daemon/tenant/tenant.h"

struct server {
    uv_loop_t loop;
    struct config *config;
    struct instance_lock *instance_lock;
    struct self_exe self_exe;
    struct tenant *tenants; /* by user */
    struct scheduler scheduler;
    struct profiles profiles;
    struct loop_latency loop_latency;
    struct session *sessions;
    bool draining, has_lost_socket;
    uint64_t drain_began_ms, refusal_logged_ms;

    uv_pipe_t *listener; /* may be NULL */
    uv_signal_t signals[3];
    uv_timer_t timer; /* for its rounds, then for the steps of the drain */
    uv_timer_t watchdog;
};

/* Sets up to serve the claim's listener, if any, and `stdio_socket` unless it is -1. It takes the
 * claim's store. From here on, a signal to stop means a drain. */
bool server_start(struct server *server, struct config *config, struct instance_lock *instance_lock,
                  int stdio_socket, struct error *err);

/* Returns after the drain. */
void server_run(struct server *server);

/* Takes no more requests, answers those in flight, then ends. */
void server_drain(struct server *server);

/* Drains if Kiln has been installed anew, nothing is in flight, and connecting again will start
 * the new daemon. */
bool server_yields_to_upgrade(struct server *server);
