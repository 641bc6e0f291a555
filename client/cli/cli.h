/* What a command of `kiln` declares, and what all commands share. */
#pragma once

#include <inttypes.h>
#include <kiln.h>
#include <stdlib.h>

#include "base/flags.h"
#include "base/fs.h"
#include "base/log.h"
#include "base/settings.h"
#include "client/cli/terminal.h"

enum exit_status { EXIT_DONE, EXIT_SOURCE, EXIT_USAGE, EXIT_OTHER };

struct query_answer {
    cJSON *json;
    struct slice bytes; /* in the payload */
    struct block *payload;
};

/* The outcome of a command, which is printed as it goes for people, or as one JSON object. */
struct report {
    bool as_json;
    cJSON *root; /* main.c adds `ok`, `error` and `error_code` */
    struct error err;
    enum exit_status status; /* of a failure: EXIT_OTHER unless the command sets another */
    struct progress progress;
    struct query_answer answer; /* the latest from the daemon */

    const char *list_name;
    uint64_t listed;
};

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

/* The texts are the command's help, and through that its page of the reference manual. */
struct command {
    const char *name, *summary, *synopsis;
    const char *description; /* a paragraph a line, each wrapped when it is printed */
    const char *example;
    const struct flag *const *flags;
    enum flag_style style;

    /* Most commands fill in a report, and main.c prints their errors and their JSON. */
    bool (*report)(const struct arguments *arguments, struct report *report);
    size_t min_operands, max_operands;
    bool covers_all_users; /* when root runs it on the system service without --user */

    /* A command with output of its own has this instead, and reports `arguments->error` itself. */
    enum exit_status (*run)(const struct arguments *arguments);
};

extern const struct flag flag_json, flag_user;

/* Prints the message and where to find the command's help. Returns EXIT_USAGE. */
enum exit_status print_usage_error(const struct arguments *arguments, const char *message);

bool is_stdin(const char *path);
bool is_stdout(const char *path); /* false for NULL */
const char *input_name(const char *path);

/* Warns if the usual daemon had to be passed over. */
void warn_of_fallback(void);

/* Warns if the daemon has other values for some of the user's settings. */
void warn_of_daemon_settings(void);

/* The value that the daemon of these `stats` runs with, if a new daemon would have another value.
 * Otherwise NULL. */
const char *daemon_setting_if_different(const cJSON *stats, enum setting setting);

/* Appends a line for each mistake in kiln.conf, and each variable that is nearly a setting. */
void list_setting_warnings(struct buffer *lines);

/* Adds `error` and `error_code`, which are null for ERROR_NONE. */
void json_add_error(cJSON *object, const struct error *err);

/* Leaves no control character raw. Free the result. */
char *json_format(const cJSON *value);

/* Prints one line, and frees the value. */
void json_print(FILE *stream, cJSON *value);
