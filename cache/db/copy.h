/* Copying entries between databases, to export, import and salvage them. Each entry is checked on
 * the way, since others come to share its blobs. Callers open and end the transactions. */
#pragma once

#include "cache/db/db.h"

struct copier {
    struct db *to;
    bool with_texts;
    bool resets_usage; /* a copy counts as just used, and has no hits, pin or reason */
    bool pins;
    const struct keyring *keyring; /* of the client that it copies for; may be NULL */

    uint64_t copied, present, programs, programs_kept, programs_untrusted;
    const char *problem; /* of the last entry that was refused */
};

/* Copies the whole entry or, if it is damaged, nothing. An entry that is there already gains the
 * parts that it lacks, or is replaced if the copy is better trusted. */
bool copy_entry(struct copier *copier, struct db *from, int64_t row);

/* Skips untrusted programs and those whose name is taken; `programs_kept` counts the names that are
 * taken by another definition. False if any program is damaged. */
bool copy_programs(struct copier *copier, struct db *from);
