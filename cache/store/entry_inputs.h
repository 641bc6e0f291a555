/* What made a stored entry, read a part at a time. */
#pragma once

#include "cache/store/entry_table.h"

struct record {
    struct db *db;
    int64_t row;
    struct compile_request request; /* without its texts, until they are loaded */
    struct digest source_digest, headers_digest;
    struct dep_set deps; /* empty until it is loaded */

    struct block *parts[ROLE_COUNT];
    char *source;
};

/* These fail if the part is damaged or missing. Close the record whatever the result. */
bool record_open(struct record *record, struct db *db, int64_t row);
bool record_load_deps(struct record *record);

/* The source or a link's inputs, and the in-memory headers. */
bool record_load_texts(struct record *record);
void record_close(struct record *record);

/* What was read at a DEP_CONTENT path; NULL if that is not kept. */
struct block *record_file(const struct record *record, const struct dep *dep);

/* The dependency at `path`, or the absent folder that hides it; NULL if there is neither. */
const struct dep *record_dep_at(const struct record *record, const char *path);
