#include "cache/store/entry_inputs.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "cache/store/blobs.h"

/* `expected` may be NULL. */
static bool load_part(struct record *record, enum role role, const struct digest *expected) {
    struct digest digest;
    if (record->parts[role]) return true;
    struct block *part = blob_get(record->db, rows_part(record->db, record->row, role), &digest);
    if (part && expected && !digest_equals(&digest, expected))
        block_drop(part);
    else
        record->parts[role] = part;
    return record->parts[role];
}

bool record_open(struct record *record, struct db *db, int64_t row) {
    *record = (struct record){.db = db, .row = row};
    if (!load_part(record, ROLE_REQUEST, NULL)) return false;
    struct reader in = reader_of(block_slice(record->parts[ROLE_REQUEST]));
    record->source_digest = digest_from(reader_take(&in, DIGEST_SIZE));
    record->headers_digest = digest_from(reader_take(&in, DIGEST_SIZE));
    return request_decode(reader_take(&in, in.left), &record->request);
}

bool record_load_deps(struct record *record) {
    return record->deps.deps || (load_part(record, ROLE_DEPS, NULL) &&
                                 deps_decode(block_slice(record->parts[ROLE_DEPS]), &record->deps));
}

bool record_load_texts(struct record *record) {
    if (record->source) return true;
    if (!load_part(record, ROLE_SOURCE, &record->source_digest) ||
        !load_part(record, ROLE_HEADERS, &record->headers_digest))
        return false;
    struct slice source = block_slice(record->parts[ROLE_SOURCE]);
    struct text_list headers = {.items = block_slice(record->parts[ROLE_HEADERS])};
    struct reader in = reader_of(headers.items);
    for (; in.left && !in.bad; headers.count++) reader_text(&in);
    bool is_link = record->request.flags & REQUEST_LINK;
    struct reader inputs = reader_of(is_link ? source : (struct slice){0});
    while (link_input_next(&inputs, &(struct link_input){0})) continue;
    if (in.bad || headers.count % 2 || inputs.bad) return false;

    record->source = must(strndup((const char *)source.at, is_link ? 0 : source.size));
    record->request.source = record->source;
    record->request.headers = headers;
    if (is_link) record->request.inputs = source;
    return true;
}

void record_close(struct record *record) {
    for (size_t i = 0; i < ROLE_COUNT; i++) block_drop(record->parts[i]);
    free(record->deps.deps);
    free(record->source);
    *record = (struct record){0};
}

struct block *record_file(const struct record *record, const struct dep *dep) {
    return blob_get(record->db, blob_find(record->db, &dep->digest), &(struct digest){0});
}

static int against_path(const void *key, const void *dep) {
    const struct slice *path = key;
    const char *other = ((const struct dep *)dep)->path;
    int order = strncmp((const char *)path->at, other, path->size);
    return order ? order : -(other[path->size] != '\0');
}

const struct dep *record_dep_at(const struct record *record, const char *path) {
    /* Folders with longer paths cannot be looked at, and trying each would take quadratic time. */
    for (size_t length = strlen(path); length && record->deps.count;
         length = least(length - 1, PATH_MAX)) {
        if (path[length] && path[length] != '/') continue;
        const struct dep *dep =
            bsearch(&(struct slice){(const uint8_t *)path, length}, record->deps.deps,
                    record->deps.count, sizeof *dep, against_path);
        if (dep) return !path[length] || dep->kind == DEP_ABSENT ? dep : NULL;
    }
    return NULL;
}
