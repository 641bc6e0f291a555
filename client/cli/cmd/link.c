#include "client/cli/arch.h"
#include "client/cli/fatbin.h"
#include "proto/limits.h"
#include "proto/tools/options.h"

static const struct flag flag_target = {
    "--arch", "ARCH", .help = "link for this architecture; the default is as for `kiln compile`",
    .repeats = true, .allows_empty = true};
static const struct flag flag_emit = {
    "--emit", "FORMAT",
    .help = "one of cubin, ptx or fatbin; by default OUT's extension, else cubin\n"
            "PTX can be emitted only when every input is LTO IR. A fatbin needs nvFatbin.",
    .repeats = true, .allows_empty = true};
static const struct flag flag_output = {
    "-o", "OUT", .help = "a file, or - for stdout; without it, only fill the cache"};

static bool check(struct compile_args *args, struct error *err) {
    if (!args->files.count) return fail(err, ERROR_INVALID, "name the files to link");
    if (compile_args_arch_count(args) > 1)
        return fail(err, ERROR_INVALID, "a link is for one architecture");
    if (args->json && is_stdout(args->output))
        return fail(err, ERROR_INVALID, "--json and - would both use stdout; name a file");
    compile_args_follow_extension(args);
    if (args->format && args->format->code > KILN_PTX)
        return fail(err, ERROR_INVALID, "a link gives a cubin, PTX or a fatbin, not %s",
                    args->format->name);
    if (args->format && args->format->code == KILN_PTX) list_add_new(&args->options, "-ptx");
    return inputs_check(list_built(&args->files), args->output, err);
}

static bool resolve_arch(const struct compile_args *args, kiln_linkage *linkage,
                         struct cli_task *task) {
    struct text_list archs = list_built(&args->archs);
    task->arch = options_arch(list_built(&args->options), NULL);
    if (task->arch) return true;
    linkage->arch = task->arch = archs.count ? list_next(&archs) : arch_default(&task->err);
    return task->arch != NULL;
}

static void link_files(const struct compile_args *args, struct cli_task *task) {
    kiln_input *inputs = must(calloc(args->files.count, sizeof *inputs));
    const char **options = must(list_to_array(list_built(&args->options)));
    kiln_linkage linkage = KILN_LINKAGE_INIT;
    linkage.settings = &task_settings;
    linkage.inputs = inputs;
    linkage.options = options;
    linkage.option_count = args->options.count;
    bool ok = true;
    for (struct text_list paths = list_built(&args->files); ok && paths.count;) {
        struct buffer code = BUFFER_UP_TO(LIMIT_REQUEST);
        const char *path = list_next(&paths);
        ok = input_read(path, &code, &task->err);
        inputs[linkage.input_count++] = (kiln_input){input_name(path), code.at, code.size};
    }
    kiln_error err;
    if (ok && resolve_arch(args, &linkage, task))
        task_end(task, kiln_link(&linkage, &task->result, &err), &err);
    for (size_t i = 0; i < linkage.input_count; i++) free((void *)inputs[i].code);
    free(inputs);
    free(options);
}

static enum exit_status run(const struct arguments *arguments) {
    struct compile_args args;
    struct cli_task task = {.subject = "link"};
    if (compile_args_read(arguments, &args, &task.err) && check(&args, &task.err)) {
        task.format = args.format;
        task.output = args.output ? must(strdup(args.output)) : NULL;
        task.is_in_fatbin = args.is_fatbin && args.output;
        if (!task.is_in_fatbin || fatbin_load(&task.err)) link_files(&args, &task);
        warn_of_fallback();
        task_write(&task);
        if (task.is_in_fatbin) fatbin_write_all(&task, 1);
        if (args.json)
            json_print(stdout, task_json(&task));
        else
            task_print(&task);
    } else {
        task.status = task_usage_error(arguments, &task.err);
    }
    task_free(&task);
    compile_args_free(&args);
    return task.status;
}

const struct command link_command = {
    .name = "link",
    .summary = "join cubins, PTX and LTO IR through nvJitLink, with the cache",
    .synopsis = "kiln link FILE... [OPTIONS] [-- NVJITLINK OPTIONS]",
    .description =
        "Joins LTO IR, cubins and PTX that were compiled with `-rdc=true`, and the fatbins, "
        "objects "
        "and archives that hold them. Output, JSON and exit status are as for `kiln compile`.",
    .example = "kiln compile kernel.cu operator.cu --arch sm_90 --emit ltoir -o parts/\n"
               "  kiln link parts/*.ltoir --arch sm_90 -o kernel.cubin",
    .flags = FLAGS(&flag_target, &flag_emit, &flag_output, &flag_json),
    .style = STYLE_GETOPT,
    .run = run};
