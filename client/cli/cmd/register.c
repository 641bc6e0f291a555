#include "client/cli/compile_args.h"
#include "proto/limits.h"

static const struct flag flag_program = {
    "--program", "NAME", .help = "give the name with a flag, as `kiln compile` does"};
static const struct flag flag_target = {
    "--arch", "ARCH", .help = "keep one architecture with it; `kiln compile` can give it others",
    .repeats = true, .allows_empty = true};
static const struct flag flag_remove = {"--remove", .help = "remove the program of that name"};

static bool check(const struct compile_args *args, const char *name, size_t file_count,
                  struct error *err) {
    if (!name || file_count != (args->remove ? 0 : 1))
        return fail(err, ERROR_INVALID,
                    args->remove ? "--remove takes just a name" : "give a name and one file");
    if (compile_args_arch_count(args) > 1)
        return fail(err, ERROR_INVALID,
                    "a program keeps one architecture; `kiln compile` can give it others");
    return true;
}

/* Removes the program if `file` is NULL. */
static bool update_program(const struct compile_args *args, const char *name, const char *file,
                           struct error *err) {
    struct buffer text = BUFFER_UP_TO(LIMIT_REQUEST);
    struct text_list archs = list_built(&args->archs);
    const char **options = must(list_to_array(list_built(&args->options)));
    kiln_source source = KILN_SOURCE_INIT;
    source.flags = args->source_flags;
    source.arch = list_next(&archs);
    source.options = options;
    source.option_count = args->options.count;
    bool ok = !file || input_read_source(file, &text, &source, err);
    if (ok) {
        kiln_error cause;
        kiln_status status =
            file ? kiln_register(name, &source, &cause) : kiln_unregister(name, &cause);
        if (status) ok = fail(err, (enum error_code)cause.code, "%s", cause.text);
    }
    free(options);
    buffer_free(&text);
    return ok;
}

static void print_json(const char *name, const struct error *err) {
    cJSON *root = json_new_object();
    json_add_flag(root, "ok", !err->code);
    json_add_text(root, "name", name);
    json_add_error(root, err);
    json_print(stdout, root);
}

static enum exit_status run(const struct arguments *arguments) {
    struct compile_args args;
    struct error err = {ERROR_NONE};
    bool parsed = compile_args_read(arguments, &args, &err);
    struct text_list words = list_built(&args.files);
    const char *name = args.program ? args.program : list_next(&words);
    enum exit_status status = EXIT_DONE;
    if (!parsed || !check(&args, name, words.count, &err)) {
        status = print_usage_error(arguments, err.text);
    } else if (!update_program(&args, name, list_next(&words), &err)) {
        log_line("%s", err.text);
        status = err.code == ERROR_OPTION ? EXIT_USAGE : EXIT_OTHER;
    }
    warn_of_fallback();
    if (arguments_mention(arguments, "--json")) print_json(name, &err);
    compile_args_free(&args);
    return status;
}

const struct command register_command = {
    .name = "register",
    .summary = "keep a program under a name, for others to instantiate",
    .synopsis = "kiln register NAME FILE [OPTIONS] [-- NVRTC OPTIONS]\n"
                "       kiln register --remove NAME",
    .description =
        "Keeps the source and its options in the cache, in place of any program of that name. "
        "Nothing is compiled, and a registered program is never evicted. Headers stay where they "
        "are, and are read when a kernel is requested.",
    .example = "kiln register blas axpy.cu\n"
               "  kiln compile --program blas --arch sm_90 --kernel 'axpy<double, 2>'",
    .flags = FLAGS(&flag_program, &flag_target, &flag_remove, SOURCE_FLAGS, &flag_json),
    .style = STYLE_GETOPT,
    .run = run};
