#include "cache/remote/file/lease_file.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/text.h"

#define CLOCK_REMEASURE_MS 60000
#define MAX_CLOCK_SKEW_MS 3600000
#define REMOVAL_MS 2000 /* the term of a claim that is made only to remove a lease */
#define MAX_DEAD_CLAIMS 8
#define MAX_ROUNDS 8
#define ZFS_MAGIC 0x2fc12fc1

struct lease_file {
    bool exists;
    struct lease_line line; /* its holder is "" if the file is not a lease */
    int64_t written_ms;
};

static struct file_name lease_file_name(const struct safe_dir *dir) {
    struct file_name leaf;
    text_format(leaf.text, sizeof leaf.text, "%s" LEASE_SUFFIX, dir->leaf);
    return leaf;
}

/* `leaf` is the lease's, or that of another claim. */
static struct file_name claim_file_name(const char *leaf, uint64_t token) {
    struct file_name claim;
    text_format(claim.text, sizeof claim.text, "%.*s" LEASE_SUFFIX "-%016" PRIx64,
                (int)strcspn(leaf, "-"), leaf, token);
    return claim;
}

bool lease_line_parse(const char *text, struct lease_line *ret_line) {
    struct slice holder = {(const uint8_t *)text, strcspn(text, " ")};
    char *end;
    ret_line->token = strtoull(text + holder.size, &end, 16);
    ret_line->ms = strtoull(end, &end, 10);
    return *end == '\n' && ret_line->ms <= INT32_MAX &&
           lease_holder_parse(holder, &ret_line->holder);
}

static bool read_lease(const struct safe_dir *dir, const char *leaf, struct lease_file *ret_lease) {
    *ret_lease = (struct lease_file){0};
    struct stat status;
    int fd = safe_dir_read(dir, leaf, &status);
    if (fd < 0 && errno != ENXIO) return errno == ENOENT;
    char text[96] = "";
    bool ok = fd < 0 || read(fd, text, sizeof text - 1) >= 0;
    fd_close(&fd);
    *ret_lease = (struct lease_file){.exists = true, .written_ms = modified_ms(&status)};
    if (!lease_line_parse(text, &ret_lease->line))
        ret_lease->line = (struct lease_line){.token = status.st_ino};
    return ok;
}

/* Lustre, GPFS and Ceph stamp a file by the clock of the node that writes it. */
static bool has_one_clock(const struct safe_dir *dir) {
    static const uint32_t kinds[] = {NFS_SUPER_MAGIC,      EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC,
                                     BTRFS_SUPER_MAGIC,    TMPFS_MAGIC,      ZFS_MAGIC,
                                     OVERLAYFS_SUPER_MAGIC};
    struct statfs system;
    if (fstatfs(dir->fd, &system) < 0) return false;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if ((uint32_t)system.f_type == kinds[i]) return true;
    return false;
}

static void measure_clock(struct lease_clock *clock, const struct safe_dir *dir) {
    int64_t now_ms = clock_wall_us() / 1000;
    bool is_exact = !clock->is_read_only && safe_dir_time_ms(dir, &now_ms) && has_one_clock(dir);
    clock->measured_ms = clock_monotonic_ms();
    clock->offset_ms = now_ms - clock->measured_ms;
    clock->max_skew_ms = is_exact ? 0 : MAX_CLOCK_SKEW_MS;
}

static int64_t first_seen_ms(struct lease_clock *clock, uint64_t token) {
    for (size_t i = 0; i < min_u64(clock->seen_count, COUNT_OF(clock->seen)); i++)
        if (clock->seen[i].token == token) return clock->seen[i].since_ms;
    size_t slot = clock->seen_count++ % COUNT_OF(clock->seen);
    clock->seen[slot].token = token;
    return clock->seen[slot].since_ms = clock_monotonic_ms();
}

static bool is_live(struct lease_clock *clock, const struct safe_dir *dir,
                    const struct lease_file *lease) {
    if (!*lease->line.holder.text) return false;
    /* Taken first, so that a slow file system does not age a lease that was renewed meanwhile. */
    int64_t now_ms = clock_monotonic_ms(), term_ms = (int64_t)lease->line.ms;
    if (!clock->measured_ms || now_ms - clock->measured_ms > CLOCK_REMEASURE_MS)
        measure_clock(clock, dir);
    return now_ms - first_seen_ms(clock, lease->line.token) <= term_ms &&
           now_ms + clock->offset_ms - lease->written_ms <= term_ms + clock->max_skew_ms;
}

static bool is_held_by(const struct lease_file *lease, const struct lease_holder *holder) {
    return text_equals(lease->line.holder.text, holder->text);
}

/* Finds the node that is taking `lease` over, or "". A third node may in turn be taking over that
 * node's claim, so this follows the chain of claims to the last that has not expired. */
static bool read_claimant(struct lease_clock *clock, const struct safe_dir *dir, const char *leaf,
                          struct lease_file lease, struct lease_holder *ret_claimant) {
    *ret_claimant = (struct lease_holder){0};
    for (int depth = 0; lease.exists && depth < MAX_DEAD_CLAIMS; depth++) {
        if (!read_lease(dir, claim_file_name(leaf, lease.line.token).text, &lease)) return false;
        if (is_live(clock, dir, &lease)) *ret_claimant = lease.line.holder;
    }
    return true;
}

