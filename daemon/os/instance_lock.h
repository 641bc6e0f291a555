/* Becoming the one daemon of a cache directory and an execution context, or finding the one that
 * is.
 *
 * There are two locks, taken in this order. The socket's lock gives the right to replace the
 * socket file, and keeps daemons to one even where there is no store. The store's lock gives the
 * store, and daemons that have other sockets take turns with it. */
#pragma once

#include "cache/store/peers.h"
#include "daemon/os/store_location.h"
#include "proto/endpoint.h"

struct instance_lock {
    char socket_path[SOCKET_PATH_MAX]; /* "" for a daemon without a socket */
    int other_daemon; /* a connection to the daemon at socket_path, if that is another; else -1 */
    int listener, lock_fd;
    uint64_t socket_inode;
    bool is_activated;   /* the socket is systemd's */
    bool is_replaceable; /* if this daemon leaves, the next client gets another */
    bool socket_is_released;
    struct store_location location;
    struct store *store; /* NULL for the service, whose stores are its users' */
    struct peers peers;
};

#define INSTANCE_LOCK_EMPTY \
    ((struct instance_lock){.other_daemon = -1, .listener = -1, .lock_fd = -1, .peers.fd = -1})

/* Takes both locks and listens, or sets `other_daemon`. `socket_path` is NULL for the usual one:
 * the service's, or the cache directory's. */
bool instance_lock_take(struct instance_lock *lock, const struct config *config,
                        const char *socket_path, struct error *err);

/* Takes the listener that systemd passed. */
void instance_lock_take_activated(struct instance_lock *lock, const struct config *config,
                                  int listener);

/* For a daemon that only serves its own pipes. */
void instance_lock_take_store_only(struct instance_lock *lock, const struct config *config);

/* Whether the socket's file has been deleted or replaced. */
bool instance_lock_has_lost_socket(const struct instance_lock *lock);

/* Makes a new socket and listener in place of a lost one, without waiting. */
bool instance_lock_restore_socket(struct instance_lock *lock, const struct config *config,
                                  struct error *err);

/* Lets a successor start while this daemon finishes its work. */
void instance_lock_release_socket(struct instance_lock *lock);
void instance_lock_release(struct instance_lock *lock);
