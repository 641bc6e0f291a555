#include "client/lib/compile.h"

#include <unistd.h>

#include "base/settings.h"
#include "client/lib/exchange.h"
#include "client/lib/public.h"
#include "client/lib/result.h"
#include "proto/limits.h"
#include "proto/options.h"

static void add_all(struct list_builder *list, const struct list_builder *more) {
    buffer_append(&list->items, more->items.at, more->items.size);
    list->count += more->count;
}

static bool encode(const struct source *source, const struct toolkit *toolkit,
                   struct text_list expressions, struct buffer *payload, struct error *err) {
    struct list_builder options = LIST_BUILDER_UP_TO(LIMIT_REQUEST);
    add_all(&options, &source->options);
    if (!(source->flags & KILN_NO_TOOLKIT_HEADERS)) add_all(&options, &toolkit->include_options);
    char room[PATH_MAX];
    const char *cwd = getcwd(room, sizeof room), *pwd = env_text("PWD");
    request_encode(payload, &(struct compile_request){
                                .flags = (setting_is_on(SETTING_PCH) ? REQUEST_PCH : 0) |
                                         (setting_is_on(SETTING_DISABLE) ? REQUEST_NO_CACHE : 0) |
                                         (source->has_own_compiler ? REQUEST_MAY_DECLINE : 0),
                                .compiler = toolkit->compiler,
                                .name = source->name,
                                .cwd = cwd ? cwd : "",
                                .pwd = pwd ? pwd : "",
                                .options = list_built(&options),
                                .expressions = expressions,
                                .headers = list_built(&source->headers),
                                .source = source->text,
                            });
    bool ok = is_within_limit(&options.items, err) && is_within_limit(payload, err);
    list_builder_free(&options);
    return ok;
}

struct block *compile_ask(const struct source *source, const struct toolkit *toolkit,
                          struct text_list expressions, struct error *err) {
    struct buffer payload = BUFFER_UP_TO(LIMIT_REQUEST);
    struct block *reply = NULL;
    if (encode(source, toolkit, expressions, &payload, err))
        reply = exchange(&(struct exchange){OP_COMPILE, OP_RESULT, &payload, &source->callback,
                                            source->has_own_compiler ? DIAL_SHARED : DIAL_ANY},
                         err);
    buffer_free(&payload);
    return reply;
}

/* A daemon never chooses where we write: only the caller's own options do. */
static bool write_reports(const struct source *source, struct slice reports, struct error *err) {
    for (struct reader in = reader_of(reports); in.left;) {
        const char *path = reader_text(&in);
        struct slice content = reader_bytes(&in);
        if (in.bad || !options_name_report(list_built(&source->options), path))
            return fail(err, ERROR_PROTOCOL, "the daemon sent a report that no option asked for");
        if (!file_replace(path, content, err)) return false;
    }
    return true;
}

bool compile_source(const struct source *source, struct text_list expressions,
                    kiln_result **ret_result, struct error *err) {
    const struct toolkit *toolkit = toolkit_find(source->nvrtc, err);
    if (!toolkit) return false;
    struct block *reply = compile_ask(source, toolkit, expressions, err);
    if (!reply && err->code == ERROR_NO_COMPILER) {
        /* It may have been replaced between our look at it and the worker's. */
        const struct toolkit *now = toolkit_find(source->nvrtc, err);
        if (now && now != toolkit) reply = compile_ask(source, now, expressions, err);
    }
    kiln_result *result = *ret_result = reply ? result_new(reply, err) : NULL;
    return result && write_reports(source, result->outputs.reports, err) &&
           result_succeeded(result, source->name, err);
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
