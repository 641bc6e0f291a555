/* Where a personal daemon's store goes. SQLite and its lock are for one machine, so if the cache
 * directory is many machines', each keeps its store on a disk of its own. */
#pragma once

#include "daemon/os/config.h"

struct store_location {
    char dir[PATH_MAX]; /* "" for memory */
    const char *why;    /* it is not the cache directory; else NULL */
};

/* The cache directory, unless that is on a network file system. */
void store_location_choose(struct store_location *ret_place, const struct config *config);

/* Moves it if the store's lock, which is busy, is held from another host or container. */
bool store_location_yield_to_other_host(struct store_location *place, const struct config *config);
