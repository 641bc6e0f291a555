#include "client/lib/compile.h"

#include <unistd.h>

#include "base/command.h"
#include "base/settings.h"
#include "base/text.h"
#include "client/lib/conn/call.h"
#include "client/lib/files/installed.h"
#include "client/lib/in_process/in_process.h"
#include "client/lib/public.h"
#include "client/lib/result.h"
#include "client/lib/toolkit/bundled_headers.h"
#include "proto/environment.h"
#include "proto/fingerprint.h"
#include "proto/limits.h"
#include "proto/run_record.h"
#include "proto/tools/options.h"

uint32_t request_flags_from_settings(void) {
    bool is_logged = setting_text(SETTING_LOG) || run_records_are_wanted();
    return (setting_is_on(SETTING_PCH) ? REQUEST_PCH : 0) | (is_logged ? REQUEST_LABEL : 0) |
           (setting_is_on(SETTING_DISABLE) ? REQUEST_NO_CACHE : 0);
}

static uint32_t flags_of(const struct source *source) {
    return request_flags_from_settings() |
           (setting_is_on(SETTING_COMPILE_AHEAD) ? REQUEST_AHEAD : 0) |
           (source->can_compile ? REQUEST_CAN_COMPILE : 0) |
           (source->is_lookup_only ? REQUEST_LOOKUP_ONLY : 0) |
           (source->takes_blank ? REQUEST_TAKES_BLANK : 0) |
           (source->is_short ? REQUEST_SHORT : 0) |
           (source->flags & KILN_CLEAN_TEXT ? REQUEST_CLEAN_TEXT : 0) |
           (source->flags & KILN_LIST_FILES ? REQUEST_LIST_FILES : 0) |
           (source->flags & KILN_NO_TOOLKIT_HEADERS ? 0 : REQUEST_TOOLKIT_HEADERS);
}

/* Where there is no worker to unpack NVRTC's bundled headers, NVRTC does that in this process. */
static bool add_source_options(const struct source *source, const struct toolkit *toolkit,
                               struct list_builder *options, char ret_bundled_dir[PATH_MAX],
                               struct prepared_request *prepared, struct error *err) {
    struct text_list given = list_built(&source->options);
    if (source->files.find) list_add(options, "-I" CALLBACK_DIR);
    struct list_builder before = *options;
    if (bundled_headers_expand(&toolkit->nvrtc, source->install_headers, given, options,
                               ret_bundled_dir, err))
        return true;
    if (err->code != ERROR_DAEMON || !prepared_request_choose_in_process(prepared, err))
        return false;
    options->count = before.count;
    options->items.size = before.items.size;
    list_add_all(options, given);
    return true;
}

bool compile_prepare(const struct source *source, const struct toolkit *toolkit,
                     struct text_list expressions, struct prepared_request *ret_prepared,
                     struct error *err) {
    *ret_prepared = (struct prepared_request){
        .payload = BUFFER_UP_TO(LIMIT_REQUEST), .files = source->files, .own = source->own};
    ret_prepared->files.cleans_text = source->flags & KILN_CLEAN_TEXT;
    ret_prepared->files.toolkit_options = list_built(&toolkit->include_options);
    struct list_builder options = LIST_BUILDER_UP_TO(LIMIT_REQUEST);
    char bundled_dir[PATH_MAX];
    bool ok = add_source_options(source, toolkit, &options, bundled_dir, ret_prepared, err);
    struct text_list dirs = {0};
    if (!(source->flags & KILN_NO_TOOLKIT_HEADERS)) dirs = list_built(&toolkit->include_options);
    list_add_all(&options, dirs);
    bool offers_std = !(source->flags & KILN_NO_STD_HEADERS) && setting_is_on(SETTING_STD_HEADERS);
    struct list_builder environment = LIST_BUILDER_UP_TO(LIMIT_REQUEST);
    environment_collect(&environment);
    char cwd_buffer[PATH_MAX];
    const char *cwd = getcwd(cwd_buffer, sizeof cwd_buffer), *pwd = env_text("PWD");
    struct compile_request request = {
        .flags = flags_of(source),
        .compiler = compiler_name(&toolkit->nvrtc),
        .name = source->name,
        .cwd = cwd ? cwd : "",
        .pwd = pwd ? pwd : "",
        .options = list_built(&options),
        .expressions = expressions,
        .headers = list_built(&source->headers),
        .source = source->text,
        .std_headers_dir = offers_std ? DEVICE_DIR : NULL,
        .toolkit_options = dirs.count,
        .environment = list_built(&environment),
        .command = command_of_self(),
    };
    ok = ok && is_within_limit(&options.items, err) && is_within_limit(&environment.items, err) &&
         request_is_within_limits(&request, err);
    struct mappable_dirs mappable = {source->temp_rule, bundled_dir,
                                     source->flags & KILN_ANY_TOOLKIT_DIR};
    if (ok) request_map_encode(&ret_prepared->map, mappable, request, &ret_prepared->payload);
    ret_prepared->files.options_tag = fingerprint_of(request.options.items);
    ret_prepared->files.path_map = &ret_prepared->map.paths;
    list_builder_free(&environment);
    list_builder_free(&options);
    return ok && is_within_limit(&ret_prepared->payload, err);
}

