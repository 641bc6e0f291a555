#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/fs.h"
#include "base/log.h"
#include "base/text.h"
#include "client/cli/arch.h"
#include "client/cli/cli.h"
#include "client/cli/compile_args.h"
#include "proto/limits.h"
#include "proto/options.h"

struct compilation {
    struct compile_args args;
    struct arch_choice default_arch;
    const char *arch; /* wherever it came from */
    struct buffer text;
    kiln_result *result;
    struct error err;
};

static bool writes_to_stdout(const struct compile_args *args) {
    return args->output &&
           (text_equals(args->output, "-") || text_equals(args->output, "/dev/stdout"));
}

static bool check_output(const struct compile_args *args, struct error *err) {
    struct stat in, out;
    if (args->json && writes_to_stdout(args))
        return fail(err, ERROR_INVALID, "--json and -o - would both use stdout; give -o a file");
    if (args->output && stat(args->file, &in) == 0 && stat(args->output, &out) == 0 &&
        S_ISREG(in.st_mode) && in.st_dev == out.st_dev && in.st_ino == out.st_ino)
        return fail(err, ERROR_INVALID, "-o %s would overwrite the source", args->output);
    return true;
}

static bool read_source(const char *file, struct buffer *text, struct error *err) {
    if (file_read(file, text, err)) return true;
    if (errno == EISDIR) return fail(err, ERROR_IO, "%s is a folder; name a source file", file);
    if (errno == EFBIG)
        return fail(err, ERROR_LIMIT, "%s is over the limit of %s; split the program", file,
                    text_of_size(text->limit).text);
    return fail(err, ERROR_IO, "%s; check the path and its permissions", err->text);
}

static bool settle_arch(struct compilation *job) {
    struct nvrtc_option given;
    if (options_find(list_built(&job->args.options), OPTION_ARCH, &given)) {
        job->arch = given.value;
        return true;
    }
    if (!job->args.arch) {
        if (!arch_choose(&job->default_arch, &job->err)) return false;
        job->args.arch = job->default_arch.name;
        log_line("no --arch given: using %s, %s", job->args.arch, job->default_arch.origin);
    }
    job->arch = job->args.arch;
    return true;
}

static bool ask_kiln(struct compilation *job) {
    const char **options = must(list_to_array(list_built(&job->args.options)));
    const char **kernels = must(list_to_array(list_built(&job->args.kernels)));
    kiln_source source = KILN_SOURCE_INIT;
    source.name = job->args.file;
    source.text = buffer_string(&job->text);
    /* With the NUL that ends it, so that one at the end of the file is seen as one too many. */
    source.text_size = job->text.size + 1;
    source.arch = job->args.arch;
    source.options = options;
    source.option_count = job->args.options.count;
    kiln_error err;
    kiln_status status =
        kiln_compile(&source, kernels, job->args.kernels.count, &job->result, &err);
    free(options);
    free(kernels);
    cli_warn_of_fallback();
    return status == KILN_OK || fail(&job->err, (enum error_code)status, "%s", err.text);
}

static const struct code_format *format_of(const struct compilation *job) {
    for (size_t i = 0; !job->args.format && i < COUNT_OF(code_formats); i++)
        if (kiln_result_code(job->result, code_formats[i].code, NULL)) return &code_formats[i];
    return job->args.format ? job->args.format : &code_formats[0];
}

static struct slice code_of(const struct compilation *job) {
    struct slice code;
    kiln_code kind = format_of(job)->code;
    code.at = kiln_result_code(job->result, kind, &code.size);
    if (kind == KILN_PTX && code.size) code.size--; /* a text file has no NUL */
    return code;
}

static bool write_code(struct compilation *job) {
    const struct compile_args *args = &job->args;
    struct slice code = code_of(job);
    if (!code.at && (args->format || args->output))
        return fail(&job->err, ERROR_INVALID,
                    "these options give no %s: a cubin needs an sm_ architecture, and -dlto and "
                    "--optix-ir give only their own code",
                    format_of(job)->name);
    if (!writes_to_stdout(args))
        return !args->output || file_replace(args->output, code, &job->err);
    fwrite(code.at, 1, code.size, stdout);
    return true;
}

