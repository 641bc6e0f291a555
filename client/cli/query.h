/* Asking the daemon about its cache. */
#pragma once

#include "client/cli/report.h"

struct query_answer {
    cJSON *json;
    struct slice bytes;
    struct block *payload;
};

/* From now on, questions are about this user's entries. Before any thread is started. */
void query_set_user(uint64_t user);

cJSON *query_new(const char *action);

/* As query_try, for the counts. */
bool query_stats(bool zeroes, struct query_answer *ret_answer, struct error *err);

/* For any thread. Free the answer whatever the result. */
bool query_try(const cJSON *query, struct slice bytes, struct query_answer *ret_answer,
               struct error *err);

/* The same, and warns once of whatever the daemon says is missing from its answers. */
bool query_send(const cJSON *query, struct slice bytes, struct query_answer *ret_answer,
                struct report *report);
void answer_free(struct query_answer *answer);

/* Ids and patterns, as a question's bytes. */
struct buffer words_encode(struct text_list words);
struct buffer word_encode(const char *word);

/* Takes the question. Gives the answer's JSON, or NULL. */
cJSON *query_json(cJSON *query, struct report *report);

/* A walk through the entries that a command's words and filters pick. */
struct entry_walk {
    cJSON *query;
    struct buffer words;
    const char *activity; /* if set, progress is shown */
    uint64_t total, seen;
    struct query_answer page;
    bool has_failed;
};

/* Add to the question before the first page. End the walk whatever the result. */
bool walk_begin(struct entry_walk *walk, const char *action, const struct arguments *arguments,
                struct report *report);

/* Gets the next page. False at the end, or on failure; the last page is then still there. */
bool walk_next(struct entry_walk *walk, struct report *report);
#define WALK_ENTRIES(walk) json_member((walk)->page.json, "entries")

/* Returns whether it went well. */
bool walk_end(struct entry_walk *walk);