void prepared_request_free(struct prepared_request *prepared) {
    buffer_free(&prepared->payload);
    request_map_free(&prepared->map);
}

uint64_t prepared_request_compiler(const struct prepared_request *prepared) {
    return text_tag(request_peek_compiler(buffer_slice(&prepared->payload)).identity);
}

static bool is_compile_error(const struct block *reply) {
    struct compile_result result;
    struct outputs outputs;
    return reply && result_decode(block_slice(reply), &result) &&
           outputs_decode(result.outputs, &outputs) && outputs.status == NVRTC_BAD_SOURCE;
}

bool prepared_request_take_reply(struct prepared_request *prepared, struct block **reply,
                                 struct error *err) {
    if (is_compile_error(*reply) && installed_forget_if_any_appeared()) {
        block_unref(*reply);
        return false;
    }
    return request_map_restore_reply(&prepared->map, &prepared->payload, reply, err);
}

struct block *prepared_request_send(struct prepared_request *prepared, enum connect_mode mode,
                                    struct error *err) {
    struct daemon_call request = {
        .opcode = OP_COMPILE,
        .reply_opcode = OP_RESULT,
        .payload = &prepared->payload,
        .files = &prepared->files,
        .connect_options = {
            .mode = mode, .compiler = prepared_request_compiler(prepared), .own = prepared->own}};
    for (;;) {
        struct block *reply = daemon_call(&request, err);
        if (prepared_request_take_reply(prepared, &reply, err)) return reply;
    }
}

/* Only the caller's own options choose where a report is written, never the daemon. */
static bool write_reports(struct text_list options, const char *cwd, struct slice reports,
                          struct error *err) {
    for (struct reader in = reader_of(reports); in.left;) {
        const char *path = reader_text(&in);
        struct slice content = reader_bytes(&in);
        char absolute[2 * PATH_MAX];
        if (in.bad || !options_name_report(options, path))
            return fail(err, ERROR_PROTOCOL, "the daemon sent a report that no option asked for");
        if (cwd && *cwd && *path != '/' &&
            text_format(absolute, sizeof absolute, "%s/%s", cwd, path))
            path = absolute;
        if (!file_replace(path, content, err)) return false;
    }
    return true;
}

bool prepared_request_decode_reply(const struct prepared_request *prepared, struct block *reply,
                                   kiln_result **ret_result, struct error *err) {
    kiln_result *result = *ret_result = result_new(reply, err);
    if (!result) return false;
    if (result->outputs.status == NVRTC_OK && !result->outputs.reports.size) return true;
    struct compile_request request = request_map_real(&prepared->map, &prepared->payload);
    return write_reports(request.options, prepared->files.cwd, result->outputs.reports, err) &&
           result_succeeded(result, &request, err);
}

