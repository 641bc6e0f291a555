#include "client/cli/cli.h"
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

static bool print_lines(const struct env_format *format, const char *const *names,
                        struct error *err) {
    for (const char *const *name = names; *name; name++)
        if (has_control_character(must(getenv(*name))))
            return fail(err, ERROR_INVALID, "%s would hold a control character; use --json", *name);
    for (; *names; names++) print_variable(format, *names, must(getenv(*names)));
    return true;
}

static void print_json(const char *const *names) {
    cJSON *object = json_new_object();
    for (; *names; names++) json_add_text(object, *names, must(getenv(*names)));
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
    if (!format || arguments->error.code || arguments->operand_count || arguments->use_count > 1)
        return print_usage_error(arguments,
                                 "env takes --json, or --format with sh, docker or plain");
    struct error err;
    const char *const *names = preload_set_variables(&err);
    bool ok = names != NULL;
    if (ok && has_flag(arguments, &flag_json_variables))
        print_json(names);
    else if (ok)
        ok = print_lines(format, names, &err);
    if (!ok) log_line("%s", err.text);
    return ok ? EXIT_DONE : EXIT_OTHER;
}

const struct command env_command = {
    .name = "env",
    .summary = "print the variables that `kiln run` sets",
    .synopsis = "kiln env [--format FORMAT | --json]",
    .description =
        "Prints the variables that give every program started under them Kiln's cache. What they "
        "hold now is kept.",
    .example = "eval \"$(kiln env)\"",
    .flags = FLAGS(&flag_format, &flag_json_variables),
    .run = run};
