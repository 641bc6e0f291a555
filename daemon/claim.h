/* Becoming the one daemon of a cache folder, or finding the one that is.
 *
 * There are two locks, taken in this order. The socket's lock gives the right to replace the
 * socket file, and keeps daemons to one even where there is no store. The store's lock gives the
 * store, and excludes daemons that have other sockets. */
#pragma once

#include "cache/store.h"
#include "daemon/config.h"
#include "proto/endpoint.h"

struct claim {
    char socket_path[SOCKET_PATH_MAX]; /* "" for a daemon without a socket */
    int rival; /* a connection to the daemon at socket_path, when that is not us; else -1 */
    int listener, lock;
    bool leaving;
    struct store *store;
};

#define CLAIM_EMPTY ((struct claim){.rival = -1, .listener = -1, .lock = -1})

/* `socket_path` is NULL for the cache folder's usual one. */
bool claim_socket(struct claim *claim, const struct config *config, const char *socket_path,
                  struct error *err);

/* For a daemon that only serves its own pipes. */
void claim_store_only(struct claim *claim, const struct config *config);

/* Lets a successor start while this daemon finishes its work. */
void claim_release_socket(struct claim *claim);
void claim_release(struct claim *claim);