static void print_summary(const struct compilation *job) {
    const char *reason = kiln_result_reason(job->result);
    log_printable(stdout, job->args.file);
    printf(": %s of %s for ", text_of_size(code_of(job).size).text, format_of(job)->name);
    log_printable(stdout, job->arch);
    printf(", %s%s", kiln_outcome_name(kiln_result_outcome(job->result)), *reason ? ": " : "");
    log_printable(stdout, reason);
    putchar('\n');
    struct text_list kernels = list_built(&job->args.kernels);
    for (size_t i = 0; kernels.count && kiln_result_lowered(job->result, i); i++) {
        printf("  ");
        log_printable(stdout, list_next(&kernels));
        printf(" = ");
        log_printable(stdout, kiln_result_lowered(job->result, i));
        putchar('\n');
    }
}

static void print_json(const struct compilation *job, bool ok) {
    static const char *const pch_names[] = {"none", "used", "made"};
    const kiln_result *result = job->result;
    cJSON *root = must(cJSON_CreateObject());
    cJSON_AddBoolToObject(root, "ok", ok);
    json_add_text(root, "cache", result ? kiln_outcome_name(kiln_result_outcome(result)) : NULL);
    json_add_text(root, "id", kiln_result_id(result));
    json_add_text(root, "log", kiln_result_log(result));
    cJSON *lowered = must(cJSON_AddObjectToObject(root, "lowered"));
    struct text_list kernels = list_built(&job->args.kernels);
    for (size_t i = 0; kernels.count && kiln_result_lowered(result, i); i++)
        json_add_text(lowered, list_next(&kernels), kiln_result_lowered(result, i));
    json_add_text(root, "reason", kiln_result_reason(result));
    json_add_text(root, "arch", job->arch);
    json_add_text(root, "pch", pch_names[kiln_result_pch(result)]);
    json_add_text(root, "error", ok ? NULL : job->err.text);
    json_add_text(root, "error_code", ok ? NULL : error_name(job->err.code));
    json_print(root);
}

static enum exit_status compile(struct compilation *job, int argc, char **argv) {
    if (!compile_args_parse(argc, argv, &job->args, &job->err) ||
        !check_output(&job->args, &job->err))
        return cli_misuse(&compile_command, job->err.text);

    bool compiled =
        read_source(job->args.file, &job->text, &job->err) && settle_arch(job) && ask_kiln(job);
    log_printable(stderr, kiln_result_log(job->result));
    if (compiled && write_code(job)) return EXIT_DONE;

    enum error_code code = job->err.code;
    if (code != ERROR_COMPILE || !*kiln_result_log(job->result)) log_line("%s", job->err.text);
    if (code == ERROR_COMPILE) return EXIT_SOURCE;
    return code == ERROR_OPTION || (compiled && code == ERROR_INVALID) ? EXIT_USAGE : EXIT_OTHER;
}

static enum exit_status run(int argc, char **argv) {
    struct compilation job = {.text = BUFFER_UP_TO(LIMIT_REQUEST)};
    enum exit_status status = compile(&job, argc, argv);
    /* The flag may lie beyond the argument that stopped the parser. */
    if (job.args.json || cli_has_flag(argc, argv, "--json"))
        print_json(&job, status == EXIT_DONE);
    else if (status == EXIT_DONE && !writes_to_stdout(&job.args))
        print_summary(&job);
    kiln_result_free(job.result);
    buffer_free(&job.text);
    compile_args_free(&job.args);
    return status;
}

const struct command compile_command = {
    .name = "compile",
    .summary = "compile a CUDA source file, or get it from the cache",
    .help =
        "Usage: kiln compile FILE [OPTIONS] [-- NVRTC OPTIONS]\n"
        "\n"
        "  --arch ARCH     sm_90, sm_90a, compute_90...; by default the local GPU's, else NVRTC's\n"
        "  --kernel EXPR   instantiate this kernel and show its symbol; may be repeated\n"
        "  --emit FORMAT   cubin, ptx, ltoir or optixir; by default OUT's extension, else cubin\n"
        "  -o OUT          write the code here, or to stdout for -; without it, only fill the "
        "cache\n"
        "  -I DIR          look for headers here, before the toolkit's own folders\n"
        "  -D NAME[=TEXT]  define a macro; -U NAME undefines one\n"
        "  --json          print the outcome as one JSON object, on failure too\n"
        "\n"
        "The compiler's log goes to stderr.\n"
        "\n"
        "Example:\n"
        "  kiln compile axpy.cu --arch sm_90 --kernel 'axpy<float, 4>' -o axpy.cubin -- "
        "-lineinfo\n",
    .run = run};
