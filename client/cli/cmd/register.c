#include <stdlib.h>

#include "base/log.h"
#include "client/cli/cli.h"
#include "client/cli/compile_args.h"
#include "client/cli/input.h"
#include "proto/limits.h"

static bool check(const struct compile_args *args, const char *name, size_t file_count,
                  struct error *err) {
    if (!name || file_count != !args->remove)
        return fail(err, ERROR_INVALID,
                    args->remove ? "--remove takes just a name" : "give a name and one file");
    if (compile_args_arch_count(args) > 1)
        return fail(err, ERROR_INVALID,
                    "a program keeps one architecture; `kiln compile` can give it others");
    return true;
}

static bool keep(const struct compile_args *args, const char *name, const char *file,
                 struct error *err) {
    struct buffer text = BUFFER_UP_TO(LIMIT_REQUEST);
    struct text_list archs = list_built(&args->archs);
    const char **options = must(list_to_array(list_built(&args->options)));
    kiln_source source = KILN_SOURCE_INIT;
    source.flags = args->source_flags;
    source.arch = list_next(&archs);
    source.options = options;
    source.option_count = args->options.count;
    kiln_error cause;
    bool ok =
        (!file || input_read_source(file, &text, &source, err)) &&
        ((file ? kiln_register(name, &source, &cause) : kiln_unregister(name, &cause)) == KILN_OK ||
         fail(err, (enum error_code)cause.code, "%s", cause.text));
    free(options);
    buffer_free(&text);
    return ok;
}

static void print_json(const char *name, const struct error *err) {
    cJSON *root = must(cJSON_CreateObject());
    cJSON_AddBoolToObject(root, "ok", !err->code);
    json_add_text(root, "name", name);
    json_add_error(root, err);
    json_print(root);
}

static enum exit_status run(int argc, char **argv) {
    struct compile_args args;
    struct error err = {ERROR_NONE};
    bool parsed = compile_args_parse(argc, argv, "ajnprDIU", &args, &err);
    struct text_list words = list_built(&args.files);
    const char *name = args.program ? args.program : list_next(&words);
    enum exit_status status = EXIT_DONE;
    if (!parsed || !check(&args, name, words.count, &err)) {
        status = print_usage_error(&register_command, err.text);
    } else if (!keep(&args, name, list_next(&words), &err)) {
        log_line("%s", err.text);
        status = err.code == ERROR_OPTION ? EXIT_USAGE : EXIT_OTHER;
    }
    warn_of_fallback();
    if (cli_has_flag(argc, argv, "--json")) print_json(name, &err);
    compile_args_free(&args);
    return status;
}

const struct command register_command = {
    .name = "register",
    .summary = "keep a program under a name, for others to instantiate",
    .help = "Usage: kiln register NAME FILE [OPTIONS] [-- NVRTC OPTIONS]\n"
            "       kiln register --remove NAME\n"
            "\n"
            "Keeps the source and its options in the cache, in place of any program of that name. "
            "Nothing\n"
            "is compiled. Headers stay where they are, and are read when a kernel is asked for.\n"
            "\n"
            "It takes --arch, -I, -D, -U, --no-std-headers and --json, as `kiln compile` does.\n",
    .example = "  kiln register blas axpy.cu\n"
               "  kiln compile --program blas --arch sm_90 --kernel 'axpy<double, 2>'\n",
    .run = run};
