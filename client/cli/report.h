/* The outcome of a command, which is printed as it goes for people, or as one JSON object. */
#pragma once

#include "client/cli/flags.h"
#include "client/cli/progress.h"
#include "client/cli/terminal.h"

struct report {
    bool as_json;
    cJSON *root; /* gains `ok`, `error` and `error_code` */
    struct error err;
    enum exit_status status; /* of a failure: EXIT_OTHER unless it is set */
    struct progress progress;

    const char *list_name;
    uint64_t listed;
};

enum exit_status report_run(const struct command *command, int argc, char **argv);

/* For `return usage_error(...)`. */
#define usage_error(report, ...) \
    ((report)->status = EXIT_USAGE, fail(&(report)->err, ERROR_INVALID, __VA_ARGS__))

/* A report has one list at most. Its items are printed at once, so that it can be of any length. */
void report_begin_list(struct report *report, const char *name);

/* Returns whether it is for the caller to print, for people. */
bool report_item(struct report *report, const cJSON *item);

/* Whether the rest is for people, and the way is clear to print it. */
bool report_begin_text(struct report *report);

/* Moves the object's members to the report. */
void report_merge(struct report *report, cJSON *object);
