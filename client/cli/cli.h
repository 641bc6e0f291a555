/* The commands of `kiln`, and what they share. */
#pragma once

#include <kiln.h>

#include "base/error.h"
#include "proto/json.h"

enum exit_status { EXIT_DONE, EXIT_SOURCE, EXIT_USAGE, EXIT_OTHER };

struct arguments;
struct report;

struct command {
    const char *name, *summary, *help, *example;

    /* A command either reads its own arguments, of which the first is its name, ... */
    enum exit_status (*run)(int argc, char **argv);
    bool takes_command; /* whose own arguments are not for Kiln to read */

    /* ... or has them read for it, and its errors and JSON printed. */
    bool (*report)(const struct arguments *arguments, struct report *report);
    uint64_t flags;        /* bits of enum flag */
    bool covers_all_users; /* for root on the service; others need --user */
    size_t min_operands, max_operands;
};

extern const struct command compile_command, link_command, register_command, run_command,
    env_command, ls_command, show_command, why_command, stats_command, top_command, rm_command,
    clear_command, gc_command, pin_command, unpin_command, verify_command, export_command,
    import_command, warm_command, doctor_command, config_command, keygen_command, stop_command;

/* Whether `flag` is among the arguments before any "--". */
bool cli_has_flag(int argc, char **argv, const char *flag);

/* Prints the complaint and where to find help. */
enum exit_status print_usage_error(const struct command *command, const char *message);

/* Says so if the usual daemon had to be passed over. */
void warn_of_fallback(void);

/* Says which of the user's settings the daemon has other values for, if any. */
void warn_of_daemon_settings(void);

/* Appends a line for each mistake in kiln.conf, and each variable that is nearly a setting. */
void list_setting_warnings(struct buffer *lines);

/* `error` and `error_code`, which are null for ERROR_NONE. */
void json_add_error(cJSON *object, const struct error *err);

/* With no control character left raw. Free the result. */
char *json_format(const cJSON *value);

/* Prints one line, and frees the value. */
void json_print(cJSON *value);
