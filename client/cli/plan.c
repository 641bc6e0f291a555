#include "client/cli/plan.h"

#include <ctype.h>
#include <sys/stat.h>

#include "client/lib/files/disk_files.h"
#include "proto/tools/options.h"

#define MAX_KERNEL_LETTERS 120

static bool names_dir(const char *output) {
    return output && (text_ends_with(output, "/") || S_ISDIR(disk_status(output).mode));
}

static bool has_many_outputs(const struct compile_args *args) {
    return args->files.count > 1 || args->each || (args->archs.count > 1 && !args->is_fatbin);
}

static bool writes_to_dir(const struct compile_plan *plan) {
    return names_dir(plan->args.output) || (plan->args.output && has_many_outputs(&plan->args));
}

/* Neither file need exist yet. */
static bool is_same_file(const char *a, const char *b) {
    const char *paths[] = {a, b};
    char resolved[2][PATH_MAX];
    for (size_t i = 0; i < 2; i++) {
        char dir[PATH_MAX];
        size_t length = path_dir_length(paths[i]);
        if (realpath(paths[i], resolved[i])) continue;
        text_format(resolved[i], PATH_MAX, "%.*s.", (int)length, paths[i]);
        if (!realpath(resolved[i], dir)) return text_equals(a, b);
        text_format(resolved[i], PATH_MAX, "%s/%s", dir, paths[i] + length);
    }
    return text_equals(resolved[0], resolved[1]);
}

static bool check_outputs(const struct compile_plan *plan, struct error *err) {
    const struct compile_args *args = &plan->args;
    if (args->json && (is_stdout(args->output) || is_stdout(args->depfile)))
        return fail(err, ERROR_INVALID, "--json and - would both use stdout; name a file");
    if (has_many_outputs(args) && args->output && !S_ISDIR(disk_status(args->output).mode) &&
        (is_stdout(args->output) || format_of_path(args->output) || is_fatbin_path(args->output) ||
         !disk_status(args->output).error))
        return fail(err, ERROR_INVALID,
                    "there are several outputs, so -o must name a directory, not %s", args->output);
    if (args->dep_target && !args->depfile) return fail(err, ERROR_INVALID, "-MT needs -MF");
    if (args->depfile && !args->dep_target && (!args->output || is_stdout(args->output)))
        return fail(err, ERROR_INVALID, "-MF needs a target: give -o a file, or give -MT");
    if (args->depfile && args->output && is_same_file(args->depfile, args->output))
        return fail(err, ERROR_INVALID, "-MF and -o name the same file");
    return inputs_check(list_built(&args->files), args->output, err) &&
           inputs_check(list_built(&args->files), args->depfile, err);
}

static bool check(struct compile_plan *plan, struct error *err) {
    struct compile_args *args = &plan->args;
    if (!args->files.count && !args->program)
        return fail(err, ERROR_INVALID, "name the file to compile, or a --program");
    if (args->files.count && args->program)
        return fail(err, ERROR_INVALID, "give files or --program, not both");
    if (args->each && !args->kernels.count)
        return fail(err, ERROR_INVALID, "--each needs a --kernel");
    if (args->archs.count && (options_traits(list_built(&args->options)) & OPTION_ARCH))
        return fail(err, ERROR_INVALID, "give the architecture once, with --arch or after --");
    plan->is_many = args->files.count > 1 || args->archs.count > 1 || args->each;
    if (!names_dir(args->output)) compile_args_follow_extension(args);
    if (args->format && args->format->option) list_add_new(&args->options, args->format->option);
    return check_outputs(plan, err);
}

/* Each run of characters that do not belong in a file name becomes one underscore. */
static void append_sanitized(struct buffer *name, const char *text, size_t max) {
    for (bool has_gap = false; *text && max; text++) {
        if (!isalnum((uint8_t)*text) && *text != '-' && *text != '_') {
            has_gap = name->size && name->at[name->size - 1] != '.';
            continue;
        }
        if (has_gap) buffer_append_string(name, "_");
        buffer_append(name, text, 1);
        has_gap = false;
        max--;
    }
}

