#include "daemon/worker/pch/rewrite.h"

#include <stdarg.h>
#include <stdlib.h>

#include "base/fs.h"
#include "base/log.h"
#include "base/text.h"
#include "cache/source/lexer.h"
#include "daemon/worker/vfs/intercept.h"
#include "proto/limits.h"
#include "proto/tools/options.h"

#define NOTHING OWN_PREFIX "nothing"
/* A trap is an error wherever it is expanded: as a token, or as a macro call that has too few
 * arguments or never ends, which even stringizing and a suppressed diagnostic do not hide. */
#define TRAP OWN_PREFIX "trap"
#define TRAP_VALUE "@ " OWN_PREFIX "two(1) " OWN_PREFIX "one("

/* The compile fails, and its log has OWN_PREFIX, if what follows `#if...` is true. */
#define THEN_FAIL "\n#error " OWN_PREFIX "guard\n#endif\n"

/* Internal symbols are named after the first external definition. If that is in a PCH, NVRTC finds
 * it only at the next definition of any kind. This one leaves no code, unless `inline` is a macro.
 */
#define EMPTY_DEFINITION "inline __device__ void " OWN_PREFIX "resume() {}\n"

#define SLICE(slice) (int)(slice).size, (const char *)(slice).at

bool log_may_show_trap(const char *log) {
    return strstr(log, "unrecognized token") || strstr(log, "improperly terminated macro");
}

uint32_t rewrite_end_stage(const struct pch *pch) {
    return prelude_last_stage(&pch->kept, pch->kept.count) + 1;
}

static void append_signal(struct buffer *out, const char *path) {
    text_append(out, "#if __has_include(\"%s\")\n#endif\n", path);
}

/* A typedef means the same in two places if both are between declarations of the global namespace,
 * and no word of its type is a macro. */
static void append_typedef_guard(struct buffer *out, uint32_t stage) {
    const char *words = BUILT_IN_TYPE_WORDS " typedef using";
    for (struct slice word; (word = text_next_item(&words, " ")).size;)
        text_append(out, "#ifdef %.*s" THEN_FAIL, SLICE(word));
    text_append(out, "extern \"C\" {} typedef int " OWN_PREFIX "%u; ", stage);
    text_append(out, "typedef ::" OWN_PREFIX "%u " OWN_PREFIX "%u;\n", stage, stage);
}

static void append_stage_start(struct buffer *out, const struct pch *pch, uint32_t stage) {
    char path[64];
    text_format(path, sizeof path, STAGE_PATH "%u", stage);
    append_signal(out, path);
    bool has_typedef = false, is_end = stage == rewrite_end_stage(pch);
    for (const struct trap *trap = pch->traps; trap < pch->traps + pch->trap_count; trap++) {
        has_typedef |= trap->is_for_typedef && (is_end || trap->stage == stage);
        if (trap->stage != stage) continue;
        text_append(out, "#ifdef %.*s" THEN_FAIL, SLICE(trap->name));
        text_append(out, "#define %.*s " TRAP "\n", SLICE(trap->name));
    }
    if (has_typedef) append_typedef_guard(out, stage);
}

/* Each trap must still be in place. */
static void append_trap_removal(struct buffer *out, const struct pch *pch) {
    text_append(out, "#undef " TRAP "\n#define " TRAP " 20283629\n");
    for (const struct trap *trap = pch->traps; trap < pch->traps + pch->trap_count; trap++)
        text_append(out, "#if %.*s != " TRAP THEN_FAIL "#undef %.*s\n", SLICE(trap->name),
                    SLICE(trap->name));
}

/* A macro in an alias or a class could expand to __FILE__ or __LINE__. One in the head of a
 * function or variable could be `static`. Names that start with two underscores there are taken for
 * CUDA's qualifiers. */
static void append_macro_guards(struct buffer *out, const struct prelude_item *item) {
    bool has_symbol = item->traits & ITEM_HAS_SYMBOL;
    if (!has_symbol && (item->traits & ITEM_NEEDS_PROGRAM)) return;
    struct slice rest = item->text;
    unsigned depth = 0;
    bool in_initializer = false;
    for (struct token token; (token = token_next(&rest)).kind != TOKEN_END;) {
        if (token_is(token, "( [ {")) depth++;
        if (token_is(token, ") ] }")) depth--;
        if (!depth && token_is(token, "= ; } >")) in_initializer = token_is(token, "=");
        if (token.kind != TOKEN_WORD) continue;
        if (!has_symbol) {
            text_append(out, "#ifdef %.*s\n", SLICE(token.text));
            append_signal(out, USES_MACRO_PATH);
            text_append(out, "#endif\n");
        } else if (!depth && !in_initializer && !slice_starts_with(token.text, "__", 2)) {
            text_append(out, "#ifdef %.*s" THEN_FAIL, SLICE(token.text));
        }
    }
}

static void write_prelude(struct buffer *out, const struct pch *pch, const char *maker) {
    uint32_t stage = STAGE_OF_OPTIONS;
    for (size_t i = 0; i < pch->kept.count; i++) {
        const struct prelude_item *item = &pch->kept.items[i];
        if (item_is_option(item)) continue;
        if (stage < item->stage) append_stage_start(out, pch, ++stage);
        if (item->traits & ITEM_HAS_CODE) append_macro_guards(out, item);
        text_append(out, "#line %u \"%s\"\n", item->line, maker);
        buffer_append(out, item->text.at, item->text.size);
        text_append(out, "\n#line 1 \"" PRELUDE_NAME "\"\n");
    }
    append_stage_start(out, pch, ++stage);
    /* NVRTC 13.5 loses a `#pragma pack` that no declaration follows in the PCH. */
    text_append(out, "struct " OWN_PREFIX "end;\n");
    text_append(out, "#ifdef inline" THEN_FAIL "#define " NOTHING "\n");
    if (pch->trap_count) append_trap_removal(out, pch);
}

