/* The commands of `kiln`, and what they share. */
#pragma once

#include <cjson/cJSON.h>
#include <kiln.h>

#include "base/error.h"

enum exit_status { EXIT_DONE, EXIT_SOURCE, EXIT_USAGE, EXIT_OTHER };

struct command {
    const char *name, *summary, *help;

    /* argv[0] is the command's name. */
    enum exit_status (*run)(int argc, char **argv);
    bool takes_command; /* whose own arguments are not for Kiln to read */
};

extern const struct command compile_command, link_command, register_command, run_command,
    env_command, stats_command, stop_command;

/* Whether `flag` is among the arguments before any "--". */
bool cli_has_flag(int argc, char **argv, const char *flag);

/* Prints the complaint and where to find help. */
enum exit_status cli_misuse(const struct command *command, const char *complaint);

/* Says so if the usual daemon had to be passed over. */
void cli_warn_of_fallback(void);

/* Any bytes may be given: what is not UTF-8 is replaced. NULL text is JSON's null. */
void json_add_text(cJSON *object, const char *name, const char *text);

/* `error` and `error_code`, which are null for ERROR_NONE. */
void json_add_error(cJSON *object, const struct error *err);

/* Prints one line, and frees the value. */
void json_print(cJSON *value);
