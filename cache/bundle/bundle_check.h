/* What a database from elsewhere must be like before it is used. Its checksum only shows that it is
 * as its maker left it, and the maker may mean harm. Flaws become the database's fault. */
#pragma once

#include "cache/db/db.h"

/* Each page is used once, and the indexes agree with the tables, so that every scan ends. */
void bundle_check_file(struct db *db);

/* As bundle_check_file; also the schema is Kiln's, and each value has its column's type and a sane
 * size. Call it before any statement that names a table. */
void bundle_check(struct db *db);

/* Fails if checking every entry would unpack far more than a file of this size ever holds. */
bool bundle_check_expansion(struct db *db, uint64_t file_size, struct error *err);
