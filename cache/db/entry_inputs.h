/* The request and files that made a stored entry, read a part at a time. */
#pragma once

#include "cache/db/entry_table.h"

struct entry_inputs {
    struct db *db;
    int64_t row;
    struct compile_request request; /* without its texts, until they are loaded */
    struct digest source_digest, headers_digest;
    struct dep_set deps; /* empty until it is loaded */

    struct block *parts[ROLE_COUNT];
    char *source;
};

/* These fail if the part is damaged or missing. Close the inputs whatever the result. */
bool entry_inputs_open(struct entry_inputs *inputs, struct db *db, int64_t row);
bool entry_inputs_load_deps(struct entry_inputs *inputs);

/* Loads the source (or a link's inputs) and the in-memory headers. */
bool entry_inputs_load_texts(struct entry_inputs *inputs);
void entry_inputs_close(struct entry_inputs *inputs);

/* What was read at a DEP_CONTENT path; NULL if that is not kept. */
struct block *entry_inputs_file(const struct entry_inputs *inputs, const struct dep *dep);

/* The dependency at `path`, or the absent directory that hides it; NULL if there is neither. */
const struct dep *entry_inputs_dep_at(const struct entry_inputs *inputs, const char *path);
