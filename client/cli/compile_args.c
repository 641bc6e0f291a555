#include "client/cli/compile_args.h"

#include <errno.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/cli/arch.h"
#include "proto/limits.h"
#include "proto/tools/options.h"

const struct flag flag_include = {
    "-I", "DIR",
    .help = "look for headers here\n"
            "The toolkit's directories, with CCCL, come after yours, and Kiln's standard headers "
            "last.",
    .repeats = true};
const struct flag flag_define = {"-D", "NAME[=TEXT]", .help = "define a macro", .repeats = true};
const struct flag flag_undefine = {"-U", "NAME", .help = "undefine a macro", .repeats = true};
const struct flag flag_no_std_headers = {
    "--no-std-headers", .help = "do not offer Kiln's <cstdint>, <tuple> and the like"};

const struct code_format code_formats[5] = {
    {"cubin", KILN_CUBIN, NULL},
    {"ptx", KILN_PTX, NULL},
    {"ltoir", KILN_LTOIR, "-dlto"},
    {"optixir", KILN_OPTIXIR, "--optix-ir"},
    {"tileir", KILN_TILEIR, "--enable-tile"},
};

static const struct code_format *format_named(const char *name) {
    for (size_t i = 0; i < COUNT_OF(code_formats); i++)
        if (strcasecmp(name, code_formats[i].name) == 0) return &code_formats[i];
    return NULL;
}

const struct code_format *format_of_path(const char *path) {
    const char *extension = path ? strrchr(path, '.') : NULL;
    return extension ? format_named(extension + 1) : NULL;
}

bool is_fatbin_path(const char *path) {
    const char *extension = path ? strrchr(path, '.') : NULL;
    return extension && strcasecmp(extension, ".fatbin") == 0;
}

void compile_args_follow_extension(struct compile_args *args) {
    args->is_fatbin |= is_fatbin_path(args->output);
    if (!args->format && !args->is_fatbin) args->format = format_of_path(args->output);
}

size_t compile_args_arch_count(const struct compile_args *args) {
    bool is_in_options = options_traits(list_built(&args->options)) & OPTION_ARCH;
    return args->archs.count + (is_in_options ? 1 : 0);
}

