#include "client/dropin/nvrtc/fetch.h"

#include "base/clock.h"
#include "base/text.h"
#include "client/dropin/compile_log.h"
#include "client/dropin/nvrtc/temp_dir.h"
#include "client/lib/compile.h"
#include "client/lib/conn/call.h"
#include "client/lib/conn/conn_settings.h"
#include "proto/names.h"

/* Finding that a daemon is frozen takes seconds, which not every compile should pay. */
#define BACK_OFF_MS 60000

static _Atomic int64_t ask_again_at_ms;

static struct block *ask_daemon(const struct fetch_args *args, const char **ret_tie,
                                struct error *err) {
    if (clock_monotonic_ms() < ask_again_at_ms) {
        error_set(err, ERROR_DAEMON, "the daemon failed less than a minute ago");
        return NULL;
    }
    struct prepared_request prepared_request;
    bool ready =
        compile_prepare(&args->source, args->toolkit, args->expressions, &prepared_request, err);
    struct block *reply =
        ready ? prepared_request_run(&prepared_request, CONNECT_NOT_PRIVATE, err) : NULL;
    *ret_tie = prepared_request.rebase.path_map.why_path_dependent;
    prepared_request_free(&prepared_request);
    bool daemon_failed = ready && !reply && (err->code == ERROR_DAEMON || err->code == ERROR_IO);
    if (daemon_failed && !daemon_call_was_refused())
        ask_again_at_ms = clock_monotonic_ms() + BACK_OFF_MS;
    return reply;
}

/* After any other status, the state of the real program matters. */
static bool is_servable(const struct outputs *outputs, const struct fetch_args *args,
                        struct error *err) {
    if (outputs->status == NVRTC_BAD_SOURCE)
        return !args->follows_success ||
               fail(err, ERROR_COMPILE, "it fails, having compiled before");
    if (outputs->status == NVRTC_BAD_OPTION)
        return fail(err, ERROR_OPTION, "NVRTC rejects an option");
    if (outputs->status != NVRTC_OK)
        return fail(err, ERROR_COMPILE, "NVRTC gave status %u in the daemon", outputs->status);
    size_t named = 0;
    for (struct text_list names = outputs->lowered; names.count;) named += *list_next(&names) != 0;
    return named == args->expressions.count ||
           fail(err, ERROR_COMPILE, "a name expression has no lowered name");
}

static kiln_result *ask(const struct fetch_args *args, struct error *err) {
    const char *why_path_dependent;
    struct block *reply = ask_daemon(args, &why_path_dependent, err);
    if (!reply) return NULL;
    struct compile_result summary;
    if (result_decode(block_slice(reply), &summary) && (summary.flags & RESULT_DECLINED)) {
        error_set(err, ERROR_INVALID, "%s", summary.reason);
        block_unref(reply);
        return NULL;
    }
    kiln_result *result = result_new(reply, err);
    /* A reason has it already. */
    if (result && !*result->summary.reason) result->why_path_dependent = why_path_dependent;
    if (!result || is_servable(&result->outputs, args, err)) return result;
    kiln_result_free(result);
    return NULL;
}

static void redirect(void *scratch, char *paths, size_t size) {
    struct reader in = reader_of((struct slice){(const uint8_t *)paths, size});
    for (struct text_list list = reader_list(&in); list.count;)
        scratch_restore_path(scratch, (char *)list_next(&list));
}

static kiln_result *ask_with_placeholder(struct fetch_args args, struct scratch *scratch,
                                         struct error *err) {
    args.source.name = scratch->placeholder;
    args.source.callback = (struct header_source){.context = scratch, .redirect = redirect};
    kiln_result *result = ask(&args, err);
    /* The texts are in a payload that nobody else holds. */
    scratch_restore_sentence(scratch, result ? (char *)result->summary.reason : err->text);
    if (result) scratch_restore_log(scratch, (char *)result->outputs.log);
    return result;
}

/* An entry that `kiln warm` made has zeros for the hash in its name. A program's own comes first.
 */
static kiln_result *look_under_both_names(struct fetch_args args, struct scratch *scratch) {
    struct error ignored;
    args.source.is_lookup_only = true;
    kiln_result *result = ask_with_placeholder(args, scratch, &ignored);
    if (result) return result;
    struct scratch blank = *scratch;
    name_blank_hash(blank.placeholder);
    result = ask_with_placeholder(args, &blank, &ignored);
    if (!result || !code_holds_blank_hash(&result->outputs)) return result;
    kiln_result_free(result);
    return NULL;
}

static kiln_result *ask_for_scratch(const struct fetch_args *args, struct scratch *scratch,
                                    struct error *err) {
    kiln_result *result =
        name_hash_length(scratch->name) ? look_under_both_names(*args, scratch) : NULL;
    return result ? result : ask_with_placeholder(*args, scratch, err);
}

static const char *notice(void) {
    const char *text = settings_take_notice();
    return text ? text : connect_notice();
}

kiln_result *fetch(const struct fetch_args *args, struct error *err) {
    int64_t start_ns = clock_monotonic_ns();
    struct scratch scratch;
    const char *name = args->source.name, *why_path_dependent = NULL;
    bool is_scratch =
        scratch_find(name, &scratch) &&
        !(why_path_dependent = scratch_tie_in_request(&scratch, &args->source, args->expressions));
    kiln_result *result = is_scratch ? ask_for_scratch(args, &scratch, err) : ask(args, err);
    if (result && is_scratch &&
        (why_path_dependent = scratch_tie_in_result(&scratch, &result->outputs))) {
        if (*result->summary.reason) {
            compile_log_served(name, start_ns, result, "not used, as it depends on the directory");
            start_ns = clock_monotonic_ns();
        }
        kiln_result_free(result);
        result = ask(args, err);
    }
    if (result && !why_path_dependent) why_path_dependent = result->why_path_dependent;
    if (result)
        compile_log_served(name, start_ns, result,
                           why_path_dependent ? why_path_dependent : notice());
    return result;
}
