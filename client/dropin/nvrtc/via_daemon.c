#include "client/dropin/nvrtc/via_daemon.h"

#include <stdatomic.h>

#include "base/clock.h"
#include "client/dropin/ask_daemon.h"
#include "client/dropin/compile_log.h"
#include "client/dropin/one_off_code.h"
#include "client/lib/conn/conn_settings.h"
#include "client/lib/pathmap/path_dependent.h"

/* Only a success or a compile error is served: after any other status, the state of the real
 * program matters. */
static bool is_servable(const struct outputs *outputs, const struct daemon_compile_args *args,
                        struct error *err) {
    if (outputs->status == NVRTC_BAD_SOURCE)
        return !args->follows_success ||
               fail(err, ERROR_COMPILE, "it fails, having compiled before");
    if (outputs->status == NVRTC_BAD_OPTION)
        return fail(err, ERROR_OPTION, "NVRTC rejects an option");
    if (outputs->status != NVRTC_OK)
        return fail(err, ERROR_COMPILE, "NVRTC gave status %u in the daemon", outputs->status);
    size_t named = 0;
    for (struct text_list names = outputs->lowered; names.count;)
        if (*list_next(&names)) named++;
    if (named == args->expressions.count || !outputs_have_names(outputs)) return true;
    return fail(err, ERROR_COMPILE, "a name expression has no lowered name");
}

/* `temp_rule` is NULL to send the program's real name. */
static kiln_result *get_result(struct daemon_compile_args args, const struct temp_rule *temp_rule,
                               struct error *err) {
    args.source.temp_rule = temp_rule;
    struct prepared_request prepared;
    bool ready = compile_prepare(&args.source, args.toolkit, args.expressions, &prepared, err);
    kiln_result *result = ready ? ask_daemon(&prepared, err) : NULL;
    const char *why_path_dependent = prepared.map.paths.why_path_dependent;
    prepared_request_free(&prepared);
    /* A miss's reason says so already. */
    if (result && !*result->summary.reason) result->why_path_dependent = why_path_dependent;
    if (!result || is_servable(&result->outputs, &args, err)) return result;
    kiln_result_free(result);
    return NULL;
}

/* An entry that `kiln warm` made has zeros for the hash in its name. */
static kiln_result *look_up_blank(struct daemon_compile_args args, struct temp_rule rule) {
    args.source.is_lookup_only = true;
    name_blank_hash(rule.placeholder);
    kiln_result *result = get_result(args, &rule, &(struct error){0});
    if (!result || !code_holds_blank_hash(&result->outputs)) return result;
    kiln_result_free(result);
    return NULL;
}

/* With a remote cache, the daemon cannot tell whether there is a blank entry. So a process stops
 * looking once this many lookups have found none, unless one has. */
#define MAX_MISSED_LOOKUPS 8

static atomic_uint missed_lookups;
static atomic_bool has_found_blank;

/* One request is enough, unless it misses and the daemon may have a blank entry. */
static kiln_result *get_with_placeholder(const struct daemon_compile_args *args,
                                         const struct temp_rule *rule, struct error *err) {
    struct daemon_compile_args first = *args;
    first.source.takes_blank = name_hash_length(rule->name) && !args->source.is_short &&
                               (has_found_blank || missed_lookups < MAX_MISSED_LOOKUPS);
    kiln_result *result = get_result(first, rule, err);
    if (result || !first.source.takes_blank || err->code != ERROR_NOT_FOUND) return result;
    result = look_up_blank(*args, *rule);
    if (result) {
        has_found_blank = true;
        return result;
    }
    missed_lookups++;
    return get_result(*args, rule, err);
}

/* Uses the placeholder, unless the request or its result depends on the real directory: then it
 * sets `*ret_why`, and uses the real name. A compile that is thrown away is logged, and restarts
 * the clock. */
static kiln_result *get_in_temp_dir(const struct daemon_compile_args *args,
                                    const struct temp_rule *rule, int64_t *start_ns,
                                    const char **ret_why, struct error *err) {
    const struct source *source = &args->source;
    const struct compile_request texts = {.source = source->text,
                                          .options = list_built(&source->options),
                                          .expressions = args->expressions,
                                          .headers = list_built(&source->headers)};
    *ret_why = why_request_needs_temp_dir(rule, &texts);
    if (*ret_why) return get_result(*args, NULL, err);

    kiln_result *result = get_with_placeholder(args, rule, err);
    if (result) *ret_why = why_result_needs_temp_dir(rule, &result->outputs);
    if (!*ret_why) return result;

    if (*result->summary.reason) {
        struct tool_call call = {TOOL_NVRTC, rule->name, *start_ns,
                                 clock_monotonic_ns() - *start_ns, .tool_ns = 0};
        compile_log_served(&call, result, "not used, as it depends on the directory");
        *start_ns += call.waited_ns;
    }
    kiln_result_free(result);
    return get_result(*args, NULL, err);
}

static kiln_result *get_by_name(const struct daemon_compile_args *args, int64_t *start_ns,
                                const char **ret_note, struct error *err) {
    struct temp_rule rule;
    *ret_note = NULL;
    if (!temp_rule_find(args->source.name, &rule)) return get_result(*args, NULL, err);
    return get_in_temp_dir(args, &rule, start_ns, ret_note, err);
}

static kiln_result *look_up_short(const struct daemon_compile_args *args, int64_t *start_ns,
                                  const char **ret_note) {
    struct daemon_compile_args shortened = *args;
    if (!source_shorten(&args->source, &shortened.source)) return NULL;
    kiln_result *result = get_by_name(&shortened, start_ns, ret_note, &(struct error){0});
    list_builder_free(&shortened.source.headers);
    return result;
}

kiln_result *compile_via_daemon(const struct daemon_compile_args *args, struct error *err) {
    int64_t start_ns = clock_monotonic_ns();
    const char *name = args->source.name, *note;
    kiln_result *result = look_up_short(args, &start_ns, &note);
    if (!result) result = get_by_name(args, &start_ns, &note, err);
    if (!result) return NULL;
    if (result->summary.flags & RESULT_IS_ONE_OFF) one_off_code_note(&result->outputs);
    if (!note) note = result->why_path_dependent;
    if (!note) note = settings_take_notice();
    if (!note) note = connect_notice();
    struct tool_call call = {TOOL_NVRTC, name, start_ns, clock_monotonic_ns() - start_ns,
                             result_tool_ns(result)};
    compile_log_served(&call, result, note);
    return result;
}
