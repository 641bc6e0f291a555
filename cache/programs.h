/* Registered programs as rows of the database. Eviction does not touch them. */
#pragma once

#include "cache/db.h"

void programs_put(struct db *db, const char *name, struct slice definition);

/* Whether there was one. */
bool programs_delete(struct db *db, const char *name);

/* NULL if there is none, or it does not match its checksum. */
struct block *programs_get(struct db *db, const char *name, bool *ret_damaged);
