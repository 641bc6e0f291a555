#include <stdlib.h>

#include "base/log.h"
#include "base/text.h"
#include "client/cli/arch.h"
#include "client/cli/depfile.h"
#include "client/cli/input.h"
#include "client/cli/plan.h"
#include "client/cli/progress.h"
#include "client/lib/program.h"
#include "proto/limits.h"
#include "proto/tools/options.h"

struct compile_batch {
    struct compile_plan plan;
    kiln_queue *queue;
    struct arch_choice default_arch;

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

/* Sets the source's, unless the options or the registered program name one. */
static bool resolve_arch(struct compile_batch *batch, struct cli_task *task) {
    const struct compile_args *args = &batch->plan.args;
    batch->source.arch = task->arch;
    if (task->arch) return true;
    if (args->program && !batch->registered &&
        !open_program(args->program, &batch->source, &batch->registered, task))
        return false;
    struct tool_option given;
    if (options_find(list_built(args->program ? &program_source(batch->registered)->options
                                              : &args->options),
                     OPTION_ARCH, &given)) {
        task->arch = given.value;
        return true;
    }
    struct arch_choice *choice = &batch->default_arch;
    if (!*choice->name && !arch_choose(choice, &task->err)) return false;
    batch->source.arch = task->arch = choice->name;
    return true;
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

static bool make_dir(const struct cli_task *task, struct error *err) {
    char dir[PATH_MAX];
    text_format(dir, sizeof dir, "%.*s", (int)path_dir_length(task->output), task->output);
    return dir_make_with_mode(dir, 0777, err);
}

/* In the order of the command line, whichever finishes first. */
static void collect(struct compile_batch *batch) {
    struct compile_plan *plan = &batch->plan;
    struct progress progress = progress_begin();
    size_t ended = 0;
    for (size_t i = 0; i < plan->count; i++) ended += plan->tasks[i].has_ended;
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

/* It belongs to all the tasks, so the first takes the blame. */
static void write_depfile(struct compile_plan *plan) {
    struct cli_task *first = plan->tasks;
    if (depfile_write(plan->args.depfile, plan->args.dep_target, first, plan->count, &first->err))
        return;
    log_line("%s", first->err.text);
    first->status = EXIT_OTHER;
}

static cJSON *describe_all(const struct compile_plan *plan) {
    cJSON *root = must(cJSON_CreateObject());
    cJSON_AddBoolToObject(root, "ok", highest_status(plan) == EXIT_DONE);
    cJSON *results = must(cJSON_AddArrayToObject(root, "results"));
    for (size_t i = 0; i < plan->count; i++)
        cJSON_AddItemToArray(results, task_json(&plan->tasks[i]));
    return root;
}

static enum exit_status compile(struct compile_batch *batch) {
    struct compile_plan *plan = &batch->plan;
    kiln_error err;
    kiln_status status = kiln_queue_create(KILN_NO_THREAD, &batch->queue, &err);
    for (size_t i = 0; status && i < plan->count; i++) task_end(&plan->tasks[i], status, &err);
    if (!status) submit_all(batch);
    collect(batch);
    warn_of_fallback();
    if (plan->args.depfile && highest_status(plan) == EXIT_DONE) write_depfile(plan);
    if (plan->args.json) json_print(plan->is_many ? describe_all(plan) : task_json(plan->tasks));
    return highest_status(plan);
}

static enum exit_status run(int argc, char **argv) {
    struct compile_batch batch = {.source = KILN_SOURCE_INIT, .text = BUFFER_UP_TO(LIMIT_REQUEST)};
    struct error err;
    enum exit_status status = plan_make(argc, argv, &batch.plan, &err)
                                  ? compile(&batch)
                                  : task_usage_error(&compile_command, argc, argv, &err);
    kiln_queue_free(batch.queue);
    kiln_program_free(batch.registered);
    plan_free(&batch.plan);
    return status;
}

const struct command compile_command = {
    .name = "compile",
    .summary = "compile CUDA source files, or get them from the cache",
    .help =
        "Usage: kiln compile FILE... [OPTIONS] [-- NVRTC OPTIONS]\n"
        "       kiln compile --program NAME [OPTIONS] [-- NVRTC OPTIONS]\n"
        "\n"
        "Compiles each file for each architecture, in parallel. The file - is stdin.\n"
        "\n"
        "  --program NAME    compile what `kiln register` keeps under this name\n"
        "  --arch ARCH,...   sm_90, 9.0, compute_90...; by default the local GPU's, else NVRTC's\n"
        "  --kernel EXPR     instantiate this kernel and show its symbol; may be repeated\n"
        "  --each            compile each kernel by itself, and not all into one output\n"
        "  --emit FORMAT     cubin, ptx, ltoir or optixir; by default OUT's extension, else cubin\n"
        "  -o OUT            a file, - for stdout, or a directory; without it, only fill the "
        "cache\n"
        "  -I DIR            look for headers here, before the toolkit's own directories\n"
        "  -D NAME[=TEXT]    define a macro; -U NAME undefines one\n"
        "  -MF FILE          write a depfile for Make or Ninja; -MT TARGET names its target\n"
        "  --no-std-headers  do not offer Kiln's <cstdint>, <tuple> and the like\n"
        "  --json            print the outcome as one JSON object, on failure too\n"
        "\n"
        "The compiler's log goes to stderr.\n",
    .example = "  kiln compile axpy.cu --arch sm_90 --kernel 'axpy<float, 4>' -o axpy.cubin -- "
               "-lineinfo\n",
    .run = run};
