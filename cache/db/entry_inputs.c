#include "cache/db/entry_inputs.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "cache/db/blobs.h"

/* `expected` may be NULL. */
static bool load_part(struct entry_inputs *entry_inputs, enum role role,
                      const struct digest *expected) {
    struct digest digest;
    if (entry_inputs->parts[role]) return true;
    struct block *part = blob_get(
        entry_inputs->db, entry_table_part(entry_inputs->db, entry_inputs->row, role), &digest);
    if (part && expected && !digest_equals(&digest, expected))
        block_unref(part);
    else
        entry_inputs->parts[role] = part;
    return entry_inputs->parts[role];
}

bool entry_inputs_open(struct entry_inputs *entry_inputs, struct db *db, int64_t row) {
    *entry_inputs = (struct entry_inputs){.db = db, .row = row};
    if (!load_part(entry_inputs, ROLE_REQUEST, NULL)) return false;
    struct reader in = reader_of(block_slice(entry_inputs->parts[ROLE_REQUEST]));
    entry_inputs->source_digest = digest_from(reader_take(&in, DIGEST_SIZE));
    entry_inputs->headers_digest = digest_from(reader_take(&in, DIGEST_SIZE));
    return request_decode(reader_take(&in, in.left), &entry_inputs->request);
}

bool entry_inputs_load_deps(struct entry_inputs *entry_inputs) {
    return entry_inputs->deps.deps ||
           (load_part(entry_inputs, ROLE_DEPS, NULL) &&
            deps_decode(block_slice(entry_inputs->parts[ROLE_DEPS]), &entry_inputs->deps));
}

bool entry_inputs_load_texts(struct entry_inputs *entry_inputs) {
    if (entry_inputs->source) return true;
    if (!load_part(entry_inputs, ROLE_SOURCE, &entry_inputs->source_digest) ||
        !load_part(entry_inputs, ROLE_HEADERS, &entry_inputs->headers_digest))
        return false;
    struct slice source = block_slice(entry_inputs->parts[ROLE_SOURCE]);
    struct text_list headers = {.items = block_slice(entry_inputs->parts[ROLE_HEADERS])};
    struct reader in = reader_of(headers.items);
    for (; in.left && !in.bad; headers.count++) reader_text(&in);
    bool is_link = entry_inputs->request.flags & REQUEST_LINK;
    struct reader inputs = reader_of(is_link ? source : (struct slice){0});
    while (link_input_next(&inputs, &(struct link_input){0})) continue;
    if (in.bad || headers.count % 2 || inputs.bad) return false;

    entry_inputs->source = must(strndup((const char *)source.at, is_link ? 0 : source.size));
    entry_inputs->request.source = entry_inputs->source;
    entry_inputs->request.headers = headers;
    if (is_link) entry_inputs->request.inputs = source;
    return true;
}

void entry_inputs_close(struct entry_inputs *entry_inputs) {
    for (size_t i = 0; i < ROLE_COUNT; i++) block_unref(entry_inputs->parts[i]);
    free(entry_inputs->deps.deps);
    free(entry_inputs->source);
    *entry_inputs = (struct entry_inputs){0};
}

struct block *entry_inputs_file(const struct entry_inputs *entry_inputs, const struct dep *dep) {
    return blob_get(entry_inputs->db, blob_find(entry_inputs->db, &dep->digest),
                    &(struct digest){0});
}

static int against_path(const void *key, const void *dep) {
    const struct slice *path = key;
    const char *other = ((const struct dep *)dep)->path;
    int order = strncmp((const char *)path->at, other, path->size);
    return order ? order : -(other[path->size] != '\0');
}

const struct dep *entry_inputs_dep_at(const struct entry_inputs *entry_inputs, const char *path) {
    /* Directories with longer paths cannot be looked at, and trying each would take quadratic time.
     */
    for (size_t length = strlen(path); length && entry_inputs->deps.count;
         length = min_u64(length - 1, PATH_MAX)) {
        if (path[length] && path[length] != '/') continue;
        const struct dep *dep =
            bsearch(&(struct slice){(const uint8_t *)path, length}, entry_inputs->deps.deps,
                    entry_inputs->deps.count, sizeof *dep, against_path);
        if (dep) return !path[length] || dep->kind == DEP_ABSENT ? dep : NULL;
    }
    return NULL;
}
