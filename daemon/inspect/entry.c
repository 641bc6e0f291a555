/* Sends a whole entry, for the client to show or to compile again. */
#include <stdlib.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"
#include "cache/db/entry_table.h"
#include "daemon/inspect/inspect.h"

static void add_dependencies(cJSON *object, const struct dep_set *set) {
    cJSON *list = json_add_array(object, "dependencies");
    for (const struct dep *dep = set->deps; dep < set->deps + set->count; dep++) {
        cJSON *item = json_append_object(list);
        json_add_text(item, "path", dep->path);
        json_add_text(item, "state", dep_state(dep));
        if (dep->kind != DEP_CONTENT) continue;
        json_add_count(item, "size", dep->size);
        describe_id(item, "digest", &dep->digest);
    }
}

/* The answer that would give this dependency again. It lacks FILE_SETTLED, so that no
 * stat cache keeps its made-up status. */
static struct file_answer answer_for(const struct dep_set *set, const struct dep *dep) {
    if (dep->kind == DEP_ABSENT) return (struct file_answer){.status.error = dep->detail};
    uint64_t mtime_s = dep->mtime_s == DEP_UNTIMED ? 0 : (uint64_t)dep->mtime_s;
    return (struct file_answer){
        .status = {.inode = text_hash(TEXT_HASH_START, set->deps[dep->same_as].path),
                   .size = dep->size,
                   .mtime_ns = (int64_t)(mtime_s * NS_PER_SECOND),
                   .mode = dep->kind == DEP_PRESENT ? dep->detail : S_IFREG | S_IRUSR},
        .read_error = dep->kind == DEP_UNREADABLE ? dep->detail : 0};
}

static bool attach_files(struct buffer *out, const struct entry_inputs *inputs) {
    const struct dep_set *set = &inputs->deps;
    for (const struct dep *dep = set->deps; dep < set->deps + set->count && !out->error; dep++) {
        struct file_answer answer = answer_for(set, dep);
        struct block *content = dep->kind == DEP_CONTENT ? entry_inputs_file(inputs, dep) : NULL;
        if (dep->kind == DEP_CONTENT && !content) return false;
        answer.content = block_slice(content);
        buffer_text(out, dep->path);
        file_answer_encode(out, &answer);
        block_unref(content);
    }
    return true;
}

static bool attach(struct inspection *inspection, const struct entry_row *row,
                   struct entry_inputs *inputs, const struct entry *entry) {
    if (!entry_inputs_load_deps(inputs) || (row->has_texts && !entry_inputs_load_texts(inputs)))
        return false;
    struct buffer *out = &inspection->attached, request = BUFFER_UP_TO(out->limit);
    request_encode(&request, &inputs->request);
    buffer_bytes(out, buffer_slice(&request));
    buffer_bytes(out, block_slice(entry->outputs));
    buffer_free(&request);
    if (json_flag(inspection->asked, "dependencies"))
        add_dependencies(inspection->answer, &inputs->deps);
    return !row->has_texts || !json_flag(inspection->asked, "files") || attach_files(out, inputs);
}

static void add_distrust(struct inspection *inspection, const struct entry *entry) {
    struct error why = {0};
    keyring_check_trust(&inspection->query.profile->keyring, &entry->provenance, &why);
    json_add_text(inspection->answer, "untrusted", why.code ? why.text : NULL);
}

static bool fetch_entry(struct inspection *inspection, struct store *store) {
    struct text_list words;
    if (!inspection_words(inspection, &words)) return false;
    struct entry_row *row = entry_list_pick(
        store_db_chain(store), words.count ? list_next(&words) : "", false, &inspection->err);
    if (!row) return false;
    describe_row(inspection->answer, row);
    json_add_text(inspection->answer, "reason", row->reason);
    json_add_text(inspection->answer, "why", row->why);
    struct entry_inputs inputs;
    struct entry *entry = entry_table_load_one(row->db, row->number);
    bool ok = entry_inputs_open(&inputs, row->db, row->number) && entry &&
              attach(inspection, row, &inputs, entry);
    if (ok)
        add_distrust(inspection, entry);
    else
        error_set(&inspection->err, ERROR_STORE, "%.12s is damaged; run `kiln verify --repair`",
                  digest_hex(&row->id).text);
    entry_inputs_close(&inputs);
    entry_unref(entry);
    free(row);
    return ok;
}

const struct action entry_action = {"entry", .work = fetch_entry};