/* One attempt to change a lease. Whether it worked is learnt by reading the lease again, since NFS
 * may report that a link or a rename failed when only the answer was lost. */
struct lease_attempt {
    struct lease_clock *clock;
    const struct safe_dir *dir;
    const struct lease_holder *self;
    uint64_t token;
    struct file_name file;
};

static bool link_attempt(const struct lease_attempt *attempt, const char *leaf) {
    int fd = attempt->dir->fd;
    return linkat(fd, attempt->file.text, fd, leaf, 0) == 0 || errno == EEXIST;
}

/* Replaces `old` with the attempt's file, or only removes `old`, unless another node is first. */
/* NOLINTNEXTLINE(misc-no-recursion): to MAX_DEAD_CLAIMS */
static bool replace_lease(struct lease_attempt *attempt, const char *leaf,
                          const struct lease_file *old, bool removes, int depth) {
    const struct safe_dir *dir = attempt->dir;
    struct file_name claim = claim_file_name(leaf, old->line.token);
    struct lease_file claimant, current;
    if (depth == MAX_DEAD_CLAIMS) {
        errno = ELOOP;
        return false;
    }
    if (!link_attempt(attempt, claim.text) || !read_lease(dir, claim.text, &claimant)) return false;
    /* A claim that has expired is taken over, and so is our own from an attempt that failed. */
    if (claimant.exists && claimant.line.token != attempt->token &&
        (is_held_by(&claimant, attempt->self) || !is_live(attempt->clock, dir, &claimant))) {
        if (!replace_lease(attempt, claim.text, &claimant, false, depth + 1)) return false;
        if (!read_lease(dir, claim.text, &claimant)) return false;
    }
    if (claimant.line.token != attempt->token) return true;

    bool ok = read_lease(dir, leaf, &current);
    if (ok && current.exists && current.line.token == old->line.token) {
        ok = (removes ? unlinkat(dir->fd, leaf, 0)
                      : renameat(dir->fd, claim.text, dir->fd, leaf)) == 0;
        if (ok && !removes) return true;
    }
    safe_dir_unlink(dir, claim.text);
    return ok;
}

/* With 0 for `ms`, the attempt is to remove the lease. */
static bool try_change(struct lease_attempt *attempt, const char *leaf,
                       const struct lease_file *old, uint64_t ms) {
    char line[96];
    attempt->token = random_token();
    text_format(line, sizeof line, "%s %016" PRIx64 " %" PRIu64 "\n", attempt->self->text,
                attempt->token, ms ? ms : REMOVAL_MS);
    if (!safe_dir_write(attempt->dir, slice_of_text(line), false, &attempt->file)) return false;
    bool ok = old->exists ? replace_lease(attempt, leaf, old, !ms, 0) : link_attempt(attempt, leaf);
    safe_dir_unlink(attempt->dir, attempt->file.text);
    return ok;
}

bool lease_file_take(struct lease_clock *clock, const struct safe_dir *dir,
                     const struct lease_holder *self, uint64_t ms,
                     struct lease_holder *ret_holder) {
    struct file_name leaf = lease_file_name(dir);
    struct lease_attempt attempt = {.clock = clock, .dir = dir, .self = self};
    struct lease_file lease;
    for (unsigned round = 0;; round++) {
        if (!read_lease(dir, leaf.text, &lease)) return false;
        bool is_won = round && lease.exists && lease.line.token == attempt.token;
        bool needs_renewal = self && is_held_by(&lease, self);
        if (is_won || (!needs_renewal && is_live(clock, dir, &lease))) {
            *ret_holder = lease.line.holder;
            return true;
        }
        if (!self || round == MAX_ROUNDS) break;
        clock_sleep_ms(round);
        if (!try_change(&attempt, leaf.text, &lease, ms)) return false;
    }
    /* Another node may be slow to take the lease over, or have died doing so. A call that only
     * reads must name that node too, or a daemon that waits for it would stop waiting at once. */
    if (!read_claimant(clock, dir, leaf.text, lease, ret_holder)) return false;
    if (!self) return true;
    bool has_competitor = *ret_holder->text && !text_equals(ret_holder->text, self->text);
    errno = EBUSY;
    return has_competitor;
}

bool lease_file_release(struct lease_clock *clock, const struct safe_dir *dir,
                        const struct lease_holder *self) {
    struct file_name leaf = lease_file_name(dir);
    struct lease_attempt attempt = {.clock = clock, .dir = dir, .self = self};
    struct lease_file lease;
    if (!read_lease(dir, leaf.text, &lease)) return false;
    return !is_held_by(&lease, self) || try_change(&attempt, leaf.text, &lease, 0);
}

void lease_file_remove_expired(struct lease_clock *clock, const struct safe_dir *dir,
                               const char *leaf) {
    struct lease_holder collector;
    text_format(collector.text, sizeof collector.text, "%016" PRIx64, random_token());
    struct lease_attempt attempt = {.clock = clock, .dir = dir, .self = &collector};
    struct lease_file lease;
    if (read_lease(dir, leaf, &lease) && lease.exists && !is_live(clock, dir, &lease))
        try_change(&attempt, leaf, &lease, 0);
}
