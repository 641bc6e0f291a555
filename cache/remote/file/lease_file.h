/* Leases in a shared directory, with neither locks nor trust in the nodes' clocks.
 *
 * A lease is the file NAME-lease, with the line "HOLDER TOKEN MS". It never changes, and no two
 * have the same token. A free lease is taken with link(), which only one node can win. To renew,
 * take over or release one, first link the claim NAME-lease-TOKEN, then see that the lease still
 * has that token, and only then rename the claim over it. A claim is a lease too, so one whose
 * maker died is taken over in the same way.
 *
 * A lease has expired once this node has watched it for MS, or the file system's own clock says
 * that it is so old.
 *
 * Failures leave their cause in errno, and the call may be made again. */
#pragma once

#include "cache/remote/common/backend.h"
#include "cache/remote/file/safe_dir.h"

#define LEASE_SUFFIX "-lease"

struct lease_line {
    struct lease_holder holder;
    uint64_t token, ms;
};

bool lease_line_parse(const char *text, struct lease_line *ret_line);

/* What a connection knows of the file system's clock, and when it saw each lease. Starts zeroed. */
struct lease_clock {
    bool is_read_only;
    int64_t measured_ms; /* when the next two were measured, by the monotonic clock */
    int64_t offset_ms;   /* from that clock to the file system's */
    int64_t max_skew_ms; /* how far another node's stamp may be from that */
    struct {
        uint64_t token;
        int64_t since_ms;
    } seen[256];
    size_t seen_count;
};

/* As remote_lease and remote_release. */
bool lease_file_take(struct lease_clock *clock, const struct safe_dir *dir,
                     const struct lease_holder *self, uint64_t ms, struct lease_holder *ret_holder);
bool lease_file_release(struct lease_clock *clock, const struct safe_dir *dir,
                        const struct lease_holder *self);

/* Removes the lease or claim `leaf` if it has expired. */
void lease_file_remove_expired(struct lease_clock *clock, const struct safe_dir *dir,
                               const char *leaf);
