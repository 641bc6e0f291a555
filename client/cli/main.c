/* kiln: picks the command. */
#include <errno.h>
#include <string.h>

#include "base/log.h"
#include "base/settings.h"
#include "base/suggest.h"
#include "client/cli/report.h"
#include "client/lib/link.h"

static const struct command *const commands[] = {
    &run_command,    &env_command,    &compile_command, &link_command,  &register_command,
    &ls_command,     &show_command,   &why_command,     &stats_command, &top_command,
    &rm_command,     &clear_command,  &gc_command,      &pin_command,   &unpin_command,
    &verify_command, &export_command, &import_command,  &warm_command,  &doctor_command,
    &config_command, &keygen_command, &stop_command};

/* What other tools call them. */
static const struct {
    const char *word;
    const struct command *command;
} synonyms[] = {{"list", &ls_command},      {"remove", &rm_command},    {"delete", &rm_command},
                {"status", &stats_command}, {"info", &show_command},    {"explain", &why_command},
                {"prune", &gc_command},     {"purge", &clear_command},  {"check", &verify_command},
                {"fsck", &verify_command},  {"build", &compile_command}};

static void print_help(FILE *out) {
    fputs("Usage: kiln COMMAND [ARGUMENTS]\n\n"
          "Compiles CUDA source through NVRTC once, for every process that asks.\n\nCommands:\n",
          out);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(out, "  %-9s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\n`kiln COMMAND --help` tells more. `kiln --version` also shows which NVRTC is found.\n"
          "\nSettings, which kiln.conf can also hold:\n",
          out);
    for (const struct setting_info *each = setting_table; each < setting_table + SETTING_COUNT;
         each++) {
        fprintf(out, "  %-21s %s", each->variable, each->help);
        fprintf(out, each->default_value ? " (default %s)\n" : "\n", each->default_value);
    }
    fputs("\nExit status: 0 done, 1 the source does not compile or link, 2 wrong usage, 3 anything "
          "else.\n",
          out);
}

static void print_labelled(const char *label, const char *text) {
    printf("%s", label);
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

static bool asks_for_help(const struct command *command, int argc, char **argv) {
    int own = 1;
    while (own < argc && (!command->takes_command || *argv[own] == '-')) own++;
    return cli_has_flag(own, argv, "--help") || cli_has_flag(own, argv, "-h");
}

static void print_command_help(const struct command *command) {
    fputs(command->help, stdout);
    if (command->report) flags_print_help(command);
    printf("\nExample:\n%s", command->example);
}

static const struct command *find_command(const char *name) {
    struct suggestion suggestion = {.typed = name};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (text_equals(name, commands[i]->name)) return commands[i];
        suggestion_offer(&suggestion, commands[i]->name);
    }
    for (size_t i = 0; i < COUNT_OF(synonyms); i++)
        if (text_equals(name, synonyms[i].word)) suggestion.best = synonyms[i].command->name;
    if (text_equals(name, "version")) suggestion.best = "--version";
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

static enum exit_status dispatch(int argc, char **argv) {
    if (argc == 0) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    if (text_equals(argv[0], "--version")) {
        print_version();
        return EXIT_DONE;
    }
    bool helps = text_equals(argv[0], "--help") || text_equals(argv[0], "-h") ||
                 text_equals(argv[0], "help");
    if (helps && argc == 1) {
        print_help(stdout);
        return EXIT_DONE;
    }
    const struct command *command = find_command(argv[helps]);
    if (!command) return EXIT_USAGE;
    if (helps || asks_for_help(command, argc, argv)) {
        print_command_help(command);
        return EXIT_DONE;
    }
    if (command != &doctor_command) warn_of_settings();
    enum exit_status status =
        command->run ? command->run(argc, argv) : report_run(command, argc, argv);
    /* These two show the differences in their reports. */
    if (command != &doctor_command && command != &config_command) warn_of_daemon_settings();
    return status;
}

int main(int argc, char **argv) {
    enum exit_status status = dispatch(argc - 1, argv + 1);
    kiln_disconnect();
    if (fflush(stdout) == 0 && !ferror(stdout)) return (int)status;
    log_line("cannot write the output: %s", strerror(errno));
    return EXIT_OTHER;
}
