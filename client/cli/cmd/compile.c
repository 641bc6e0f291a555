#include "client/cli/arch.h"
#include "client/cli/fatbin.h"
#include "client/cli/plan.h"
#include "client/lib/program.h"
#include "client/lib/public.h"
#include "proto/limits.h"
#include "proto/tools/options.h"

static const struct flag flag_program = {
    "--program", "NAME", .help = "compile what `kiln register` keeps under this name"};
static const struct flag flag_targets = {
    "--arch", "ARCH,...",
    .help = "compile for these, such as sm_90, 90, 9.0, 9.0a or compute_90\n"
            "The default is the first GPU's architecture or, with no driver or device, the sm_ "
            "form of NVRTC's default; stderr says which. If the driver is there but does not work, "
            "this flag must be given.",
    .repeats = true, .allows_empty = true};
static const struct flag flag_kernel = {
    "--kernel", "EXPR", .help = "instantiate this kernel and show its symbol; may be repeated",
    .repeats = true, .allows_empty = true};
static const struct flag flag_each = {
    "--each", .help = "compile each kernel by itself, and not all into one output"};
static const struct flag flag_emit = {
    "--emit", "FORMAT",
    .help =
        "one of cubin, ptx, ltoir, optixir, tileir or fatbin\n"
        "By default the extension of OUT decides, else the code that the options give, a cubin "
        "first. ltoir adds `-dlto` to the options, optixir `--optix-ir`, and tileir "
        "`--enable-tile`. A fatbin holds the code for every architecture, and needs nvFatbin. An "
        "OUT that ends in .fatbin is always a fatbin, and FORMAT then chooses the code in it.",
    .repeats = true, .allows_empty = true};
static const struct flag flag_output = {
    "-o", "OUT",
    .help = "a file, - for stdout, or a directory; without it, only fill the cache\n"
            "A file is replaced whole or not at all. OUT is a directory if it is one already, ends "
            "with a slash, or has to take several outputs, which are named "
            "NAME[.KERNEL].ARCH.FORMAT, or NAME[.KERNEL].fatbin."};
static const struct flag flag_depfile = {
    "-MF", "FILE",
    .help = "write a depfile for Make or Ninja\n"
            "It is written when all has compiled, on a hit too. It names every header that was "
            "read, and lets one be deleted. A path with `;` or `|` is refused. Make cannot forget "
            "a deleted path with `=` or `%`, and Ninja misreads `'` and `&`."};
static const struct flag flag_dep_target = {
    "-MT", "TARGET", .help = "name the depfile's target; by default it is the output"};

struct compile_batch {
    struct compile_plan plan;
    kiln_queue *queue;
    const char *default_arch;

    /* The source of the tasks that are being submitted. */
    kiln_source source;
    struct buffer text;
    struct error read_error;
    kiln_program *registered;
};

static bool open_program(const char *name, const kiln_source *additions, kiln_program **ret_program,
                         struct cli_task *task) {
    kiln_error err;
    kiln_status status = kiln_program_open(name, additions, ret_program, &err);
    if (status) task_end(task, status, &err);
    return !status;
}

/* Sets the source's architecture, unless the options or the registered program name one. */
static bool resolve_arch(struct compile_batch *batch, struct cli_task *task) {
    const struct compile_args *args = &batch->plan.args;
    batch->source.arch = task->arch;
    if (task->arch) return true;
    if (args->program && !batch->registered &&
        !open_program(args->program, &batch->source, &batch->registered, task))
        return false;
    const struct list_builder *options =
        args->program ? &program_source(batch->registered)->options : &args->options;
    task->arch = options_arch(list_built(options), NULL);
    if (task->arch) return true;
    if (!batch->default_arch) batch->default_arch = arch_default(&task->err);
    batch->source.arch = task->arch = batch->default_arch;
    return task->arch != NULL;
}

