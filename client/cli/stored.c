#include "client/cli/stored.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static bool decode(struct stored_entry *stored) {
    struct reader in = reader_of(stored->answer.bytes);
    struct slice request = reader_bytes(&in);
    stored->encoded_outputs = reader_bytes(&in);
    struct buffer files = BUFFER_UP_TO(GIB);
    struct file_answers answers = {UINT32_MAX, in};
    while (answers.records.left && !answers.records.bad) {
        struct stored_file file = {.path = reader_text(&answers.records)};
        if (file_answers_next(&answers, &file.answer)) buffer_append(&files, &file, sizeof file);
    }
    stored->files = (struct stored_file *)files.at;
    stored->file_count = files.size / sizeof *stored->files;
    return !answers.records.bad && !files.error && request_decode(request, &stored->request) &&
           outputs_decode(stored->encoded_outputs, &stored->outputs);
}

bool stored_entry_fetch(const char *word, unsigned extras, struct stored_entry *ret_stored,
                        struct error *err) {
    cJSON *query = query_new("entry");
    json_add_flag(query, "dependencies", extras & STORED_DEPENDENCIES);
    json_add_flag(query, "files", extras & STORED_FILES);
    *ret_stored = (struct stored_entry){0};
    bool ok = query_try(query, (const char *[]){word, NULL}, &ret_stored->answer, err) &&
              (decode(ret_stored) || fail(err, ERROR_PROTOCOL, "the daemon's entry is malformed"));
    cJSON_DeleteItemFromObjectCaseSensitive(ret_stored->answer.json, "notices");
    return ok;
}

void stored_entry_free(struct stored_entry *stored) {
    answer_free(&stored->answer);
    free(stored->files);
}

static int compare_with_path(const void *path, const void *file) {
    return strcmp(path, ((const struct stored_file *)file)->path);
}

const struct stored_file *stored_file_at(const struct stored_entry *stored, const char *path) {
    if (!stored->file_count) return NULL;
    return bsearch(path, stored->files, stored->file_count, sizeof *stored->files,
                   compare_with_path);
}

bool stored_was_opened(const struct stored_file *file) {
    return file->answer.status.mode & S_IRUSR;
}