/* k<int> and k<int *> would look the same, so names that clash get a hash of their whole text. */
static void append_kernel(struct buffer *name, const char *kernel, struct text_list all) {
    struct buffer own = BUFFER_UP_TO(KIB), other = BUFFER_UP_TO(KIB);
    append_sanitized(&own, kernel, MAX_KERNEL_LETTERS);
    bool clashes = false;
    for (const char *each; !clashes && (each = list_next(&all)); buffer_free(&other)) {
        append_sanitized(&other, each, MAX_KERNEL_LETTERS);
        clashes =
            !text_equals(each, kernel) && slice_equals(buffer_slice(&own), buffer_slice(&other));
    }
    text_append(name, ".%s", buffer_string(&own));
    if (clashes) text_append(name, "-%08x", (unsigned)text_hash(TEXT_HASH_START, kernel));
    buffer_free(&own);
}

/* DIR/NAME[.KERNEL].ARCH, or for a fatbin DIR/NAME[.KERNEL] */
static char *stem_of(const struct compile_plan *plan, const struct cli_task *task) {
    const char *dir = plan->args.output, *base = basename(task->subject);
    const char *extension = task->file ? strrchr(base, '.') : NULL;
    const char *base_end = extension ? extension : base + strlen(base);
    struct buffer stem = BUFFER_UP_TO(GIB);
    text_append(&stem, "%s%s%.*s", dir, text_ends_with(dir, "/") ? "" : "/", (int)(base_end - base),
                base);
    struct text_list kernels = task->kernels;
    if (plan->args.each) append_kernel(&stem, list_next(&kernels), list_built(&plan->args.kernels));
    if (!task->is_in_fatbin) {
        buffer_append_string(&stem, ".");
        append_sanitized(&stem, task->arch ? task->arch : "", SIZE_MAX);
    }
    must_fit(&stem);
    return (char *)buffer_string(&stem);
}

void plan_name_output(const struct compile_plan *plan, struct cli_task *task) {
    task->needs_extension = writes_to_dir(plan);
    if (plan->args.output)
        task->output =
            task->needs_extension ? stem_of(plan, task) : must(strdup(plan->args.output));
}

static int compare_strings(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static bool outputs_differ(const struct compile_plan *plan, struct error *err) {
    char **stems = must(calloc(plan->count + 1, sizeof *stems));
    size_t count = 0;
    /* The other architectures of a fatbin share the output of the first. */
    for (const struct cli_task *task = plan->tasks; task < plan->tasks + plan->count; task++)
        if (!task->is_in_fatbin || task->arch == plan->tasks->arch)
            stems[count++] = stem_of(plan, task);
    qsort(stems, count, sizeof *stems, compare_strings);
    bool ok = true;
    for (size_t i = 1; ok && i < count; i++)
        if (text_equals(stems[i - 1], stems[i]))
            ok = fail(err, ERROR_INVALID,
                      "two outputs would be named %s*; compile them into different directories",
                      stems[i]);
    for (size_t i = 0; i < count; i++) free(stems[i]);
    free(stems);
    return ok;
}

static void add_tasks(struct compile_plan *plan, const char *subject, const char *file,
                      const char *arch) {
    struct text_list kernels = list_built(&plan->args.kernels);
    do {
        struct cli_task *task = &plan->tasks[plan->count++];
        *task = (struct cli_task){.subject = subject,
                                  .file = file,
                                  .arch = arch,
                                  .kernels = kernels,
                                  .format = plan->args.format,
                                  .is_in_fatbin = plan->args.is_fatbin};
        if (plan->args.each) task->kernels.count = 1;
    } while (plan->args.each && list_next(&kernels) && kernels.count);
}

bool plan_make(const struct arguments *arguments, struct compile_plan *ret_plan,
               struct error *err) {
    *ret_plan = (struct compile_plan){0};
    struct compile_args *args = &ret_plan->args;
    if (!compile_args_read(arguments, args, err) || !check(ret_plan, err)) return false;
    size_t max = ((size_t)args->files.count + 1) * (args->archs.count + 1) *
                 (args->each ? args->kernels.count : 1);
    ret_plan->tasks = must(calloc(max, sizeof *ret_plan->tasks));
    struct text_list files = list_built(&args->files);
    do {
        const char *file = list_next(&files);
        struct text_list archs = list_built(&args->archs);
        do add_tasks(ret_plan, file ? input_name(file) : args->program, file, list_next(&archs));
        while (archs.count);
    } while (files.count);
    return !writes_to_dir(ret_plan) || outputs_differ(ret_plan, err);
}

void plan_free(struct compile_plan *plan) {
    for (size_t i = 0; i < plan->count; i++) task_free(&plan->tasks[i]);
    free(plan->tasks);
    compile_args_free(&plan->args);
}