static void submit(struct compile_batch *batch, struct cli_task *task) {
    const char *program = batch->plan.args.program;
    kiln_request request = KILN_REQUEST_INIT;
    task->err = batch->read_error;
    task->has_ended = task->err.code || !resolve_arch(batch, task) ||
                      (program && !open_program(program, &batch->source, &request.program, task));
    if (task->has_ended) return;
    plan_name_output(&batch->plan, task);
    const char **kernels = must(list_to_array(task->kernels));
    request.source = program ? NULL : &batch->source;
    request.expressions = kernels;
    request.expression_count = task->kernels.count;
    request.tag = task;
    kiln_error err;
    kiln_status status = kiln_submit(batch->queue, &request, NULL, &err);
    if (status) task_end(task, status, &err);
    kiln_program_free(request.program);
    free(kernels);
}

static void submit_all(struct compile_batch *batch) {
    struct compile_plan *plan = &batch->plan;
    const char **options = must(list_to_array(list_built(&plan->args.options)));
    batch->source.settings = &task_settings;
    batch->source.flags = plan->args.source_flags;
    batch->source.options = options;
    batch->source.option_count = plan->args.options.count;
    for (struct cli_task *task = plan->tasks; task < plan->tasks + plan->count; task++) {
        if (task->file && (task == plan->tasks || task->file != task[-1].file)) {
            buffer_free(&batch->text);
            batch->read_error.code = ERROR_NONE;
            input_read_source(task->file, &batch->text, &batch->source, &batch->read_error);
        }
        submit(batch, task);
    }
    buffer_free(&batch->text);
    free(options);
}

static void make_dir(const struct cli_task *task, struct error *err) {
    char dir[PATH_MAX];
    text_format(dir, sizeof dir, "%.*s", (int)path_dir_length(task->output), task->output);
    dir_make_with_mode(dir, 0777, err);
}

/* Reports the tasks in the order of the command line, whichever finishes first. */
static void collect(struct compile_batch *batch) {
    struct compile_plan *plan = &batch->plan;
    struct progress progress = progress_begin();
    size_t ended = 0;
    for (size_t i = 0; i < plan->count; i++)
        if (plan->tasks[i].has_ended) ended++;
    for (struct cli_task *next = plan->tasks; next < plan->tasks + plan->count; next++) {
        while (!next->has_ended) {
            kiln_job *job;
            kiln_error err;
            progress_show(&progress, "compiling", ended, plan->count);
            if (kiln_wait_any(batch->queue, PROGRESS_TICK_MS, &job, NULL) != KILN_OK) continue;
            struct cli_task *task = kiln_job_tag(job);
            task_end(task, kiln_wait(job, 0, &task->result, &err), &err);
            ended++;
        }
        progress_hide(&progress);
        if (next->needs_extension && !next->err.code) make_dir(next, &next->err);
        task_write(next);
        if (!plan->args.json && !is_stdout(plan->args.depfile)) task_print(next);
    }
}

static enum exit_status highest_status(const struct compile_plan *plan) {
    enum exit_status highest = EXIT_DONE;
    for (size_t i = 0; i < plan->count; i++)
        if (plan->tasks[i].status > highest) highest = plan->tasks[i].status;
    return highest;
}

static bool depfile_append_path(struct buffer *rules, const char *path, struct error *err) {
    /* Make and Ninja agree on no way to write these, and with them a build stops or goes stale. */
    if (strpbrk(path, "\n;|"))
        return fail(err, ERROR_INVALID, "a depfile cannot name %s; rename it", path);
    for (const char *at = path; *at; at++) {
        const char *next = at + strspn(at, "\\");
        if (strchr(" \t#:", *next) && *next) buffer_append_string(rules, "\\");
        if (*at == '$') buffer_append_string(rules, "$");
        buffer_append(rules, at, 1);
    }
    return true;
}

/* Each header is also a target with no recipe, so that Make goes on when one is deleted.
 * `target` is NULL to name the task's own output. */
static bool depfile_append_rules(struct buffer *rules, struct buffer *headers, const char *target,
                                 const struct cli_task *task, struct error *err) {
    bool ok = depfile_append_path(rules, target ? target : task->output, err);
    buffer_append_string(rules, ":");
    if (task->file && !is_stdin(task->file)) {
        buffer_append_string(rules, " ");
        ok = ok && depfile_append_path(rules, task->file, err);
    }
    const char *header;
    for (size_t i = 0; ok && (header = kiln_result_file(task->result, i)); i++) {
        buffer_append_string(rules, " \\\n  ");
        ok = depfile_append_path(rules, header, err) && depfile_append_path(headers, header, err);
        buffer_append_string(headers, ":\n");
    }
    buffer_append_string(rules, "\n");
    return ok;
}

