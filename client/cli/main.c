/* kiln: picks the command. */
#include <errno.h>
#include <string.h>

#include "base/log.h"
#include "base/settings.h"
#include "base/text.h"
#include "client/cli/cli.h"
#include "client/lib/link.h"

static const struct command *const commands[] = {&compile_command, &link_command, &register_command,
                                                 &run_command,     &env_command,  &stats_command,
                                                 &stop_command};

static void print_help(FILE *out) {
    fputs("Usage: kiln COMMAND [ARGUMENTS]\n\n"
          "Compiles CUDA source through NVRTC once, for every process that asks.\n\nCommands:\n",
          out);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(out, "  %-9s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\n`kiln COMMAND --help` tells more. `kiln --version` also shows which NVRTC is found.\n"
          "\nSettings:\n",
          out);
    for (const struct setting_info *each = setting_table; each < setting_table + SETTING_COUNT;
         each++) {
        fprintf(out, "  %-19s %s", each->variable, each->help);
        fprintf(out, each->fallback ? " (default %s)\n" : "\n", each->fallback);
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
    printf("NVRTC %s", toolkit->version);
    print_labelled(": ", toolkit->library);
    for (struct text_list options = list_built(&toolkit->include_options); options.count;)
        print_labelled("headers: ", list_next(&options) + strlen("-I"));
    struct linker linker;
    if (linker_find(NULL, &linker, &err)) print_labelled("nvJitLink: ", linker.library);
}

static bool asks_for_help(const struct command *command, int argc, char **argv) {
    int own = 1;
    while (own < argc && (!command->takes_command || *argv[own] == '-')) own++;
    return cli_has_flag(own, argv, "--help") || cli_has_flag(own, argv, "-h");
}

static enum exit_status dispatch(int argc, char **argv) {
    if (argc == 0) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (!text_equals(argv[0], commands[i]->name)) continue;
        if (!asks_for_help(commands[i], argc, argv)) return commands[i]->run(argc, argv);
        fputs(commands[i]->help, stdout);
        return EXIT_DONE;
    }
    if (text_equals(argv[0], "--version")) {
        print_version();
    } else if (text_equals(argv[0], "--help") || text_equals(argv[0], "-h") ||
               text_equals(argv[0], "help")) {
        print_help(stdout);
    } else {
        log_line("there is no command \"%s\"; see `kiln --help`", argv[0]);
        return EXIT_USAGE;
    }
    return EXIT_DONE;
}

int main(int argc, char **argv) {
    enum exit_status status = dispatch(argc - 1, argv + 1);
    kiln_disconnect();
    if (fflush(stdout) == 0 && !ferror(stdout)) return (int)status;
    log_line("cannot write the output: %s", strerror(errno));
    return EXIT_OTHER;
}
