/* The outcome of a command, which is printed as it goes for people, or as one JSON object. */
#pragma once

#include "client/cli/cli.h"
#include "client/cli/terminal.h"

struct report {
    bool as_json;
    cJSON *root; /* report_end adds `ok`, `error` and `error_code` */
    struct error err;
    enum exit_status status; /* of a failure: EXIT_OTHER unless the command sets another */
    struct progress progress;

    const char *list_name;
    uint64_t listed;
};

/* The report starts with the arguments' error, if they have one. */
struct report report_begin(const struct arguments *arguments);
enum exit_status report_end(struct report *report, const struct arguments *arguments, bool ok);

/* For `return usage_error(...)`. */
#define usage_error(report, ...) \
    ((report)->status = EXIT_USAGE, fail(&(report)->err, ERROR_INVALID, __VA_ARGS__))

/* A report has one list at most. Each item is printed at once, so the list can be of any length. */
void report_begin_list(struct report *report, const char *name);

/* With --json, prints the item. Otherwise returns true, and the caller prints it for people. */
bool report_item(struct report *report, const cJSON *item);

/* Erases the progress line, and returns whether the output is text for people. */
bool report_begin_text(struct report *report);

/* Prints nothing with --json. */
PRINTF_LIKE(2) void report_printf(struct report *report, const char *format, ...);

/* Moves the object's members to the report. */
void report_merge(struct report *report, cJSON *object);
