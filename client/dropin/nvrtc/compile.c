#include "client/dropin/nvrtc/compile.h"

#include "base/settings.h"
#include "client/dropin/interpose/linked.h"
#include "client/dropin/interpose/lookup.h"
#include "client/dropin/nvrtc/fetch.h"
#include "client/dropin/nvrtc/pch_options.h"
#include "client/dropin/nvrtc/variables.h"
#include "proto/limits.h"

static bool is_mapped(const struct object *object, const struct build_id *id, struct error *err) {
    return object_has_build_id(object, id) ||
           fail(err, ERROR_NO_COMPILER, "the loaded %s is not the build that is on disk",
                object->path);
}

/* What the last compile found, which holds until an object is loaded or unloaded. */
static _Thread_local struct {
    struct object nvrtc;
    const struct toolkit *toolkit;
    bool has_builtins;
} known;

static bool is_known(const struct object *nvrtc) {
    if (nvrtc->generation != known.nvrtc.generation || nvrtc->base != known.nvrtc.base)
        return false;
    return known.has_builtins || toolkit_builtins_are_unchanged(known.toolkit);
}

/* A worker loads the files, so they must be what this process has mapped. NVRTC opens its builtins
 * by bare name, and so takes any that are loaded already. */
static const struct toolkit *identify(const struct object *nvrtc, struct error *err) {
    if (is_known(nvrtc)) return known.toolkit;
    const struct toolkit *toolkit = toolkit_at(nvrtc->path, err);
    if (!toolkit || !is_mapped(nvrtc, &toolkit->nvrtc.library_id, err)) return NULL;
    struct object builtins;
    bool loaded =
        object_named(toolkit->nvrtc.builtins + path_dir_length(toolkit->nvrtc.builtins), &builtins);
    if (loaded && !is_mapped(&builtins, &toolkit->nvrtc.builtins_id, err)) return NULL;
    known.nvrtc = *nvrtc;
    known.has_builtins = loaded;
    return known.toolkit = toolkit;
}

static bool may_serve(compile_fn *real, const struct program *program, struct object *ret_nvrtc,
                      struct error *err) {
    if (program->why_direct) return fail(err, ERROR_INVALID, "%s", program->why_direct);
    if (program->served_count == MAX_SERVED)
        return fail(err, ERROR_LIMIT, "it has been compiled %d times", MAX_SERVED);
    if (!nvrtc_at((void *)real, ret_nvrtc) || ret_nvrtc->base != program->nvrtc.base)
        return fail(err, ERROR_INVALID, "another library stands in for nvrtcCompileProgram");
    if (lookup_ran_out()) return fail(err, ERROR_LIMIT, "too many copies of NVRTC are loaded");
    return variables_are_unchanged(err) && is_within_limit(&program->source.headers.items, err) &&
           is_within_limit(&program->expressions.items, err) &&
           linked_calls_are_gated(ret_nvrtc->generation, err);
}

/* On success the program takes the options. */
static bool serve(compile_fn *real, struct program *program, struct list_builder *options,
                  struct error *err) {
    struct object nvrtc;
    const struct toolkit *toolkit =
        may_serve(real, program, &nvrtc, err) ? identify(&nvrtc, err) : NULL;
    struct fetch_args args = {program->source, toolkit, list_built(&program->expressions),
                              program_last_success(program)};
    args.source.options = *options;
    kiln_result *result = toolkit ? fetch(&args, err) : NULL;
    if (!result) return false;
    program->served[program->served_count++] = (struct served){*options, result};
    program->answers = ANSWERS_ALL;
    *options = LIST_BUILDER_UP_TO(0);
    return true;
}

static bool take_options(int count, const char *const *given, struct list_builder *options,
                         struct error *err) {
    if (setting_is_on(SETTING_DISABLE)) return fail(err, ERROR_INVALID, "KILN_DISABLE is on");
    if (count < 0) return fail(err, ERROR_INVALID, "the number of options is negative");
    if (!import_texts(options, given, (size_t)count, "option", err)) return false;
    const char *needed = pch_options_needed(list_built(options));
    return !needed || fail(err, ERROR_OPTION, "only NVRTC itself can act on %s", needed);
}

int compile_program(compile_fn *real, struct program *program, int option_count,
                    const char *const *options) {
    struct list_builder list = LIST_BUILDER_UP_TO(LIMIT_REQUEST);
    struct error why;
    int status;
    if (!take_options(option_count, options, &list, &why))
        status = direct_compile(real, program, option_count, options, why.text);
    else if (!serve(real, program, &list, &why))
        status = direct_compile_afresh(real, program, list_built(&list), why.text);
    else
        status = (int)program->served[program->served_count - 1].result->outputs.status;
    list_builder_free(&list);
    return status;
}
