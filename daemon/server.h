/* The running daemon: it joins the parts, and decides when to stop. All of its state belongs to the
 * loop's thread. */
#pragma once

#include "daemon/os/instance_lock.h"

/* Prepares to serve the lock's listener, if it has one, and `stdio_socket`, unless that is -1.
 * Takes the lock's store. From here on, a signal to stop begins a drain: the daemon takes no more
 * requests, replies to those in flight, and then ends. */
bool server_start(struct config *config, struct instance_lock *lock, int stdio_socket,
                  struct error *err);

/* Returns after the drain. False if a remote operation, such as a probe, is still running. */
bool server_run(void);
