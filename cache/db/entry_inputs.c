#include "cache/db/entry_inputs.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "cache/db/blobs.h"
#include "proto/tools/tool.h"

/* `expected` may be NULL. */
static bool load_part(struct entry_inputs *inputs, enum role role, const struct digest *expected) {
    if (inputs->parts[role]) return true;
    struct digest digest;
    struct block *part =
        blob_get(inputs->db, entry_table_part(inputs->db, inputs->row, role), &digest);
    if (part && expected && !digest_equals(&digest, expected)) {
        block_unref(part);
        return false;
    }
    inputs->parts[role] = part;
    return part;
}

bool entry_inputs_open(struct entry_inputs *inputs, struct db *db, int64_t row) {
    *inputs = (struct entry_inputs){.db = db, .row = row};
    if (!load_part(inputs, ROLE_REQUEST, NULL)) return false;
    struct reader in = reader_of(block_slice(inputs->parts[ROLE_REQUEST]));
    inputs->source_digest = digest_from(reader_take(&in, DIGEST_SIZE));
    inputs->headers_digest = digest_from(reader_take(&in, DIGEST_SIZE));
    return request_decode(reader_take(&in, in.left), &inputs->request);
}

bool entry_inputs_load_deps(struct entry_inputs *inputs) {
    if (inputs->deps.deps) return true;
    return load_part(inputs, ROLE_DEPS, NULL) &&
           deps_decode(block_slice(inputs->parts[ROLE_DEPS]), &inputs->deps);
}

bool entry_inputs_load_texts(struct entry_inputs *inputs) {
    if (inputs->source) return true;
    if (!load_part(inputs, ROLE_SOURCE, &inputs->source_digest) ||
        !load_part(inputs, ROLE_HEADERS, &inputs->headers_digest))
        return false;
    struct slice source = block_slice(inputs->parts[ROLE_SOURCE]);
    struct text_list headers = {.items = block_slice(inputs->parts[ROLE_HEADERS])};
    struct reader in = reader_of(headers.items);
    for (; in.left && !in.bad; headers.count++) reader_text(&in);
    bool is_link = !tool_of(&inputs->request)->takes_source;
    struct reader link_inputs = reader_of(is_link ? source : (struct slice){0});
    while (link_input_next(&link_inputs, &(struct link_input){0})) continue;
    if (in.bad || headers.count % 2 || link_inputs.bad) return false;

    inputs->source = must(strndup((const char *)source.at, is_link ? 0 : source.size));
    inputs->request.source = inputs->source;
    inputs->request.headers = headers;
    if (is_link) inputs->request.inputs = source;
    return true;
}

void entry_inputs_close(struct entry_inputs *inputs) {
    for (size_t i = 0; i < ROLE_COUNT; i++) block_unref(inputs->parts[i]);
    free(inputs->deps.deps);
    free(inputs->source);
    *inputs = (struct entry_inputs){0};
}

struct block *entry_inputs_file(const struct entry_inputs *inputs, const struct dep *dep) {
    return blob_get(inputs->db, blob_find(inputs->db, &dep->digest), &(struct digest){0});
}

const struct dep *entry_inputs_dep_at(const struct entry_inputs *inputs, const char *path) {
    /* No directory is longer than PATH_MAX, and trying every prefix would take quadratic time. */
    for (size_t length = strlen(path); length && inputs->deps.count;
         length = min_u64(length - 1, PATH_MAX)) {
        if (path[length] && path[length] != '/') continue;
        const struct dep *dep = deps_find(&inputs->deps, path, length);
        if (dep) return !path[length] || dep->kind == DEP_ABSENT ? dep : NULL;
    }
    return NULL;
}
