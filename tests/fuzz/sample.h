/* Sound values of each kind, for seeds and for tests to spoil. Each is the same every time. */
#pragma once

#include "cache/db/entry_table.h"

struct text_list sample_list(const char *const items[]); /* NULL-ended; it is never freed */
#define LIST(...) sample_list((const char *const[]){__VA_ARGS__, NULL})

/* Two compiles that differ in every field, and a link. */
#define SAMPLES 3

struct compile_request sample_request(int which);
void sample_outputs(struct buffer *out, int which);
void sample_deps(struct buffer *out, int which);
void sample_files(struct buffer *out, int which); /* as in OP_FILES, for its DEP_CONTENT paths */
void sample_definition(struct buffer *out);

/* A cubin with two kernels. It has a build id and dynamic strings too, as a library would. */
void sample_elf(struct buffer *out);

/* Stores an entry as a compile would, and returns its row; 0 if a part is malformed. */
int64_t sample_insert(struct db *db, const struct compile_request *request, struct slice outputs,
                      struct slice deps, struct slice files);

/* Adds an entry for each sample, and a program. */
void sample_fill(struct db *db);

/* Appends a bundle of those, without its digest. `edit` may be NULL. */
void sample_bundle(struct buffer *out, void (*edit)(sqlite3 *db, struct slice how),
                   struct slice how);

/* Writes the bytes and their digest. */
void sample_write_with_digest(const char *path, struct slice bytes);
