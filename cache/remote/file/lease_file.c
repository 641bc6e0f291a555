#include "cache/remote/file/lease_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/text.h"
#include "cache/remote/backend.h"

#define CLOCK_MEMORY_MS 60000
#define CLOCK_DOUBT_MS 3600000
#define REMOVAL_MS 2000 /* the term of a claim that is made only to remove a lease */
#define MAX_DEAD_CLAIMS 8
#define MAX_ROUNDS 8
#define ZFS_MAGIC 0x2fc12fc1

struct lease {
    bool exists;
    struct lease_holder holder; /* "" if the file is not a lease */
    uint64_t token, ms;
    int64_t written_ms;
};

struct leaf {
    char text[NAME_MAX + 1];
};

static struct leaf lease_leaf(const struct safe_dir *safe_dir) {
    struct leaf leaf;
    text_format(leaf.text, sizeof leaf.text, "%s" LEASE_SUFFIX, safe_dir->leaf);
    return leaf;
}

/* `leaf` is the lease's, or that of another claim. */
static struct leaf claim_leaf(const char *leaf, uint64_t token) {
    struct leaf claim;
    text_format(claim.text, sizeof claim.text, "%.*s" LEASE_SUFFIX "-%016" PRIx64,
                (int)strcspn(leaf, "-"), leaf, token);
    return claim;
}

bool lease_line_parse(const char *text, struct lease_line *ret_line) {
    struct slice holder = {(const uint8_t *)text, strcspn(text, " ")};
    char *end;
    ret_line->token = strtoull(text + holder.size, &end, 16);
    ret_line->ms = strtoull(end, &end, 10);
    return *end == '\n' && ret_line->ms <= INT32_MAX && holder_parse(holder, &ret_line->holder);
}

static bool read_lease(const struct safe_dir *safe_dir, const char *leaf, struct lease *ret_lease) {
    *ret_lease = (struct lease){0};
    struct stat status;
    int fd = safe_dir_read(safe_dir, leaf, &status);
    if (fd < 0 && errno != ENXIO) return errno == ENOENT;
    char text[96] = "";
    bool ok = fd < 0 || read(fd, text, sizeof text - 1) >= 0;
    fd_close(&fd);
    struct lease_line line;
    if (!lease_line_parse(text, &line)) line = (struct lease_line){.token = status.st_ino};
    *ret_lease = (struct lease){true, line.holder, line.token, line.ms, modified_ms(&status)};
    return ok;
}

/* Lustre, GPFS and Ceph stamp a file by the clock of the node that writes it. */
static bool has_one_clock(const struct safe_dir *safe_dir) {
    static const uint32_t kinds[] = {NFS_SUPER_MAGIC,      EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC,
                                     BTRFS_SUPER_MAGIC,    TMPFS_MAGIC,      ZFS_MAGIC,
                                     OVERLAYFS_SUPER_MAGIC};
    struct statfs system;
    if (fstatfs(safe_dir->dir, &system) < 0) return false;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if ((uint32_t)system.f_type == kinds[i]) return true;
    return false;
}

static void measure_clock(struct lease_watch *watch, const struct safe_dir *safe_dir) {
    int64_t now_ms = clock_wall_us() / 1000;
    bool is_exact =
        !watch->is_read_only && safe_dir_time_ms(safe_dir, &now_ms) && has_one_clock(safe_dir);
    watch->measured_ms = clock_monotonic_ms();
    watch->offset_ms = now_ms - watch->measured_ms;
    watch->doubt_ms = is_exact ? 0 : CLOCK_DOUBT_MS;
}

static int64_t first_seen_ms(struct lease_watch *watch, uint64_t token) {
    for (size_t i = 0; i < min_u64(watch->seen_count, COUNT_OF(watch->seen)); i++)
        if (watch->seen[i].token == token) return watch->seen[i].since_ms;
    size_t slot = watch->seen_count++ % COUNT_OF(watch->seen);
    watch->seen[slot].token = token;
    return watch->seen[slot].since_ms = clock_monotonic_ms();
}

static bool is_live(struct lease_watch *watch, const struct safe_dir *safe_dir,
                    const struct lease *lease) {
    if (!*lease->holder.text) return false;
    /* Taken first, so that a slow file system does not age a lease that was renewed meanwhile. */
    int64_t now_ms = clock_monotonic_ms(), term_ms = (int64_t)lease->ms;
    if (!watch->measured_ms || now_ms - watch->measured_ms > CLOCK_MEMORY_MS)
        measure_clock(watch, safe_dir);
    return now_ms - first_seen_ms(watch, lease->token) <= term_ms &&
           now_ms + watch->offset_ms - lease->written_ms <= term_ms + watch->doubt_ms;
}

static bool is_held_by(const struct lease *lease, const struct lease_holder *holder) {
    return text_equals(lease->holder.text, holder->text);
}

/* One attempt to change a lease. Whether it worked is learnt by reading the lease again, since NFS
 * may report that a link or a rename failed when only the answer was lost. */
