/* Asking the daemon about its cache. */
#pragma once

#include "client/cli/report.h"

struct answer {
    cJSON *json;
    struct slice bytes;
    struct block *payload;
};

/* From now on, questions are about this user's entries. Before any thread is started. */
void ask_about_user(uint64_t user);

cJSON *question_new(const char *action);

/* As ask_quietly, for the counts. */
bool ask_stats(bool zeroes, struct answer *ret_answer, struct error *err);

/* For any thread. Free the answer whatever the result. */
bool ask_quietly(const cJSON *question, struct slice bytes, struct answer *ret_answer,
                 struct error *err);

/* The same, and warns once of whatever the daemon says is missing from its answers. */
bool ask(const cJSON *question, struct slice bytes, struct answer *ret_answer,
         struct report *report);
void answer_free(struct answer *answer);

/* Ids and patterns, as a question's bytes. */
struct buffer words_encode(struct text_list words);
struct buffer word_encode(const char *word);

/* Takes the question. Gives the answer's JSON, or NULL. */
cJSON *ask_once(cJSON *question, struct report *report);

/* A walk through the entries that a command's words and filters pick. */
struct walk {
    cJSON *question;
    struct buffer words;
    const char *doing; /* if set, progress is shown */
    uint64_t total, seen;
    struct answer page;
    bool has_failed;
};

/* Add to the question before the first page. End the walk whatever the result. */
bool walk_begin(struct walk *walk, const char *action, const struct arguments *arguments,
                struct report *report);

/* Gets the next page. False at the end, or on failure; the last page is then still there. */
bool walk_next(struct walk *walk, struct report *report);
#define WALK_ENTRIES(walk) json_member((walk)->page.json, "entries")

/* Returns whether it went well. */
bool walk_end(struct walk *walk);
