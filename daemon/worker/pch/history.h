/* What this worker has learnt about recent sets of includes. It only steers choices between ways of
 * compiling that give the same result. */
#pragma once

#include "cache/digest.h"
#include "cache/source/prelude.h"
#include "daemon/worker/pch/reasons.h"
#include "proto/list.h"

struct includes_record {
    struct digest key; /* pch_keys.includes */
    unsigned requests;

    /* A source with these includes will likely read the same paths, and one round trip for all of
     * them is far cheaper than one each. */
    struct list_builder read_paths;

    bool probes_std_headers; /* with __has_include, before it needs one */

    /* After compiles have had to be repeated without a PCH, the next attempts are simpler. */
    struct pch_caution {
        bool avoids_deferring, avoids_code;
        bool needs_own_pch; /* one made with the program's own name and lines */
        unsigned failures;  /* of the simplest attempts */
        unsigned requests;  /* since the latest failure */
        struct pch_reason reason;
    } caution;
    unsigned refused_uses; /* in a row */

    struct digest refused_plans[8]; /* of PCHs that were not made, for fear that none is used */
    unsigned refused_count;
    struct includes_record *prev, *next;
};

/* Finds or adds a record in the list, which has the latest use first. It lasts until the next call.
 */
struct includes_record *history_find(struct includes_record **history, const struct digest *key);

void history_note_request(struct includes_record *record);

/* An attempt with a PCH has failed, though the request compiles. The prelude is marked as it was.
 */
void history_note_failure(struct includes_record *record, const struct pch_reason *reason,
                          const struct prelude *prelude);
bool history_has_given_up(const struct includes_record *record);

/* Whether the plan has been refused before. If not, it now has. */
bool history_repeats_plan(struct includes_record *record, const struct digest *plan);
