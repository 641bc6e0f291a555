/* The provenance of the entries and programs in a database. A store keeps it in the `signer`
 * columns, and all that a bundle holds has the provenance of the bundle. */
#pragma once

#include "cache/db/db.h"

/* The `why` of an entry that was not compiled here. In a row of format 1, these texts are the only
 * sign of that, so they must not change. */
#define WHY_FETCHED "it came from the shared tier"
#define WHY_IMPORTED "it came in a bundle"

/* After an error of the database, these return PROVENANCE_UNSIGNED. */
struct provenance signer_of_entry(struct db *db, int64_t row);
struct provenance signer_of_program(struct db *db, const char *name);

/* These do nothing to a bundle. The row must be new. */
void signer_set_entry(struct db *db, int64_t row, const struct provenance *provenance);
void signer_set_program(struct db *db, const char *name, const struct provenance *provenance);
