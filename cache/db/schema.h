/* The tables, indexes and triggers of a store or bundle. docs/store.md describes them. */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>

/* All of a bundle, and of a store of format 1. */
extern const char schema_script[];

/* What a store has besides, since format 2. */
extern const char schema_signers_script[];

enum schema_match {
    SCHEMA_OURS,
    SCHEMA_OTHER,   /* it differs, or is too damaged or too large to read */
    SCHEMA_UNKNOWN, /* an I/O error or a lack of memory stopped the comparison */
};

/* Whether the database has exactly what the first script makes, or both. Its time is bounded for
 * any file. */
enum schema_match schema_check(sqlite3 *sqlite, bool has_signers);