/* A request that failed for a cause of its own might crash or exhaust this process too. */
bool prepared_request_choose_in_process(struct prepared_request *prepared,
                                        const struct error *failure) {
    uint32_t flags = prepared->own ? prepared->own->flags : 0;
    if (flags & KILN_ALWAYS_IN_PROCESS)
        error_set(&prepared->why_in_process, ERROR_DAEMON, "KILN_ALWAYS_IN_PROCESS is set");
    else if (failure && error_is_daemon_failure(failure) && !(flags & KILN_NEVER_IN_PROCESS))
        prepared->why_in_process = *failure;
    return prepared->why_in_process.code;
}

struct block *prepared_request_run_in_process(const struct prepared_request *prepared,
                                              struct error *err) {
    struct compile_request request = request_map_whole(&prepared->map, &prepared->payload);
    return in_process_run(&request, &prepared->files, prepared->why_in_process.text, err);
}

bool prepared_request_run(struct prepared_request *prepared, kiln_result **ret_result,
                          struct error *err) {
    struct block *reply = NULL;
    bool is_in_process = prepared_request_choose_in_process(prepared, NULL);
    if (!is_in_process) {
        reply = prepared_request_send(prepared, CONNECT_ANY, err);
        is_in_process = !reply && prepared_request_choose_in_process(prepared, err);
    }
    /* A short request lacks its headers, and is only a lookup. */
    if (is_in_process && !(request_peek_flags(buffer_slice(&prepared->payload)) & REQUEST_SHORT))
        reply = prepared_request_run_in_process(prepared, err);
    return reply && prepared_request_decode_reply(prepared, reply, ret_result, err);
}

static bool compile_with(const struct source *source, const struct toolkit *toolkit,
                         struct text_list expressions, kiln_result **ret_result,
                         struct error *err) {
    struct prepared_request prepared;
    bool ok = compile_prepare(source, toolkit, expressions, &prepared, err) &&
              prepared_request_run(&prepared, ret_result, err);
    prepared_request_free(&prepared);
    return ok;
}

/* Leaves `*ret_result` NULL unless a short request hits. */
static bool look_up_short(const struct source *source, const struct toolkit *toolkit,
                          struct text_list expressions, kiln_result **ret_result,
                          struct error *err) {
    struct source shortened;
    if (!source_shorten(source, &shortened)) return false;
    /* A declined request has no outputs, and so gives no result. */
    bool ok = compile_with(&shortened, toolkit, expressions, ret_result, err);
    list_builder_free(&shortened.headers);
    return ok;
}

bool compile_source(const struct source *source, struct text_list expressions,
                    kiln_result **ret_result, struct error *err) {
    const struct toolkit *toolkit = toolkit_find(source->nvrtc, err);
    if (!toolkit) return false;
    bool ok = look_up_short(source, toolkit, expressions, ret_result, err);
    if (*ret_result) return ok;
    if (compile_with(source, toolkit, expressions, ret_result, err)) return true;
    /* NVRTC may have been replaced after this process identified it, and before the worker did. */
    const struct toolkit *now =
        err->code == ERROR_NO_COMPILER ? toolkit_find(source->nvrtc, err) : NULL;
    return now && now != toolkit && compile_with(source, now, expressions, ret_result, err);
}

kiln_status kiln_compile(const kiln_source *source, const char *const *expressions,
                         size_t expression_count, kiln_result **ret_result, kiln_error *err) {
    if (!ret_result) return public_misuse("kiln_compile needs a place for its result", err);
    *ret_result = NULL;
    struct source own;
    struct list_builder list = LIST_BUILDER_UP_TO(LIMIT_REQUEST);
    struct error cause;
    bool ok = source_import(source, &own, &cause) &&
              import_texts(&list, expressions, expression_count, "name expression", &cause) &&
              compile_source(&own, list_built(&list), ret_result, &cause);
    list_builder_free(&list);
    source_free(&own);
    return public_status(ok, &cause, err);
}
