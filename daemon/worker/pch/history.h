/* What this worker has learnt about recent sets of includes. It only steers choices between ways of
 * compiling that give the same result. */
#pragma once

#include "cache/digest.h"
#include "daemon/worker/pch/reasons.h"
#include "proto/list.h"

struct includes_record {
    struct digest key; /* pch_keys.includes */
    unsigned requests;

    /* A source with these includes will likely read the same paths, and one round trip for all of
     * them is far cheaper than one each. */
    struct list_builder read_paths;

    bool probes_std_headers; /* with __has_include, before it needs one */
    bool embeds_name;        /* a PCH would put its maker's name into other programs' symbols */

    /* After a compile has had to be repeated without a PCH, the next attempt is simpler. */
    bool avoids_deferring, avoids_code;

    /* The failures of the simplest attempts, and the requests since PCHs were given up. */
    unsigned failures, skipped;
    struct pch_reason failure;

    struct digest refused_plans[8]; /* of PCHs that were not made, for fear that none is used */
    unsigned refused_count;
    struct includes_record *prev, *next;
};

/* Finds or adds a record in the list, which has the latest use first. It lasts until the next call.
 */
struct includes_record *history_find(struct includes_record **history, const struct digest *key);
