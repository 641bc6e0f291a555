/* Registered programs as rows of the database. Eviction does not touch them. */
#pragma once

#include "cache/db/db.h"
#include "proto/limits.h"

void programs_put(struct db *db, const char *name, struct slice definition);

/* Returns whether there was such a program. */
bool programs_delete(struct db *db, const char *name);
void programs_clear(struct db *db);
uint64_t programs_count(struct db *db);

/* Returns the definition; NULL if there is none, or it does not match its checksum. */
struct block *programs_get(struct db *db, const char *name, bool *ret_damaged);

struct provenance signer_of_program(struct db *db, const char *name);
void signer_set_program(struct db *db, const char *name, const struct provenance *provenance);

struct program_row {
    int64_t number, registered_us;
    char name[LIMIT_PROGRAM_NAME + 1];
    uint64_t size;
    bool is_damaged;
};

/* Reads the first program whose row number is at least `from`. False if there is none. */
bool programs_read(struct db *db, int64_t from, struct program_row *ret_program);
