/* Copying entries between databases, to export, import and salvage them. Each is checked on the
 * way, since its blobs come to be shared with others. Callers open and end the transactions. */
#pragma once

#include "cache/db/db.h"

struct copier {
    struct db *to;
    bool with_texts;
    bool resets_usage; /* as just used, with no hits, pin or past */
    bool pins;
    const struct keyring *keyring; /* of the client that it copies for; may be NULL */

    uint64_t copied, present, programs, programs_kept, programs_untrusted;
    const char *problem; /* of the last entry that was refused */
};

/* Copies all of it or, if it is damaged, none. One that is there already gains what it lacks,
 * or is replaced if this one is better trusted. */
bool copy_entry(struct copier *copier, struct db *from, int64_t row);

/* One whose name is taken is not copied, and counts as kept if it differs. Nor is one that the
 * keyring does not trust. False if any is damaged. */
bool copy_programs(struct copier *copier, struct db *from);
