#include "client/lib/source.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "client/lib/public.h"
#include "client/lib/settings.h"
#include "proto/fingerprint.h"
#include "proto/limits.h"
#include "proto/tools/options.h"

static const struct public_struct source_type = {.name = "source",
                                                 .initializer = "KILN_SOURCE_INIT",
                                                 .size = sizeof(kiln_source),
                                                 .flags = KILN_NO_TOOLKIT_HEADERS |
                                                          KILN_NO_STD_HEADERS | KILN_CLEAN_TEXT |
                                                          KILN_LIST_FILES | KILN_ANY_TOOLKIT_DIR,
                                                 .first_size = offsetof(kiln_source, settings)};

bool is_within_limit(const struct buffer *buffer, struct error *err) {
    if (buffer->error == BUFFER_OVER_LIMIT)
        return fail(err, ERROR_LIMIT,
                    "the source, headers and options come to more than %s; split the program",
                    text_of_size(LIMIT_REQUEST).text);
    if (!buffer->error) return true;
    return fail_memory(err);
}

bool import_texts(struct list_builder *list, const char *const *texts, size_t count,
                  const char *what, struct error *err) {
    for (size_t i = 0; i < count; i++) {
        if (!texts || !texts[i]) return fail(err, ERROR_INVALID, "%s %zu is NULL", what, i);
        list_add(list, texts[i]);
    }
    return is_within_limit(&list->items, err);
}

bool arch_name_parse(const char *typed, struct arch_name *ret_name, struct error *err) {
    if (!text_format(ret_name->text, sizeof ret_name->text, "%s", typed))
        return fail(err, ERROR_INVALID, "the architecture is too long; give one such as sm_90");
    const char *number = typed + strspn(typed, " "), *family = "sm";
    if (strncasecmp(number, "compute", strlen("compute")) == 0) family = "compute";
    if (strncasecmp(number, family, strlen(family)) == 0) number += strlen(family);
    if (*number == '_' || *number == '-') number++;

    size_t major = strspn(number, DIGITS);
    const char *minor = "", *rest = number + major, *variant = "";
    if (*rest == '.' && strspn(rest + 1, DIGITS) == 1) {
        minor = rest + 1;
        rest += 2;
    }
    if (text_fold(*rest) == 'a') variant = "a";
    if (text_fold(*rest) == 'f') variant = "f";
    rest += strlen(variant);
    if (major && major <= 3 && !rest[strspn(rest, " ")])
        text_format(ret_name->text, sizeof ret_name->text, "%s_%.*s%.1s%s", family, (int)major,
                    number, minor, variant);
    return true;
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
    if (length + 1 >= text.size) return true;
    return fail(err, ERROR_INVALID,
                "%s has a NUL at byte %zu; remove it, or save the file as UTF-8 if it is UTF-16",
                source->name, length);
}

static bool import_options(const kiln_source *given, struct source *source, struct error *err) {
    if (!import_arch(&source->options, "--gpu-architecture=", given->arch, err)) return false;
    if (!import_texts(&source->options, given->options, given->option_count, "option", err))
        return false;
    /* A last option that lacks its value would take the toolkit's first include directory. */
    struct tool_option last;
    if (!options_find(list_built(&source->options), OPTION_LACKS_VALUE, &last)) return true;
    return fail(err, ERROR_OPTION, "the option %s needs a value", last.text);
}

static bool import_headers(const kiln_source *given, struct source *source, struct error *err) {
    size_t length = 0;
    for (size_t i = 0; i < given->header_count; i++) {
        if (!given->headers || !given->headers[i].name || !given->headers[i].text)
            return fail(err, ERROR_INVALID, "header %zu lacks its name or its text", i);
        length += strlen(given->headers[i].name) + strlen(given->headers[i].text);
    }
    list_reserve(&source->headers, 2 * given->header_count, length);
    for (size_t i = 0; i < given->header_count; i++) {
        list_add(&source->headers, given->headers[i].name);
        list_add(&source->headers, given->headers[i].text);
    }
    return is_within_limit(&source->headers.items, err);
}

static bool import_all_but_text(const kiln_source *given, kiln_source *ret_copy,
                                struct source *ret_source, struct error *err) {
    *ret_source = (struct source){.options = LIST_BUILDER_UP_TO(LIMIT_REQUEST),
                                  .headers = LIST_BUILDER_UP_TO(LIMIT_REQUEST)};
    if (!public_import(&source_type, given, ret_copy, err)) return false;
    ret_source->flags = ret_copy->flags;
    ret_source->files =
        (struct file_source){.find = ret_copy->find_header, .context = ret_copy->context};
    ret_source->name =
        strdup(ret_copy->name && *ret_copy->name ? ret_copy->name : "default_program");
    ret_source->nvrtc = ret_copy->nvrtc ? strdup(ret_copy->nvrtc) : NULL;
    if (!ret_source->name || (ret_copy->nvrtc && !ret_source->nvrtc)) return fail_memory(err);
    return import_options(ret_copy, ret_source, err) && import_headers(ret_copy, ret_source, err) &&
           settings_import(ret_copy->settings, &ret_source->own, err);
}

bool source_import(const kiln_source *given, struct source *ret_source, struct error *err) {
    kiln_source copy;
    return import_all_but_text(given, &copy, ret_source, err) &&
           import_text(&copy, ret_source, err);
}

bool source_import_additions(const kiln_source *given, struct source *ret_source,
                             struct error *err) {
    kiln_source copy;
    const kiln_source empty = KILN_SOURCE_INIT;
    if (!import_all_but_text(given ? given : &empty, &copy, ret_source, err)) return false;
    if (!copy.text) return true;
    return fail(err, ERROR_INVALID, "a registered program has its own text; pass more as a header");
}

bool source_shorten(const struct source *source, struct source *ret_short) {
    struct text_list headers = list_built(&source->headers);
    if (!headers_are_large(headers)) return false;
    *ret_short = *source;
    ret_short->is_short = ret_short->is_lookup_only = true;
    ret_short->headers = LIST_BUILDER_UP_TO(LIMIT_REQUEST);
    headers_shorten(headers, &ret_short->headers);
    if (!ret_short->headers.items.error) return true;
    list_builder_free(&ret_short->headers);
    return false;
}

void source_free(struct source *source) {
    free(source->name);
    free(source->text);
    free(source->nvrtc);
    list_builder_free(&source->options);
    list_builder_free(&source->headers);
}
