/* kiln: finds the command, reads its flags, and runs it or prints its help. */
#include <errno.h>

#include "client/cli/service.h"
#include "client/lib/compile.h"

/* These are defined in cmd/. */
extern const struct command run_command, env_command, compile_command, link_command,
    register_command, ls_command, show_command, why_command, stats_command, top_command, rm_command,
    clear_command, gc_command, pin_command, unpin_command, verify_command, export_command,
    import_command, push_command, warm_command, doctor_command, config_command, keygen_command,
    stop_command;

static const struct command *const commands[] = {
    &run_command,    &env_command,    &compile_command, &link_command,  &register_command,
    &ls_command,     &show_command,   &why_command,     &stats_command, &top_command,
    &rm_command,     &clear_command,  &gc_command,      &pin_command,   &unpin_command,
    &verify_command, &export_command, &import_command,  &push_command,  &warm_command,
    &doctor_command, &config_command, &keygen_command,  &stop_command};

/* What other tools call these commands, for suggestions. */
static const struct {
    const char *word, *command;
} synonyms[] = {{"list", "ls"},          {"remove", "rm"},     {"delete", "rm"},
                {"status", "stats"},     {"info", "show"},     {"explain", "why"},
                {"prune", "gc"},         {"purge", "clear"},   {"check", "verify"},
                {"fsck", "verify"},      {"build", "compile"}, {"upload", "push"},
                {"version", "--version"}};

static void print_overview(FILE *out) {
    fputs("Usage: kiln COMMAND [ARGUMENTS]\n\n"
          "Compiles CUDA source through NVRTC once, for every process that asks.\n\nCommands:\n",
          out);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(out, "  %-9s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\n`kiln COMMAND --help` tells more. `kiln --version` also shows which NVRTC is found.\n"
          "\nSettings, which kiln.conf can also hold; `kiln help settings` tells more:\n",
          out);
    for (enum setting each = 0; each < SETTING_COUNT; each++) {
        const struct setting_info *info = &setting_table[each];
        fprintf(out, "  %-21s %s", info->variable, info->help);
        fprintf(out, info->default_value ? " (default %s)\n" : "\n", info->default_value);
    }
    fputs("\nExit status: 0 done, 1 the source does not compile or link, 2 wrong usage, 3 anything "
          "else.\n",
          out);
}

static void print_command_help(const struct command *command) {
    printf("Usage: %s\n", command->synopsis);
    help_print_paragraphs(stdout, command->description);
    help_print_flags(stdout, command->flags);
    printf("\nExample:\n  %s\n", command->example);
}

static void print_settings_help(void) {
    for (enum setting each = 0; each < SETTING_COUNT; each++) {
        const struct setting_info *info = &setting_table[each];
        if (setting_groups[each].title) {
            printf("%s%s:\n", each ? "\n" : "", setting_groups[each].title);
            help_print_paragraphs(stdout, setting_groups[each].description);
            putchar('\n');
        }
        char names[64];
        struct buffer help = BUFFER_UP_TO(MIB);
        text_format(names, sizeof names, "%s, %s", info->name, info->variable);
        text_append(&help, "%s\n", info->help);
        if (info->default_value) text_append(&help, "The default is %s. ", info->default_value);
        if (info->details) buffer_append_string(&help, info->details);
        help_print_term(stdout, names, buffer_string(&help));
        buffer_free(&help);
    }
}

static void print_labelled(const char *label, const char *text) {
    fputs(label, stdout);
    log_printable(stdout, text);
    putchar('\n');
}

static void print_version(void) {
    struct error err;
    printf("kiln %s\n", kiln_version());
    const struct toolkit *toolkit = toolkit_find(NULL, &err);
    if (!toolkit) {
        print_labelled("", err.text);
        return;
    }
    printf("NVRTC %s", toolkit->nvrtc.version);
    print_labelled(": ", toolkit->nvrtc.library);
    for (struct text_list options = list_built(&toolkit->include_options); options.count;)
        print_labelled("headers: ", list_next(&options) + strlen("-I"));
    struct compiler linker;
    if (linker_find(NULL, &linker, &err)) print_labelled("nvJitLink: ", linker.library);
}

static const struct command *find_command(const char *name) {
    struct suggestion suggestion = {.typed = name};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (text_equals(name, commands[i]->name)) return commands[i];
        suggestion_offer(&suggestion, commands[i]->name);
    }
    for (size_t i = 0; i < COUNT_OF(synonyms); i++)
        if (text_equals(name, synonyms[i].word)) suggestion.best = synonyms[i].command;
    log_line("there is no command \"%s\"%s", name,
             suggestion.best ? text_of_suggestion(suggestion.best).text : "; see `kiln --help`");
    return NULL;
}

