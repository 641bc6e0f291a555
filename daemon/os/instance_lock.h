/* Becoming the one daemon of a cache directory, or finding the one that is.
 *
 * There are two locks, taken in this order. The socket's lock gives the right to replace the
 * socket file, and keeps daemons to one even where there is no store. The store's lock gives the
 * store, and excludes daemons that have other sockets. */
#pragma once

#include "cache/store/store.h"
#include "daemon/os/store_location.h"
#include "proto/endpoint.h"

struct instance_lock {
    char socket_path[SOCKET_PATH_MAX]; /* "" for a daemon without a socket */
    int rival; /* a connection to the daemon at socket_path, when that is not us; else -1 */
    int listener, lock;
    uint64_t socket_inode;
    bool is_activated;   /* the socket is a supervisor's */
    bool is_replaceable; /* if this daemon leaves, the next client gets another */
    bool leaving;
    struct store_location location;
    struct store *store; /* NULL for the service, whose stores are its users' */
};

#define INSTANCE_LOCK_EMPTY ((struct instance_lock){.rival = -1, .listener = -1, .lock = -1})

/* `socket_path` is NULL for the usual one: the service's, or the cache directory's. */
bool instance_lock_socket(struct instance_lock *instance_lock, const struct config *config,
                          const char *socket_path, struct error *err);

/* Takes the listener that a supervisor passed. */
void instance_lock_activated(struct instance_lock *instance_lock, const struct config *config,
                             int listener);

/* For a daemon that only serves its own pipes. */
void instance_lock_store_only(struct instance_lock *instance_lock, const struct config *config);

/* Whether the socket's file has been deleted or replaced. */
bool instance_lock_has_lost_socket(const struct instance_lock *instance_lock);

/* Gives the claim a new listener in its place, without waiting. */
bool instance_lock_restore_socket(struct instance_lock *instance_lock, const struct config *config,
                                  struct error *err);

/* Lets a successor start while this daemon finishes its work. */
void instance_lock_release_socket(struct instance_lock *instance_lock);
void instance_lock_release(struct instance_lock *instance_lock);
