/* Queries to the daemon about its cache. */
#pragma once

#include "client/cli/cli.h"
#include "proto/files.h"
#include "proto/message.h"

/* Makes later queries about this user's entries. Call it before any thread is started. */
void query_set_user(uint64_t user);

/* Each function that sends a query also frees it. */
cJSON *query_new(const char *action);

/* `words` are ids and patterns that end with NULL, or NULL for a query that takes none. Free the
 * answer whatever the result. For any thread. */
bool query_try(cJSON *query, const char *const *words, struct query_answer *ret_answer,
               struct error *err);
bool query_stats(bool zeroes, struct query_answer *ret_answer, struct error *err);
void answer_free(struct query_answer *answer);

/* These also warn, once, of whatever the daemon says is missing from its answers. The answer is the
 * report's, until the next of these calls. query_send returns its JSON, or NULL on failure. */
cJSON *query_send(cJSON *query, const char *const *words, struct report *report);
bool query_upload(uint64_t position, struct slice bytes, struct report *report);

/* `kiln warm` has an --arch of its own, and so calls that filter --from. */
extern const struct flag flag_arch, flag_from, flag_compiler, flag_older_than, flag_newer_than,
    flag_larger_than, flag_pinned, flag_failed;
#define FILTERS_BUT_ARCH                                                                 \
    &flag_compiler, &flag_older_than, &flag_newer_than, &flag_larger_than, &flag_pinned, \
        &flag_failed
#define FILTERS &flag_arch, FILTERS_BUT_ARCH

extern const struct flag flag_remote;
extern const struct flag_type size_type;

/* Adds the flag's number to the query, if the flag was given. */
void query_add_number(cJSON *query, const char *name, const struct arguments *arguments,
                      const struct flag *flag);

bool has_filter(const struct arguments *arguments);
bool picks_entries(const struct arguments *arguments); /* by id, pattern or filter */

/* A walk, page by page, through the entries that a command's operands and filters pick. */
struct entry_walk {
    cJSON *query;
    const char *const *words;
    const char *activity; /* if set, progress is shown */
    uint64_t total, seen;
    struct query_answer page;
    bool has_failed;
};

/* The caller may add to the query before the first page. A failure shows in walk_end. */
struct entry_walk walk_begin(const char *action, const struct arguments *arguments,
                             struct report *report);

/* Gets the next page. False at the end, or on failure; the last page is then still there. */
bool walk_next(struct entry_walk *walk, struct report *report);
#define WALK_ENTRIES(walk) json_member((walk)->page.json, "entries")

/* Returns whether every step of the walk succeeded. */
bool walk_end(struct entry_walk *walk);

struct stored_file {
    const char *path;
    struct file_answer answer;
};

/* An entry as the daemon gives it: its request, its outputs, and the files that it saw. */
struct stored_entry {
    struct query_answer answer;
    struct compile_request request;
    struct outputs outputs;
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