static void warn_of_settings(void) {
    struct buffer warnings = BUFFER_UP_TO(MIB);
    list_setting_warnings(&warnings);
    for (const char *line = buffer_string(&warnings); *line; line += strcspn(line, "\n") + 1)
        log_line("warning: %.*s", (int)strcspn(line, "\n"), line);
    buffer_free(&warnings);
}

static bool check_operands(const struct command *command, const struct arguments *arguments,
                           struct report *report) {
    if (arguments->operand_count < command->min_operands)
        return usage_error(report, "%s needs to be told which", command->name);
    for (size_t i = 0; i < arguments->operand_count; i++) {
        const char *operand = arguments->operands[i];
        /* A shell variable that is not set must not come to mean every entry. */
        if (!*operand) return usage_error(report, "an argument is empty");
        if (i == command->max_operands)
            return usage_error(report, "\"%.80s\" is one argument too many", operand);
    }
    return true;
}

/* Picks the user whose cache the command works on, and warns of what it will not see. */
static void choose_cache(const struct command *command, const struct arguments *arguments) {
    if (has_flag(arguments, &flag_user)) {
        query_set_user(flag_number(arguments, &flag_user));
        return;
    }
    if (!flags_contain(command->flags, &flag_user) || has_flag(arguments, &flag_remote)) return;
    struct error reason;
    if (service_is_partial(&reason)) log_line("warning: %s", reason.text);
    cJSON *users = command->covers_all_users ? NULL : service_list_users(arguments);
    if (cJSON_GetArraySize(users) > 1)
        log_line("warning: this covers only root's own entries; add --user NAME for another's");
    cJSON_Delete(users);
}

static void print_json_report(struct report *report, bool ok) {
    json_add_flag(report->root, "ok", ok);
    json_add_error(report->root, ok ? &(struct error){ERROR_NONE} : &report->err);
    char *text = json_format(report->root);
    /* If a list was printed, the object is open already. */
    printf("%s%s\n", report->list_name ? "]," : "{", text + 1);
    free(text);
}

static enum exit_status run_with_report(const struct command *command,
                                        const struct arguments *arguments) {
    struct report report = {.as_json = arguments_mention(arguments, "--json"),
                            .root = json_new_object(),
                            .err = arguments->error,
                            .status = arguments->error.code ? EXIT_USAGE : EXIT_OTHER,
                            .progress = progress_begin()};
    bool ok = !report.err.code && check_operands(command, arguments, &report);
    if (ok) {
        choose_cache(command, arguments);
        ok = command->report(arguments, &report);
    }
    if (!report_begin_text(&report)) print_json_report(&report, ok);
    fflush(stdout);
    cJSON_Delete(report.root);
    answer_free(&report.answer);
    if (ok) return EXIT_DONE;
    if (report.status == EXIT_USAGE) return print_usage_error(arguments, report.err.text);
    log_line("%s", report.err.text);
    return report.status;
}

static enum exit_status run_command_line(const struct command *command,
                                         const struct arguments *arguments) {
    if (arguments_mention(arguments, "--help") || arguments_mention(arguments, "-h")) {
        print_command_help(command);
        return EXIT_DONE;
    }
    /* doctor has both kinds of warning in its report, and config the second. */
    if (command != &doctor_command) warn_of_settings();
    enum exit_status status =
        command->run ? command->run(arguments) : run_with_report(command, arguments);
    if (command != &doctor_command && command != &config_command) warn_of_daemon_settings();
    return status;
}

/* `topic` is a command's name, "settings" or NULL. */
static enum exit_status print_help(const char *topic) {
    if (!topic) {
        print_overview(stdout);
    } else if (text_equals(topic, "settings")) {
        print_settings_help();
    } else {
        const struct command *command = find_command(topic);
        if (!command) return EXIT_USAGE;
        print_command_help(command);
    }
    return EXIT_DONE;
}

static enum exit_status dispatch(char **argv) {
    const char *name = argv[0];
    if (!name) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    if (text_equals(name, "--version")) {
        print_version();
        return EXIT_DONE;
    }
    if (text_equals(name, "--help") || text_equals(name, "-h") || text_equals(name, "help"))
        return print_help(argv[1]);
    const struct command *command = find_command(name);
    if (!command) return EXIT_USAGE;
    struct arguments arguments;
    arguments_parse(argv, command->flags, command->style, &arguments);
    enum exit_status status = run_command_line(command, &arguments);
    arguments_free(&arguments);
    return status;
}

int main(int argc, char **argv) {
    enum exit_status status = dispatch(argc ? argv + 1 : argv);
    kiln_disconnect();
    if (fflush(stdout) == 0 && !ferror(stdout)) return (int)status;
    log_line("cannot write the output: %s", strerror(errno));
    return EXIT_OTHER;
}
