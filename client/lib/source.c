#include "client/lib/source.h"

#include <stdlib.h>
#include <string.h>

#include "base/encoding.h"
#include "base/text.h"
#include "client/lib/arch_name.h"
#include "client/lib/public.h"
#include "proto/limits.h"
#include "proto/tools/options.h"

static const struct extensible source_type = {"source", "KILN_SOURCE_INIT", sizeof(kiln_source),
                                              KILN_NO_TOOLKIT_HEADERS | KILN_NO_STD_HEADERS |
                                                  KILN_CLEAN_TEXT | KILN_LIST_FILES};

bool is_within_limit(const struct buffer *buffer, struct error *err) {
    if (buffer->error == BUFFER_OVER_LIMIT)
        return fail(err, ERROR_LIMIT,
                    "the source, headers and options come to more than %s; split the program",
                    text_of_size(LIMIT_REQUEST).text);
    return !buffer->error || fail_memory(err);
}

bool import_texts(struct list_builder *list, const char *const *texts, size_t count,
                  const char *what, struct error *err) {
    for (size_t i = 0; i < count; i++) {
        if (!texts || !texts[i]) return fail(err, ERROR_INVALID, "%s %zu is NULL", what, i);
        list_add(list, texts[i]);
    }
    return is_within_limit(&list->items, err);
}

bool import_arch(struct list_builder *options, const char *prefix, const char *typed,
                 struct error *err) {
    struct arch_name arch;
    char option[2 * sizeof arch];
    if (!typed) return true;
    if (!arch_name_parse(typed, &arch, err)) return false;
    text_format(option, sizeof option, "%s%s", prefix, arch.text);
    list_add(options, option);
    return true;
}

static bool import_text(const kiln_source *given, struct source *source, struct error *err) {
    if (!given->text) return fail(err, ERROR_INVALID, "the source has no text");
    struct buffer text = BUFFER_UP_TO(SIZE_MAX / 2);
    buffer_append(&text, given->text, given->text_size ? given->text_size : strlen(given->text));
    bool decoded = !(given->flags & KILN_CLEAN_TEXT) || encoding_normalize(&text);
    size_t length = strlen(buffer_string(&text));
    source->text = (char *)text.at;
    if (text.error) return fail_memory(err);
    if (!decoded)
        return fail(err, ERROR_INVALID,
                    "%s starts as UTF-16 or UTF-32 but is not; save it as UTF-8", source->name);
    /* NVRTC would stop at the NUL without a word, and compile half a program. */
    return length + 1 >= text.size ||
           fail(err, ERROR_INVALID,
                "%s has a NUL at byte %zu; remove it, or save the file as UTF-8 if it is UTF-16",
                source->name, length);
}

static bool import_options(const kiln_source *given, struct source *source, struct error *err) {
    if (!import_arch(&source->options, "--gpu-architecture=", given->arch, err)) return false;
    if (!import_texts(&source->options, given->options, given->option_count, "option", err))
        return false;
    /* It would take the first of the toolkit's include directories for one. */
    struct tool_option last;
    return !options_find(list_built(&source->options), OPTION_LACKS_VALUE, &last) ||
           fail(err, ERROR_OPTION, "the option %s needs a value", last.text);
}

static bool import_headers(const kiln_source *given, struct source *source, struct error *err) {
    for (size_t i = 0; i < given->header_count; i++) {
        if (!given->headers || !given->headers[i].name || !given->headers[i].text)
            return fail(err, ERROR_INVALID, "header %zu lacks its name or its text", i);
        list_add(&source->headers, given->headers[i].name);
        list_add(&source->headers, given->headers[i].text);
    }
    return is_within_limit(&source->headers.items, err);
}

static bool import_all_but_text(const kiln_source *given, kiln_source *ret_whole,
                                struct source *ret_source, struct error *err) {
    *ret_source = (struct source){.options = LIST_BUILDER_UP_TO(LIMIT_REQUEST),
                                  .headers = LIST_BUILDER_UP_TO(LIMIT_REQUEST)};
    if (!public_import(&source_type, given, ret_whole, err)) return false;
    ret_source->flags = ret_whole->flags;
    ret_source->callback =
        (struct header_source){.find = ret_whole->find_header, .context = ret_whole->context};
    ret_source->name =
        strdup(ret_whole->name && *ret_whole->name ? ret_whole->name : "default_program");
    ret_source->nvrtc = ret_whole->nvrtc ? strdup(ret_whole->nvrtc) : NULL;
    if (!ret_source->name || (ret_whole->nvrtc && !ret_source->nvrtc)) return fail_memory(err);
    return import_options(ret_whole, ret_source, err) && import_headers(ret_whole, ret_source, err);
}

bool source_import(const kiln_source *given, struct source *ret_source, struct error *err) {
    kiln_source whole;
    return import_all_but_text(given, &whole, ret_source, err) &&
           import_text(&whole, ret_source, err);
}

bool source_import_additions(const kiln_source *given, struct source *ret_source,
                             struct error *err) {
    kiln_source whole;
    return import_all_but_text(given ? given : &(kiln_source)KILN_SOURCE_INIT, &whole, ret_source,
                               err) &&
           (!whole.text || fail(err, ERROR_INVALID,
                                "a registered program has its own text; pass more as a header"));
}

void source_free(struct source *source) {
    free(source->name);
    free(source->text);
    free(source->nvrtc);
    list_builder_free(&source->options);
    list_builder_free(&source->headers);
}