/* A word that is not one of Kiln's flags is most often an option for the compiler. */
static bool explain_refusal(const struct arguments *arguments, struct error *err) {
    const char *word = arguments->refused;
    char name[64];
    text_format(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
    struct suggestion suggestion = {.typed = name + strspn(name, "-")};
    const char *meant = NULL;
    for (const struct flag *const *flag = arguments->flags; *flag; flag++) {
        if (text_after(word, "-M") && text_equals((*flag)->name, "-MF"))
            return fail(err, ERROR_INVALID, "%s is not an option here; use -MF FILE", word);
        const char *long_name = text_after((*flag)->name, "--");
        if (long_name && suggestion_offer(&suggestion, long_name)) meant = (*flag)->name;
    }
    return fail(err, ERROR_INVALID, "%s is not an option here; the compiler's own go after --%s",
                word, text_of_suggestion(meant).text);
}

static bool read_format(struct compile_args *args, const char *name, struct error *err) {
    args->format = format_named(name);
    args->is_fatbin = strcasecmp(name, "fatbin") == 0;
    if (args->format || args->is_fatbin) return true;
    return fail(err, ERROR_INVALID,
                "--emit takes cubin, ptx, ltoir, optixir, tileir or fatbin, not %s", name);
}

/* Flags are told by name, since each command declares its own, with its own help. */
static bool read_flag(struct compile_args *args, const struct flag_use *use, struct error *err) {
    const char *name = use->flag->name, *value = use->text;
    if (text_equals(name, "--arch")) return arch_add_all(&args->archs, value, err);
    if (text_equals(name, "--emit")) return read_format(args, value, err);
    if (text_equals(name, "--kernel")) list_add(&args->kernels, value);
    if (text_equals(name, "--program")) args->program = value;
    if (text_equals(name, "-o")) args->output = value;
    if (text_equals(name, "-MF")) args->depfile = value;
    if (text_equals(name, "-MT")) args->dep_target = value;
    if (text_equals(name, "--json")) args->json = true;
    if (text_equals(name, "--each")) args->each = true;
    if (text_equals(name, "--remove")) args->remove = true;
    if (use->flag == &flag_no_std_headers) args->source_flags |= KILN_NO_STD_HEADERS;
    if (flags_contain(FLAGS(&flag_include, &flag_define, &flag_undefine), use->flag)) {
        char *option;
        if (asprintf(&option, "%s%s", name, value) < 0) return fail_memory(err);
        list_add(&args->options, option);
        free(option);
    }
    return true;
}

bool compile_args_read(const struct arguments *arguments, struct compile_args *ret_args,
                       struct error *err) {
    const struct list_builder empty = LIST_BUILDER_UP_TO(LIMIT_REQUEST);
    *ret_args = (struct compile_args){.files = empty,
                                      .archs = empty,
                                      .kernels = empty,
                                      .options = empty,
                                      .source_flags = KILN_CLEAN_TEXT};
    for (const char **file = arguments->operands; *file; file++) list_add(&ret_args->files, *file);
    for (size_t i = 0; i < arguments->use_count; i++)
        if (!read_flag(ret_args, &arguments->uses[i], err)) return false;
    if (arguments->refused) return explain_refusal(arguments, err);
    if (arguments->error.code) return fail(err, arguments->error.code, "%s", arguments->error.text);
    for (char **option = arguments->rest; *option; option++) list_add(&ret_args->options, *option);
    if (ret_args->depfile) ret_args->source_flags |= KILN_LIST_FILES;
    if (ret_args->files.items.error || ret_args->options.items.error ||
        ret_args->kernels.items.error)
        return fail_memory(err);
    return true;
}

void compile_args_free(struct compile_args *args) {
    list_builder_free(&args->files);
    list_builder_free(&args->archs);
    list_builder_free(&args->kernels);
    list_builder_free(&args->options);
}

bool input_read(const char *path, struct buffer *content, struct error *err) {
    if (is_stdin(path) ? fd_read_all(STDIN_FILENO, content) : file_read(path, content, err))
        return true;
    if (is_stdin(path)) error_set_errno(err, ERROR_IO, "cannot read stdin");
    if (errno == EISDIR)
        return fail(err, ERROR_IO, "%s is a directory; name a source file", input_name(path));
    if (errno == EFBIG)
        return fail(err, ERROR_LIMIT, "%s is over the limit of %s; split the program",
                    input_name(path), text_of_size(content->limit).text);
    return fail(err, ERROR_IO, "%s; check the path and its permissions", err->text);
}

bool inputs_check(struct text_list paths, const char *output, struct error *err) {
    struct stat in, out;
    bool exists = output && stat(output, &out) == 0 && S_ISREG(out.st_mode), has_stdin = false;
    for (const char *path; (path = list_next(&paths)); has_stdin |= is_stdin(path)) {
        if (has_stdin && is_stdin(path))
            return fail(err, ERROR_INVALID, "stdin can be read only once");
        if (exists && (is_stdin(path) ? fstat(STDIN_FILENO, &in) : stat(path, &in)) == 0 &&
            in.st_dev == out.st_dev && in.st_ino == out.st_ino)
            return fail(err, ERROR_INVALID, "writing %s would overwrite the source", output);
    }
    return true;
}

bool input_read_source(const char *path, struct buffer *text, kiln_source *source,
                       struct error *err) {
    if (!input_read(path, text, err)) return false;
    source->name = input_name(path);
    /* The size counts the final NUL, so that the library can refuse a NUL that ends the file. Text
     * that cannot be decoded is also left for the library to refuse. */
    source->text_size = encoding_normalize(text) ? text->size + 1 : text->size;
    source->text = buffer_string(text);
    return true;
}
