#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "client/cli/cli.h"
#include "client/cli/preload.h"

/* A line is: start, name, joint, the value with `escape` before each `special` letter, end. */
static const struct env_format {
    const char *name, *start, *joint, *special, *escape, *after_escape, *end;
} formats[] = {
    {"sh", "export ", "='", "'", "'\\", "'", "'"},
    {"docker", "ENV ", "=\"", "\"\\$", "\\", "", "\""},
    {"plain", "", "=", "", "", "", ""},
};

static void print_variable(const struct env_format *format, const char *name, const char *value) {
    printf("%s%s%s", format->start, name, format->joint);
    for (; *value; value++) {
        if (strchr(format->special, *value))
            printf("%s%c%s", format->escape, *value, format->after_escape);
        else
            putchar(*value);
    }
    puts(format->end);
}

static bool has_control_character(const char *text) {
    while ((uint8_t)*text >= ' ' && *text != '\x7f') text++;
    return *text;
}

static bool print_lines(const struct env_format *format, struct preload *preload,
                        struct error *err) {
    struct preload_variable *end = preload->variables + preload->count;
    for (struct preload_variable *each = preload->variables; each < end; each++)
        if (has_control_character(buffer_string(&each->value)))
            return fail(err, ERROR_INVALID, "%s would hold a control character; use --json",
                        each->name);
    for (struct preload_variable *each = preload->variables; each < end; each++)
        print_variable(format, each->name, buffer_string(&each->value));
    return true;
}

static bool print_json(struct preload *preload) {
    cJSON *object = must(cJSON_CreateObject());
    for (size_t i = 0; i < preload->count; i++)
        json_add_text(object, preload->variables[i].name,
                      buffer_string(&preload->variables[i].value));
    json_print(object);
    return true;
}

static const struct env_format *choose_format(int argc, char **argv) {
    const char *name = argc == 1 ? "sh" : argc == 2 ? text_after(argv[1], "--format=") : NULL;
    if (argc == 3 && text_equals(argv[1], "--format")) name = argv[2];
    for (size_t i = 0; name && i < COUNT_OF(formats); i++)
        if (text_equals(name, formats[i].name)) return &formats[i];
    return NULL;
}

static enum exit_status run(int argc, char **argv) {
    bool as_json = argc == 2 && text_equals(argv[1], "--json");
    const struct env_format *format = choose_format(argc, argv);
    if (!format && !as_json)
        return print_usage_error(&env_command,
                                 "env takes --json, or --format with sh, docker or plain");
    struct preload preload;
    struct error err;
    bool ok = preload_plan(&preload, &err) &&
              (format ? print_lines(format, &preload, &err) : print_json(&preload));
    preload_free(&preload);
    if (!ok) log_line("%s", err.text);
    return ok ? EXIT_DONE : EXIT_OTHER;
}

const struct command env_command = {
    .name = "env",
    .summary = "print the variables that `kiln run` sets",
    .help =
        "Usage: kiln env [--format sh|docker|plain | --json]\n"
        "\n"
        "Prints the variables that give every program started under them Kiln's cache. What they\n"
        "hold now is kept.\n"
        "\n"
        "  sh      export lines, for a shell or a job script; the default\n"
        "  docker  ENV lines, for a Dockerfile\n"
        "  plain   NAME=VALUE, for `docker run --env-file`\n",
    .example = "  eval \"$(kiln env)\"\n",
    .run = run};