/* The depfile belongs to all the tasks, so its error is reported with the first. */
static void depfile_write(struct compile_plan *plan) {
    const char *path = is_stdout(plan->args.depfile) ? "/dev/stdout" : plan->args.depfile;
    struct error *err = &plan->tasks[0].err;
    struct buffer rules = BUFFER_UP_TO(4 * GIB), headers = BUFFER_UP_TO(4 * GIB);
    bool ok = true;
    for (size_t i = 0; ok && i < plan->count; i++)
        ok = depfile_append_rules(&rules, &headers, plan->args.dep_target, &plan->tasks[i], err);
    buffer_append(&rules, headers.at, headers.size);
    if (ok && (rules.error || headers.error)) ok = fail_memory(err);
    if (!ok || !file_replace(path, buffer_slice(&rules), err)) {
        log_line("%s", err->text);
        plan->tasks[0].status = EXIT_OTHER;
    }
    buffer_free(&rules);
    buffer_free(&headers);
}

static cJSON *describe_all(const struct compile_plan *plan) {
    cJSON *root = json_new_object();
    json_add_flag(root, "ok", highest_status(plan) == EXIT_DONE);
    cJSON *results = json_add_array(root, "results");
    for (size_t i = 0; i < plan->count; i++)
        cJSON_AddItemToArray(results, task_json(&plan->tasks[i]));
    return root;
}

static enum exit_status compile(struct compile_batch *batch) {
    struct compile_plan *plan = &batch->plan;
    bool writes_fatbins = plan->args.is_fatbin && plan->args.output;
    struct error cause;
    kiln_error err;
    kiln_status status = public_status(!writes_fatbins || fatbin_load(&cause), &cause, &err);
    if (!status) status = kiln_queue_create(KILN_NO_THREAD, &batch->queue, &err);
    for (size_t i = 0; status && i < plan->count; i++) task_end(&plan->tasks[i], status, &err);
    if (!status) submit_all(batch);
    collect(batch);
    if (writes_fatbins) fatbin_write_all(plan->tasks, plan->count);
    warn_of_fallback();
    if (plan->args.depfile && highest_status(plan) == EXIT_DONE) depfile_write(plan);
    if (plan->args.json)
        json_print(stdout, plan->is_many ? describe_all(plan) : task_json(plan->tasks));
    return highest_status(plan);
}

static enum exit_status run(const struct arguments *arguments) {
    struct compile_batch batch = {.source = KILN_SOURCE_INIT, .text = BUFFER_UP_TO(LIMIT_REQUEST)};
    struct error err;
    enum exit_status status = plan_make(arguments, &batch.plan, &err)
                                  ? compile(&batch)
                                  : task_usage_error(arguments, &err);
    kiln_queue_free(batch.queue);
    kiln_program_free(batch.registered);
    plan_free(&batch.plan);
    return status;
}

const struct command compile_command = {
    .name = "compile",
    .summary = "compile CUDA source files, or get them from the cache",
    .synopsis = "kiln compile FILE... [OPTIONS] [-- NVRTC OPTIONS]\n"
                "       kiln compile --program NAME [OPTIONS] [-- NVRTC OPTIONS]",
    .description =
        "Compiles each file for each architecture, in parallel. The program's name is FILE as "
        "typed, and the file - is stdin. A source or header may have a byte-order mark or CRLF or "
        "CR line ends, and be UTF-16, or UTF-32 with a mark.\n"
        "The compiler's log goes to stderr. Outcomes and lowered names go to stdout, in the order "
        "of the command line. One failure stops no other compile, and the exit status is the "
        "highest.",
    .example =
        "kiln compile axpy.cu --arch sm_90 --kernel 'axpy<float, 4>' -o axpy.cubin -- -lineinfo",
    .flags = FLAGS(&flag_program, &flag_targets, &flag_kernel, &flag_each, &flag_emit, &flag_output,
                   &flag_depfile, &flag_dep_target, SOURCE_FLAGS, &flag_json),
    .style = STYLE_GETOPT,
    .run = run};
