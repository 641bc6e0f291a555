/* The daemons that use one store are peers. They tell each other what they are doing by OFD locks
 * on the store's lock file, so a daemon that dies leaves nothing behind:
 *
 *   byte 0       held by the daemon that has the store open; see lock.h
 *   byte 1       held, shared, by every daemon for as long as it runs
 *   byte 2       held by the daemon that is next in line for byte 0
 *   from 2^24    a range of 2^24 bytes for each key, whose start the daemon that compiles it holds
 *
 * That last lock is a claim. Its holder lengthens it by a byte at each renewal, which shows the
 * others that the holder has not been frozen. No call blocks, and one thread makes them all. */
#pragma once

#include <limits.h>

#include "cache/digest.h"

struct peers {
    char lock_path[PATH_MAX + 16]; /* "" if there is no store */
    int fd;
    uint64_t priority_tag;
    bool were_seen; /* at any time */
};

void peers_init(struct peers *peers, const char *store_dir);
void peers_close(struct peers *peers);

/* Whether another daemon uses the store. This call also makes this daemon known to the others, once
 * the lock file exists, and again if the file has been replaced. */
bool peers_are_present(struct peers *peers);

/* Takes the key's claim, or lengthens it. Returns 0 if this daemon may compile, and otherwise the
 * length of the other daemon's claim. Daemons of different priorities do not see each other's
 * claims, so that no client waits for a compile that gets less of the CPU than its own would. */
uint64_t peers_claim(const struct peers *peers, const struct digest *key, uint64_t renewals);

/* As peers_claim, but takes nothing. */
uint64_t peers_read_claim(const struct peers *peers, const struct digest *key);
void peers_release_claim(const struct peers *peers, const struct digest *key);
