#include "client/cli/cli.h"
#include "client/cli/client_caches.h"
#include "client/cli/preload.h"

static const struct flag flag_format = {
    "--format", "FORMAT",
    .help = "one of sh, docker or plain\n"
            "The default, sh, gives export lines for a shell or a job script. docker gives ENV "
            "lines for a Dockerfile, and plain gives NAME=VALUE for `docker run --env-file`."};
static const struct flag flag_json_variables = {"--json",
                                                .help = "print the variables as one JSON object"};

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

static bool print_lines(const struct env_format *format, struct text_list names,
                        struct error *err) {
    struct text_list unchecked = names;
    for (const char *name; (name = list_next(&unchecked));)
        if (has_control_character(must(getenv(name))))
            return fail(err, ERROR_INVALID, "%s would hold a control character; use --json", name);
    for (const char *name; (name = list_next(&names));)
        print_variable(format, name, must(getenv(name)));
    return true;
}

static void print_json(struct text_list names) {
    cJSON *object = json_new_object();
    for (const char *name; (name = list_next(&names));)
        json_add_text(object, name, must(getenv(name)));
    json_print(stdout, object);
}

static const struct env_format *find_format(const char *name) {
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (text_equals(name, formats[i].name)) return &formats[i];
    return NULL;
}

static enum exit_status run(const struct arguments *arguments) {
    const char *name = flag_text(arguments, &flag_format);
    const struct env_format *format = find_format(name ? name : "sh");
    bool as_json = has_flag(arguments, &flag_json_variables);
    if (!format || arguments->error.code || arguments->operand_count || (name && as_json))
        return print_usage_error(arguments,
                                 "env takes --json, or --format with sh, docker or plain");
    struct error err;
    struct list_builder names = LIST_BUILDER_UP_TO(MIB);
    if (has_flag(arguments, &flag_keep_client_caches)) client_caches_keep();
    bool ok = preload_set_variables(&names, &err);
    if (ok && as_json)
        print_json(list_built(&names));
    else if (ok)
        ok = print_lines(format, list_built(&names), &err);
    list_builder_free(&names);
    if (!ok) log_line("%s", err.text);
    return ok ? EXIT_DONE : EXIT_OTHER;
}

const struct command env_command = {
    .name = "env",
    .summary = "print the variables that `kiln run` sets",
    .synopsis = "kiln env [--format FORMAT | --json] [--keep-client-caches]",
    .description =
        "Prints the variables that give every program started under them Kiln's cache. What they "
        "hold now is kept.",
    .example = "eval \"$(kiln env)\"",
    .flags = FLAGS(&flag_format, &flag_json_variables, &flag_keep_client_caches),
    .run = run};
