#include "client/cli/compile_args.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/log.h"
#include "base/suggest.h"
#include "base/text.h"
#include "client/cli/arch.h"
#include "proto/limits.h"
#include "proto/tools/options.h"

const struct code_format code_formats[4] = {
    {"cubin", KILN_CUBIN, NULL},
    {"ptx", KILN_PTX, NULL},
    {"ltoir", KILN_LTOIR, "-dlto"},
    {"optixir", KILN_OPTIXIR, "--optix-ir"},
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

static bool set_once(const char **slot, const char *what, const char *value, struct error *err) {
    if (!value || !*value) return fail(err, ERROR_INVALID, "%s needs a value", what);
    if (*slot)
        return fail(err, ERROR_INVALID, "give one %s, not both %s and %s", what, *slot, value);
    *slot = value;
    return true;
}

void compile_args_require(struct compile_args *args, const char *option) {
    list_add_new(&args->options, option);
}

size_t compile_args_arch_count(const struct compile_args *args) {
    return args->archs.count + !!(options_traits(list_built(&args->options)) & OPTION_ARCH);
}

static bool add_joined(struct compile_args *args, int letter, struct error *err) {
    char *option;
    if (!*optarg) return fail(err, ERROR_INVALID, "-%c needs a value", letter);
    if (asprintf(&option, "-%c%s", letter, optarg) < 0) return fail_memory(err);
    list_add(&args->options, option);
    free(option);
    return true;
}

/* getopt reads -MF FILE as -M with the value F. */
static bool take_make_flag(struct compile_args *args, char **argv, struct error *err) {
    if (*optarg != 'F' && *optarg != 'T')
        return fail(err, ERROR_INVALID, "-M%s is not an option here; use -MF FILE", optarg);
    const char *value = optarg[1] ? optarg + 1 : argv[optind] ? argv[optind++] : NULL;
    return *optarg == 'F' ? set_once(&args->depfile, "-MF", value, err)
                          : set_once(&args->dep_target, "-MT", value, err);
}

static bool take(struct compile_args *args, int letter, char **argv, struct error *err) {
    switch (letter) {
    case 'a': return arch_add_all(&args->archs, optarg, err);
    case 'o': return set_once(&args->output, "-o", optarg, err);
    case 'p': return set_once(&args->program, "--program", optarg, err);
    case 'M': return take_make_flag(args, argv, err);
    case 'k': list_add(&args->kernels, optarg); return true;
    case 'j': args->json = true; return true;
    case 'E': args->each = true; return true;
    case 'r': args->remove = true; return true;
    case 'n': args->source_flags |= KILN_NO_STD_HEADERS; return true;
    case 'e':
        args->format = format_named(optarg);
        return args->format || fail(err, ERROR_INVALID,
                                    "--emit takes cubin, ptx, ltoir or optixir, not %s", optarg);
    default: return add_joined(args, letter, err);
    }
}

static bool refuse(const char *typed, const struct option *options, const char *accepted,
                   struct error *err) {
    char name[64], meant[64];
    text_format(name, sizeof name, "%.*s", (int)strcspn(typed, "="), typed);
    struct suggestion suggestion = {.typed = name + strspn(name, "-")};
    for (; options->name; options++)
        if (strchr(accepted, options->val)) suggestion_offer(&suggestion, options->name);
    if (suggestion.best) text_format(meant, sizeof meant, "--%s", suggestion.best);
    return fail(err, ERROR_INVALID, "%s is not an option here; the compiler's own go after --%s",
                typed, text_of_suggestion(suggestion.best ? meant : NULL).text);
}

bool compile_args_parse(int argc, char **argv, const char *accepted, struct compile_args *ret_args,
                        struct error *err) {
    static const struct option options[] = {
        {"arch", required_argument, NULL, 'a'},
        {"kernel", required_argument, NULL, 'k'},
        {"emit", required_argument, NULL, 'e'},
        {"program", required_argument, NULL, 'p'},
        {"json", no_argument, NULL, 'j'},
        {"each", no_argument, NULL, 'E'},
        {"remove", no_argument, NULL, 'r'},
        {"no-std-headers", no_argument, NULL, 'n'},
        {0},
    };
    const struct list_builder empty = LIST_BUILDER_UP_TO(LIMIT_REQUEST);
    *ret_args = (struct compile_args){empty, empty, empty, empty, .source_flags = KILN_CLEAN_TEXT};
    for (int at = optind, letter;
         (letter = getopt_long(argc, argv, "-:I:D:U:M:o:", options, NULL)) != -1; at = optind) {
        if (letter == 1)
            list_add(&ret_args->files, optarg);
        else if (letter == ':')
            return fail(err, ERROR_INVALID, "%s needs a value", argv[at]);
        else if (!strchr(accepted, letter))
            return refuse(argv[at], options, accepted, err);
        else if (!take(ret_args, letter, argv, err))
            return false;
    }
    while (optind < argc) list_add(&ret_args->options, argv[optind++]);
    if (ret_args->depfile) ret_args->source_flags |= KILN_LIST_FILES;
    return !(ret_args->files.items.error || ret_args->options.items.error ||
             ret_args->kernels.items.error) ||
           fail_memory(err);
}

void compile_args_free(struct compile_args *args) {
    list_builder_free(&args->files);
    list_builder_free(&args->archs);
    list_builder_free(&args->kernels);
    list_builder_free(&args->options);
}
