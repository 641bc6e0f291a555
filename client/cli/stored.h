/* An entry as the daemon gives it: its request, its outputs, and the files that it saw. */
#pragma once

#include "client/cli/query.h"
#include "proto/files.h"
#include "proto/message.h"

struct stored_file {
    const char *path;
    struct file_answer answer;
};

struct stored_entry {
    struct query_answer answer;
    struct compile_request request;
    struct outputs outputs;
    struct slice encoded_outputs;
    struct stored_file *files; /* ordered by path */
    size_t file_count;
};

enum { STORED_DEPENDENCIES = 1 << 0, STORED_FILES = 1 << 1 };

/* For any thread. Free `ret_stored` whatever the result. */
bool stored_entry_fetch(const char *word, unsigned extras, struct stored_entry *ret_stored,
                        struct error *err);
void stored_entry_free(struct stored_entry *stored);

/* NULL if the entry has no file at `path`. */
const struct stored_file *stored_file_at(const struct stored_entry *stored, const char *path);

/* Whether the compiler opened the file, so that the answer has its content or its error. */
bool stored_was_opened(const struct stored_file *file);
