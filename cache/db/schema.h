/* The tables, indexes and triggers of a store or bundle. */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>

/* Creates a bundle, or a store of format 1. */
extern const char schema_script[];

/* Adds what a store of format 2 has besides. */
extern const char schema_signers_script[];

enum schema_match {
    SCHEMA_OURS,
    SCHEMA_OTHER,   /* it differs, or is too damaged or too large to read */
    SCHEMA_UNKNOWN, /* an I/O error or a lack of memory stopped the comparison */
};

/* Compares the database's schema with what the scripts create. Takes a bounded time for any file.
 */
enum schema_match schema_check(sqlite3 *sqlite, bool has_signers);
