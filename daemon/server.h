/* The running daemon: its parts, and when it ends. Everything here belongs to the loop's thread. */
#pragma once

#include "cache/memo.h"
#include "cache/memory.h"
#include "daemon/claim.h"
#include "daemon/ledger.h"
#include "daemon/scheduler.h"
#include "daemon/steps.h"

struct server {
    uv_loop_t loop;
    const struct config *config;
    struct claim *claim;

    struct memory_tier memory;
    struct memo memo;
    struct disk disk;
    struct scheduler scheduler;
    struct ledger ledger;
    struct steps steps;

    struct session *sessions;
    size_t in_flight;
    uint64_t active_ms;
    bool draining;

    uv_pipe_t listener;
    uv_signal_t signals[3];
    uv_timer_t timer; /* until idle, then for the steps of the drain */
    struct disk_task first_trim;
    struct buffer trimmed_ids;
};

/* Sets up to serve the claim's listener, if any, and `stdio_socket` unless it is -1. From here
 * on, a signal to stop means a drain. */
bool server_start(struct server *server, const struct config *config, struct claim *claim,
                  int stdio_socket, struct error *err);

/* Returns after the drain. */
void server_run(struct server *server);

void server_note_activity(struct server *server);

/* Counts these entries, which the store has evicted, and drops them from memory. Frees the ids. */
void server_note_evictions(struct server *server, struct buffer *ids);

/* Takes no more requests, answers those in flight, then ends. */
void server_drain(struct server *server);
