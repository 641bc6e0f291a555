#include "cache/store/peers.h"

#include <fcntl.h>

#include "base/text.h"
#include "cache/store/lock.h"
#include "proto/endpoint.h"
#include "proto/exec_context.h"

#define PRESENCE_RANGE(type) (&(struct flock){.l_type = (type), .l_start = 1, .l_len = 1})
#define CLAIM_SPACING (INT64_C(1) << 24)
#define CLAIM_COUNT (UINT64_C(1) << 38)

void peers_init(struct peers *peers, const char *store_dir) {
    *peers = (struct peers){.fd = -1, .priority_tag = exec_context_priority_tag()};
    if (*store_dir)
        text_format(peers->lock_path, sizeof peers->lock_path, "%s/" STORE_LOCK_NAME, store_dir);
}

void peers_close(struct peers *peers) {
    fd_close(&peers->fd);
}

/* Returns the length of another daemon's lock within the range, or 0. */
static uint64_t find_lock(const struct peers *peers, struct flock *range) {
    bool is_held = fcntl(peers->fd, F_OFD_GETLK, range) == 0 && range->l_type != F_UNLCK;
    return is_held ? (uint64_t)range->l_len : 0;
}

bool peers_are_present(struct peers *peers) {
    if (!*peers->lock_path) return false;
    if (!lock_is_in_place(peers->fd, peers->lock_path)) {
        fd_close(&peers->fd);
        peers->fd = open(peers->lock_path, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
        if (peers->fd < 0) return false;
        fcntl(peers->fd, F_OFD_SETLK, PRESENCE_RANGE(F_RDLCK));
    }
    bool are_present = find_lock(peers, PRESENCE_RANGE(F_WRLCK));
    peers->were_seen |= are_present;
    return are_present;
}

static struct flock claim_range(const struct peers *peers, const struct digest *key, short type,
                                uint64_t length) {
    uint64_t number = text_hash_bytes(peers->priority_tag, key, sizeof *key) % CLAIM_COUNT;
    return (struct flock){.l_type = type,
                          .l_start = (off_t)(number + 1) * CLAIM_SPACING,
                          .l_len = (off_t)min_u64(length, CLAIM_SPACING - 1)};
}

uint64_t peers_claim(const struct peers *peers, const struct digest *key, uint64_t renewals) {
    struct flock range = claim_range(peers, key, F_WRLCK, 1 + renewals);
    return fcntl(peers->fd, F_OFD_SETLK, &range) == 0 ? 0 : find_lock(peers, &range);
}

uint64_t peers_read_claim(const struct peers *peers, const struct digest *key) {
    struct flock range = claim_range(peers, key, F_WRLCK, 1);
    return find_lock(peers, &range);
}

void peers_release_claim(const struct peers *peers, const struct digest *key) {
    struct flock range = claim_range(peers, key, F_UNLCK, CLAIM_SPACING);
    fcntl(peers->fd, F_OFD_SETLK, &range);
}
