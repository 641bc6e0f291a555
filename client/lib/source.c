#include "client/lib/source.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "proto/limits.h"
#include "proto/options.h"

#define KNOWN_FLAGS ((uint32_t)KILN_NO_TOOLKIT_HEADERS)

/* The size of the struct in the first release. */
#define SMALLEST_SIZE (offsetof(kiln_source, nvrtc) + sizeof(const char *))

static bool widen(const kiln_source *given, kiln_source *ret, struct error *err) {
    if (!given) return fail(err, ERROR_INVALID, "the source is NULL");
    if (given->size < SMALLEST_SIZE)
        return fail(err, ERROR_INVALID, "kiln_source.size is %u; start from KILN_SOURCE_INIT",
                    given->size);
    *ret = (kiln_source){0};
    memcpy(ret, given, least(given->size, sizeof *ret));
    bool too_new = ret->flags & ~KNOWN_FLAGS;
    for (size_t i = sizeof *ret; i < given->size && !too_new; i++)
        too_new = ((const uint8_t *)given)[i];
    return !too_new || fail(err, ERROR_INVALID,
                            "the source uses a field or flag that Kiln " KILN_RELEASE
                            " lacks; upgrade libkiln");
}

bool is_within_limit(const struct buffer *buffer, struct error *err) {
    if (buffer->fault == BUFFER_OVER_LIMIT)
        return fail(err, ERROR_LIMIT,
                    "the source, headers and options come to more than %s; split the program",
                    text_of_size(LIMIT_REQUEST).text);
    return !buffer->fault || fail_memory(err);
}

bool import_texts(struct list_builder *list, const char *const *texts, size_t count,
                  const char *what, struct error *err) {
    for (size_t i = 0; i < count; i++) {
        if (!texts || !texts[i]) return fail(err, ERROR_INVALID, "%s %zu is NULL", what, i);
        list_add(list, texts[i]);
    }
    return is_within_limit(&list->items, err);
}

static bool import_text(const kiln_source *given, struct source *source, struct error *err) {
    if (!given->text) return fail(err, ERROR_INVALID, "the source has no text");
    size_t length = given->text_size ? strnlen(given->text, given->text_size) : strlen(given->text);
    /* NVRTC would stop at the NUL without a word, and compile half a program. */
    if (length + 1 < given->text_size)
        return fail(
            err, ERROR_INVALID,
            "%s has a NUL at byte %zu; remove it, or save the file as UTF-8 if it is UTF-16",
            source->name, length);
    source->text = strndup(given->text, length);
    return source->text || fail_memory(err);
}

static bool import_options(const kiln_source *given, struct source *source, struct error *err) {
    char arch[128];
    if (given->arch && !text_format(arch, sizeof arch, "--gpu-architecture=%s", given->arch))
        return fail(err, ERROR_INVALID, "the architecture is too long; give one such as sm_90");
    if (given->arch) list_add(&source->options, arch);
    if (given->find_header) list_add(&source->options, "-I" CALLBACK_FOLDER);
    if (!import_texts(&source->options, given->options, given->option_count, "option", err))
        return false;
    /* It would take the first of the toolkit's include folders for one. */
    struct nvrtc_option last;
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

bool source_import(const kiln_source *given, struct source *ret_source, struct error *err) {
    *ret_source = (struct source){.options = LIST_BUILDER_UP_TO(LIMIT_REQUEST),
                                  .headers = LIST_BUILDER_UP_TO(LIMIT_REQUEST)};
    kiln_source whole;
    if (!widen(given, &whole, err)) return false;
    ret_source->flags = whole.flags;
    ret_source->callback =
        (struct header_source){.find = whole.find_header, .context = whole.context};
    ret_source->name = strdup(whole.name && *whole.name ? whole.name : "default_program");
    ret_source->nvrtc = whole.nvrtc ? strdup(whole.nvrtc) : NULL;
    if (!ret_source->name || (whole.nvrtc && !ret_source->nvrtc)) return fail_memory(err);
    return import_text(&whole, ret_source, err) && import_options(&whole, ret_source, err) &&
           import_headers(&whole, ret_source, err);
}

void source_free(struct source *source) {
    free(source->name);
    free(source->text);
    free(source->nvrtc);
    list_builder_free(&source->options);
    list_builder_free(&source->headers);
}