struct bid {
    struct lease_watch *watch;
    const struct safe_dir *safe_dir;
    const struct lease_holder *self;
    uint64_t token;
    struct temporary file;
    struct lease_holder rival; /* whose claim was in the way */
};

static bool place(const struct bid *bid, const char *leaf) {
    int dir = bid->safe_dir->dir;
    return linkat(dir, bid->file.leaf, dir, leaf, 0) == 0 || errno == EEXIST;
}

/* Puts the bid in place of `old`, or just removes that, unless another gets there first. */
/* NOLINTNEXTLINE(misc-no-recursion): to MAX_DEAD_CLAIMS */
static bool displace(struct bid *bid, const char *leaf, const struct lease *old, bool removes,
                     int depth) {
    const struct safe_dir *safe_dir = bid->safe_dir;
    struct leaf claim = claim_leaf(leaf, old->token);
    struct lease claimant, current;
    if (depth == MAX_DEAD_CLAIMS) {
        errno = ELOOP;
        return false;
    }
    if (!place(bid, claim.text) || !read_lease(safe_dir, claim.text, &claimant)) return false;
    /* A claim of our own is left from an attempt that failed half-way. */
    if (claimant.exists && claimant.token != bid->token &&
        (is_held_by(&claimant, bid->self) || !is_live(bid->watch, safe_dir, &claimant)) &&
        !(displace(bid, claim.text, &claimant, false, depth + 1) &&
          read_lease(safe_dir, claim.text, &claimant)))
        return false;
    if (claimant.token != bid->token) {
        if (claimant.exists && !is_held_by(&claimant, bid->self)) bid->rival = claimant.holder;
        return true;
    }

    bool ok = read_lease(safe_dir, leaf, &current);
    if (ok && current.exists && current.token == old->token) {
        ok = (removes ? unlinkat(safe_dir->dir, leaf, 0)
                      : renameat(safe_dir->dir, claim.text, safe_dir->dir, leaf)) == 0;
        if (ok && !removes) return true;
    }
    safe_dir_discard(safe_dir, claim.text);
    return ok;
}

/* With 0 for `ms`, the bid is to remove the lease. */
static bool make_bid(struct bid *bid, const char *leaf, const struct lease *old, uint64_t ms) {
    char line[96];
    bid->token = random_token();
    text_format(line, sizeof line, "%s %016" PRIx64 " %" PRIu64 "\n", bid->self->text, bid->token,
                ms ? ms : REMOVAL_MS);
    if (!safe_dir_write(bid->safe_dir, slice_of_text(line), false, &bid->file)) return false;
    bool ok = old->exists ? displace(bid, leaf, old, !ms, 0) : place(bid, leaf);
    safe_dir_discard(bid->safe_dir, bid->file.leaf);
    return ok;
}

bool lease_file_take(struct lease_watch *watch, const struct safe_dir *safe_dir,
                     const struct lease_holder *self, uint64_t ms,
                     struct lease_holder *ret_holder) {
    struct leaf leaf = lease_leaf(safe_dir);
    struct bid bid = {.watch = watch, .safe_dir = safe_dir, .self = self};
    for (unsigned round = 0;; round++) {
        struct lease lease;
        if (!read_lease(safe_dir, leaf.text, &lease)) return false;
        bool is_won = round && lease.exists && lease.token == bid.token;
        if (is_won || (!(self && is_held_by(&lease, self)) && is_live(watch, safe_dir, &lease))) {
            *ret_holder = lease.holder;
            return true;
        }
        if (!self) return true;
        if (round == MAX_ROUNDS) break;
        clock_sleep_ms(round);
        if (!make_bid(&bid, leaf.text, &lease, ms)) return false;
    }
    /* A rival is slow to finish taking it over, or died doing so. */
    *ret_holder = bid.rival;
    errno = EBUSY;
    return *bid.rival.text;
}

bool lease_file_release(struct lease_watch *watch, const struct safe_dir *safe_dir,
                        const struct lease_holder *self) {
    struct leaf leaf = lease_leaf(safe_dir);
    struct bid bid = {.watch = watch, .safe_dir = safe_dir, .self = self};
    struct lease lease;
    return read_lease(safe_dir, leaf.text, &lease) &&
           (!is_held_by(&lease, self) || make_bid(&bid, leaf.text, &lease, 0));
}

void lease_file_tidy(struct lease_watch *watch, const struct safe_dir *safe_dir, const char *leaf) {
    struct lease_holder sweeper;
    text_format(sweeper.text, sizeof sweeper.text, "%016" PRIx64, random_token());
    struct bid bid = {.watch = watch, .safe_dir = safe_dir, .self = &sweeper};
    struct lease lease;
    if (read_lease(safe_dir, leaf, &lease) && lease.exists && !is_live(watch, safe_dir, &lease))
        make_bid(&bid, leaf, &lease, 0);
}
