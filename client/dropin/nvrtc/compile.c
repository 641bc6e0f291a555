#include "client/dropin/nvrtc/compile.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/settings.h"
#include "base/text.h"
#include "client/dropin/compile_log.h"
#include "client/dropin/nvrtc/via_daemon.h"
#include "client/dropin/run_warning.h"
#include "client/dropin/variables.h"
#include "client/lib/files/disk_files.h"
#include "proto/limits.h"
#include "proto/tools/options.h"

typedef int compile_fn(void *handle, int option_count, const char *const *options);

/* With the caller's own options for precompiled headers, NVRTC serves stale code, and crashes when
 * processes share a directory. So Kiln leaves them out wherever they affect nothing but speed. */
static bool only_affects_speed(const struct tool_option *option) {
    if (text_equals(option->name, "pch")) return text_ends_with(option->text, "-pch");
    if (text_equals(option->name, "create-pch")) return false;
    if (text_equals(option->name, "pch-dir")) return S_ISDIR(disk_status(option->value).mode);
    if (text_equals(option->name, "use-pch")) return S_ISREG(disk_status(option->value).mode);
    return text_equals(option->value, "true") || text_equals(option->value, "false");
}

/* A PCH option that must stay, because it asks for a file or NVRTC may reject it; or NULL. */
static const char *find_needed_pch_option(struct text_list options) {
    bool automatic = false, explicit = false;
    for (struct tool_option option; option_next(&options, &option);) {
        if (!(option.traits & OPTION_PCH)) continue;
        automatic |= text_equals(option.name, "pch");
        explicit |= text_equals(option.name, "use-pch");
        if ((automatic && explicit) || !only_affects_speed(&option)) return option.text;
    }
    return NULL;
}

static int run_direct(compile_fn *real, const struct program *program, int option_count,
                      const char *const *options, const char *why) {
    int64_t start_ns = clock_monotonic_ns();
    int status = real(program->handle, option_count, options);
    int64_t took_ns = clock_monotonic_ns() - start_ns;
    struct tool_call call = {TOOL_NVRTC, program->source.name, start_ns, took_ns, took_ns};
    compile_log_direct(&call, status, why);
    return status;
}

static int run_without_pch(compile_fn *real, const struct program *program,
                           struct text_list options, const char *why) {
    const char **array = list_to_array(options);
    if (!array) return NVRTC_OUT_OF_MEMORY;
    /* Before 12.8 the PCH options must reach NVRTC, to be rejected. */
    bool has_pch = object_function(&program->nvrtc, "nvrtcGetPCHCreateStatus");
    int count = options_copy_without(options, has_pch ? OPTION_PCH : 0, array);
    int status = run_direct(real, program, count, array, why);
    free(array);
    return status;
}

static void replay_served(struct program *program, const char *why) {
    compile_fn *real = (compile_fn *)object_function(&program->nvrtc, "nvrtcCompileProgram");
    while (program->replayed < program->served_count) {
        const struct served *served = &program->served[program->replayed++];
        int status = run_without_pch(real, program, list_built(&served->options), why);
        if (served->result->outputs.status == NVRTC_OK) program->replay_failed = status != NVRTC_OK;
    }
}

void compile_hand_over(struct program *program, const char *why) {
    replay_served(program, why);
    program->why_direct = why;
}

/* What the last compile found, which is valid until an object is loaded or unloaded. */
static _Thread_local struct {
    struct object nvrtc;
    const struct toolkit *toolkit;
    bool has_builtins;
} known;

/* NVRTC opens its builtins by bare name, and so takes any that are loaded already. */
static const struct toolkit *identify(const struct object *nvrtc, struct error *err) {
    bool is_known = nvrtc->generation == known.nvrtc.generation && nvrtc->base == known.nvrtc.base;
    if (is_known && (known.has_builtins || toolkit_builtins_are_unchanged(known.toolkit)))
        return known.toolkit;
    const struct toolkit *toolkit = toolkit_at(nvrtc->path, err);
    if (!toolkit || !object_is_build(nvrtc, &toolkit->nvrtc.library_id, err)) return NULL;
    struct object builtins;
    bool loaded = object_named(basename(toolkit->nvrtc.builtins), &builtins);
    if (loaded && !object_is_build(&builtins, &toolkit->nvrtc.builtins_id, err)) return NULL;
    known.nvrtc = *nvrtc;
    known.has_builtins = loaded;
    return known.toolkit = toolkit;
}

static bool may_serve(struct binding binding, const struct program *program,
                      struct object *ret_nvrtc, struct error *err) {
    if (program->why_direct) return fail(err, ERROR_INVALID, "%s", program->why_direct);
    if (program->served_count == MAX_SERVED)
        return fail(err, ERROR_LIMIT, "it has been compiled %d times", MAX_SERVED);
    return binding_can_be_served(binding, &program->nvrtc, ret_nvrtc, err) &&
           variables_are_unchanged(err) && is_within_limit(&program->source.headers.items, err) &&
           is_within_limit(&program->expressions.items, err);
}

/* On success the program takes the options. */
static bool serve(struct binding binding, struct program *program, struct list_builder *options,
                  struct error *err) {
    struct object nvrtc;
    if (!may_serve(binding, program, &nvrtc, err)) return false;
    struct daemon_compile_args args = {.source = program->source,
                                       .toolkit = identify(&nvrtc, err),
                                       .expressions = list_built(&program->expressions),
                                       .follows_success = program->last_success};
    args.source.options = *options;
    if (slice_contains(buffer_slice(&options->items), "--use-bundled-headers"))
        args.source.install_headers =
            (install_headers_fn *)object_function(&nvrtc, INSTALL_HEADERS_SYMBOL);
    kiln_result *result = args.toolkit ? compile_via_daemon(&args, err) : NULL;
    if (!result) return false;
    program->served[program->served_count++] = (struct served){*options, result};
    if (outputs_have_names(&result->outputs)) program->last_success = result;
    program->answers = ANSWERS_ALL;
    return true;
}

static bool take_options(int count, const char *const *given, struct list_builder *options,
                         struct error *err) {
    if (setting_is_on(SETTING_DISABLE)) return fail(err, ERROR_INVALID, "KILN_DISABLE is on");
    if (count < 0) return fail(err, ERROR_INVALID, "the number of options is negative");
    if (!import_texts(options, given, (size_t)count, "option", err)) return false;
    const char *needed = find_needed_pch_option(list_built(options));
    if (!needed) return true;
    return fail(err, ERROR_OPTION, "only NVRTC itself can act on %s", needed);
}

int compile_program(struct binding binding, struct program *program, int option_count,
                    const char *const *options) {
    struct list_builder list = LIST_BUILDER_UP_TO(LIMIT_REQUEST);
    struct error why;
    int64_t start_ns = clock_monotonic_ns();
    bool has_options = take_options(option_count, options, &list, &why);
    if (has_options && serve(binding, program, &list, &why))
        return (int)program->served[program->served_count - 1].result->outputs.status;

    run_warn_if_cache_is_unusable(&why);
    if (has_options) compile_log_lost_time(program->source.name, start_ns, why.text);
    compile_fn *real = (compile_fn *)binding.real;
    replay_served(program, why.text);
    int status = has_options ? run_without_pch(real, program, list_built(&list), why.text)
                             : run_direct(real, program, option_count, options, why.text);
    list_builder_free(&list);
    if (!program->why_direct) program->why_direct = "NVRTC itself has compiled it before";
    if (status == NVRTC_OK) program->replay_failed = false;
    program->answers = program->replay_failed ? ANSWERS_LEFTOVERS : ANSWERS_NOTHING;
    return status;
}
