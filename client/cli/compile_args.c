#include "client/cli/compile_args.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "proto/limits.h"
#include "proto/options.h"

const struct code_format code_formats[4] = {
    {"cubin", KILN_CUBIN, NULL},
    {"ptx", KILN_PTX, NULL},
    {"ltoir", KILN_LTOIR, "-dlto"},
    {"optixir", KILN_OPTIXIR, "--optix-ir"},
};

static const struct code_format *format_named(const char *name) {
    for (size_t i = 0; i < COUNT_OF(code_formats); i++)
        if (text_equals(name, code_formats[i].name)) return &code_formats[i];
    return NULL;
}

static bool set_once(const char **slot, const char *what, struct error *err) {
    if (*slot)
        return fail(err, ERROR_INVALID, "give one %s, not both %s and %s", what, *slot, optarg);
    *slot = optarg;
    return true;
}

static bool add_joined(struct compile_args *args, int letter, struct error *err) {
    char *option;
    if (!*optarg) return fail(err, ERROR_INVALID, "-%c needs a value", letter);
    if (asprintf(&option, "-%c%s", letter, optarg) < 0) return fail_memory(err);
    list_add(&args->options, option);
    free(option);
    return true;
}

static bool take(struct compile_args *args, int letter, const char *typed, struct error *err) {
    switch (letter) {
    case 1: return set_once(&args->file, "file", err);
    case 'a': return set_once(&args->arch, "--arch", err);
    case 'o': return set_once(&args->output, "-o", err);
    case 'k': list_add(&args->kernels, optarg); return true;
    case 'j': args->json = true; return true;
    case 'I':
    case 'D':
    case 'U': return add_joined(args, letter, err);
    case 'e':
        args->format = format_named(optarg);
        return args->format || fail(err, ERROR_INVALID,
                                    "--emit takes cubin, ptx, ltoir or optixir, not %s", optarg);
    case ':': return fail(err, ERROR_INVALID, "%s needs a value", typed);
    default:
        return fail(err, ERROR_INVALID, "%s is not an option here; NVRTC's own go after --", typed);
    }
}

static bool has_option(const struct compile_args *args, const char *wanted) {
    for (struct text_list options = list_built(&args->options); options.count;)
        if (text_equals(list_next(&options), wanted)) return true;
    return false;
}

static bool complete(struct compile_args *args, struct error *err) {
    if (!args->file) return fail(err, ERROR_INVALID, "name the file to compile");
    if (args->arch && (options_traits(list_built(&args->options)) & OPTION_ARCH))
        return fail(err, ERROR_INVALID, "give the architecture once, with --arch or after --");
    const char *extension = args->output ? strrchr(args->output, '.') : NULL;
    if (!args->format && extension) args->format = format_named(extension + 1);
    if (args->format && args->format->option && !has_option(args, args->format->option))
        list_add(&args->options, args->format->option);
    return !(args->options.items.fault || args->kernels.items.fault) || fail_memory(err);
}

bool compile_args_parse(int argc, char **argv, struct compile_args *ret_args, struct error *err) {
    static const struct option options[] = {
        {"arch", required_argument, NULL, 'a'},
        {"kernel", required_argument, NULL, 'k'},
        {"emit", required_argument, NULL, 'e'},
        {"json", no_argument, NULL, 'j'},
        {0},
    };
    *ret_args = (struct compile_args){.kernels = LIST_BUILDER_UP_TO(LIMIT_REQUEST),
                                      .options = LIST_BUILDER_UP_TO(LIMIT_REQUEST)};
    for (int at = optind, letter;
         (letter = getopt_long(argc, argv, "-:I:D:U:o:", options, NULL)) != -1; at = optind)
        if (!take(ret_args, letter, argv[at], err)) return false;
    while (optind < argc) list_add(&ret_args->options, argv[optind++]);
    return complete(ret_args, err);
}

void compile_args_free(struct compile_args *args) {
    list_builder_free(&args->kernels);
    list_builder_free(&args->options);
}