static void write_deferred_options(struct buffer *out, const struct prelude *prelude) {
    for (size_t i = 0; i < prelude->count && item_is_option(&prelude->items[i]); i++) {
        const struct prelude_item *item = &prelude->items[i];
        if (!item->is_deferred) continue;
        struct slice rest = slice_from(item->text, item->name.size);
        struct slice value = rest.size ? slice_from(rest, 1) : slice_of_text("1");
        text_append(out, "#define %.*s %.*s\n", SLICE(item->name), SLICE(value));
    }
}

/* NVRTC reads ahead to the first token that is in no directive, and a _Pragma there would take
 * effect in the PCH. So an empty macro comes first. A source that includes itself would get the
 * rewritten text, hence the guard. */
static void write_source(struct buffer *out, const char *source, const struct prelude *prelude,
                         size_t count) {
    text_append(out, "#pragma nv_hdrstop\n" NOTHING "\n#if __INCLUDE_LEVEL__" THEN_FAIL);
    text_append(out, "#include \"" DEFERRED_NAME "\"\n#line 1\n");
    size_t start = out->size;
    buffer_append_string(out, source);
    must_fit(out);
    for (size_t i = 0; i < count; i++) {
        const struct prelude_item *item = &prelude->items[i];
        if (item_is_option(item) || item->is_deferred) continue;
        uint8_t *text = out->at + start + (item->text.at - (const uint8_t *)source);
        for (size_t j = 0; j < item->text.size; j++)
            if (text[j] != '\n' && text[j] != '\r') text[j] = ' ';
    }
}

PRINTF_LIKE(2) static void add_formatted(struct list_builder *list, const char *format, ...) {
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0) abort_for_lack_of("memory");
    va_end(arguments);
    list_add(list, text);
    free(text);
}

/* NVRTC wants the same options in the same order as when it made the PCH, so the macros go last. */
static void list_options(struct list_builder *out, struct text_list given,
                         const struct prelude *prelude, const struct pch *pch) {
    struct text_list rest = given;
    for (struct tool_option option; option_next(&rest, &option);)
        if (!(option.traits & OPTION_MACRO)) list_add_option(out, &option);
    const struct prelude_item *item = prelude->items;
    for (struct tool_option option; option_next(&given, &option);)
        if ((option.traits & OPTION_MACRO) && !item++->is_deferred) list_add_option(out, &option);

    /* "PCH creation disabled because #line directive encountered", which is not so. */
    list_add(out, "--diag-suppress=20283");
    if (!pch->trap_count) return;
    list_add(out, "-D" OWN_PREFIX "one(a)=");
    list_add(out, "-D" OWN_PREFIX "two(a,b)=");
    list_add(out, "-D" TRAP "=" TRAP_VALUE);
    for (const struct trap *trap = pch->traps; trap < pch->traps + pch->trap_count; trap++)
        if (trap->stage == STAGE_OF_OPTIONS) add_formatted(out, "-D%.*s=" TRAP, SLICE(trap->name));
}

static void add_text(struct list_builder *list, struct buffer *text) {
    must_fit(text);
    list_add(list, buffer_string(text));
    buffer_free(text);
}

void rewrite_request(struct rewritten *ret, const struct compile_request *request,
                     const struct prelude *prelude, size_t count, const struct pch *pch) {
    bool uses_pch = pch->manifest;
    const char *maker = uses_pch ? pch->files.program : request->name;
    *ret = (struct rewritten){*request, LIST_BUILDER_UP_TO(LIMIT_RESULT),
                              LIST_BUILDER_UP_TO(LIMIT_RESULT), BUFFER_UP_TO(LIMIT_RESULT)};
    /* The header is in the program's directory, where quoted includes are looked for first. */
    int dir_length = (int)path_dir_length(maker);
    list_options(&ret->options, request->options, prelude, pch);
    add_formatted(&ret->options, "--pre-include=%.*s" PRELUDE_NAME, dir_length, maker);

    struct buffer text = BUFFER_UP_TO(LIMIT_RESULT);
    list_add_all(&ret->headers, request->headers);
    add_formatted(&ret->headers, "%.*s" PRELUDE_NAME, dir_length, maker);
    write_prelude(&text, pch, maker);
    add_text(&ret->headers, &text);
    list_add(&ret->headers, DEFERRED_NAME);
    if (uses_pch) text_append(&text, EMPTY_DEFINITION);
    write_deferred_options(&text, prelude);
    add_text(&ret->headers, &text);

    write_source(&ret->source, request->source, prelude, count);
    must_fit(&ret->options.items);
    must_fit(&ret->headers.items);
    ret->request.options = list_built(&ret->options);
    ret->request.headers = list_built(&ret->headers);
    ret->request.source = buffer_string(&ret->source);
}

void rewritten_free(struct rewritten *rewritten) {
    list_builder_free(&rewritten->options);
    list_builder_free(&rewritten->headers);
    buffer_free(&rewritten->source);
}
