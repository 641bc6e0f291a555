#include "cache/label.h"

#include <stdlib.h>
#include <string.h>

#include "base/cubin.h"
#include "base/text.h"
#include "cache/source/definitions.h"
#include "proto/tools/tool.h"

#define HASH_SHOWN 12
#define SHORTEST_HASH 16 /* nvmath-python's */
#define SOME_ARGUMENTS "<...>"
#define MAX_SOURCE_READ (256 * KIB) /* the daemon's loop makes labels too */

static void append(struct label *label, const char *text, size_t length) {
    size_t used = strlen(label->text);
    text_format(label->text + used, sizeof label->text - used, "%.*s",
                (int)min_u64(length, sizeof label->text), text);
}

static void add_kernel(struct label *label, const char *name, size_t length) {
    if (*label->text) append(label, text_equals(label->text, label->program) ? "." : ";", 1);
    append(label, name, length);
}

static bool has_kernels(const struct label *label) {
    return !text_equals(label->text, label->program);
}

/* Overloads, and the instantiations of a template, are listed once. */
static void add_once(struct label *label, struct slice name, const char *suffix) {
    char kernel[256];
    text_format(kernel, sizeof kernel, "%.*s%s", (int)min_u64(name.size, 200), name.at, suffix);
    if (!kernels_overlap(kernel, label_kernels(label->text, label->program)))
        add_kernel(label, kernel, strlen(kernel));
}

/* _ZN4math5scaleEPf is "scale". The name is empty if the symbol is malformed. */
static struct slice name_in_symbol(const char *symbol, size_t length, bool *ret_is_template) {
    const char *end = symbol + length, *at = text_after(symbol, "_Z");
    bool nested = at && *at == 'N';
    if (nested || (at && *at == 'L')) at++;
    *ret_is_template = false;
    for (bool more = at; more && at < end && *at >= '1' && *at <= '9'; more = nested) {
        char *name;
        length = strtoul(at, &name, 10);
        if (length > (size_t)(end - name)) return (struct slice){0};
        symbol = name;
        at = name + length;
    }
    *ret_is_template = at && *at == 'I';
    return (struct slice){(const uint8_t *)symbol, length};
}

typedef void symbol_adder(struct label *label, const char *symbol, size_t length);

static void add_if_plain(struct label *label, const char *symbol, size_t length) {
    bool is_template;
    struct slice name = name_in_symbol(symbol, length, &is_template);
    if (name.at && !is_template) add_kernel(label, (const char *)name.at, name.size);
}

/* Whatever includes CUB has its EmptyKernel. */
static void add_if_template(struct label *label, const char *symbol, size_t length) {
    bool is_template;
    struct slice name = name_in_symbol(symbol, length, &is_template);
    if (is_template && !slice_is(name, "EmptyKernel")) add_once(label, name, SOME_ARGUMENTS);
}

static void add_from_cubin(struct label *label, struct slice cubin, symbol_adder *add) {
    struct buffer list = BUFFER_UP_TO(GIB);
    cubin_list_kernels(cubin, &list);
    const struct cubin_kernel *kernels = (const struct cubin_kernel *)list.at;
    for (size_t i = 0; i < list.size / sizeof *kernels; i++)
        add(label, kernels[i].symbol, strlen(kernels[i].symbol));
    buffer_free(&list);
}

static void add_from_ptx(struct label *label, const char *ptx, symbol_adder *add) {
    static const char directive[] = ".entry ";
    while ((ptx = strstr(ptx, directive))) {
        ptx += strlen(directive);
        add(label, ptx, strcspn(ptx, "( \n"));
    }
}

static void add_from_code(struct label *label, const struct outputs *outputs, symbol_adder *add) {
    if (outputs && outputs->code[CODE_CUBIN].size)
        add_from_cubin(label, outputs->code[CODE_CUBIN], add);
    else if (outputs && outputs->code[CODE_PTX].size)
        add_from_ptx(label, (const char *)outputs->code[CODE_PTX].at, add);
}

static void add_any(struct label *label, const char *symbol, size_t length) {
    add_if_plain(label, symbol, length);
    add_if_template(label, symbol, length);
}

/* An unfinished link has no code. Its mark has a NUL, which ends the search in any PTX before it.
 */
static void add_from_unfinished_link(struct label *label, struct slice inputs) {
    struct reader in = reader_of(inputs);
    for (struct link_input input; link_input_next(&in, &input);) {
        if (input.kind == LINK_INPUT_CUBIN) add_from_cubin(label, input.code, add_any);
        if (input.kind == LINK_INPUT_PTX && input.code.size)
            add_from_ptx(label, (const char *)input.code.at, add_any);
    }
}

/* Adds the source's kernels, or else the functions that it is most likely to be about. */
static void add_from_source(struct label *label, const char *source) {
    const struct slice text = {(const uint8_t *)source, strnlen(source, MAX_SOURCE_READ)};
    struct slice rest = text;
    enum definition_kind best = DEFINITION_HELPER;
    for (struct definition definition; definition_next(&rest, &definition);) {
        if (definition.kind < best) continue;
        if (definition.kind > best) label->text[strlen(label->program)] = '\0';
        best = definition.kind;
        add_once(label, definition.name, "");
    }
}

/* The name expressions, or else the kernels in the code that are not templates. This part of a
 * label is the same in every release, and label_describes relies on that. */
static void begin_label(const struct compile_request *request, const struct outputs *outputs,
                        struct label *ret_label) {
    const char *name = basename(request->name);
    const char *extension = strrchr(name, '.');
    size_t length = extension && extension > name ? (size_t)(extension - name) : strlen(name);
    if (name_hash_length(name)) length = 0;
    text_format(ret_label->arch, sizeof ret_label->arch, "%s", options_arch(request->options, ""));
    text_format(ret_label->program, sizeof ret_label->program, "%.*s", (int)length, name);
    text_format(ret_label->text, sizeof ret_label->text, "%s", ret_label->program);

    struct text_list expressions = request->expressions;
    if (!expressions.count) add_from_code(ret_label, outputs, add_if_plain);
    for (const char *expression; (expression = list_next(&expressions));)
        add_kernel(ret_label, expression, strlen(expression));
    if (*ret_label->text) return;
    text_format(ret_label->program, sizeof ret_label->program, "%.*s", HASH_SHOWN, name);
    append(ret_label, name, strnlen(name, HASH_SHOWN));
}

/* A hash, or what NVRTC or a library calls all its programs. */
static bool is_meaningless(const char *name) {
    const char *file = basename(name);
    return text_equals(name, "default_program") || text_equals(name, "<null>") ||
           text_equals(name, "test") || strspn(file, HEX_DIGITS) >= SHORTEST_HASH;
}

void label_make(const struct compile_request *request, const struct outputs *outputs,
                struct label *ret_label) {
    begin_label(request, outputs, ret_label);
    bool is_link = !tool_of(request)->takes_source, has_failed = outputs && outputs->status;
    if (is_link || !has_kernels(ret_label)) add_from_code(ret_label, outputs, add_if_template);
    if (link_is_unfinished(request->inputs)) add_from_unfinished_link(ret_label, request->inputs);
    /* A source with errors may only seem to define other kernels than it did before them. */
    if (!has_kernels(ret_label) && (!has_failed || is_meaningless(request->name)))
        add_from_source(ret_label, request->source);

    const char *kernels = label_kernels(ret_label->text, ret_label->program);
    bool can_stand_alone = *kernels && label_kernels(kernels, ret_label->program) == kernels;
    if (can_stand_alone && is_meaningless(request->name))
        memmove(ret_label->text, kernels, strlen(kernels) + 1);
}

const char *label_kernels(const char *text, const char *program) {
    const char *rest = *program ? text_after(text, program) : NULL;
    if (rest && *rest == '.') return rest + 1;
    return rest && !*rest ? rest : text;
}

/* The text, with its program put back if that was left out. */
static const char *with_program(const char *text, const char *program, struct label *storage) {
    if (!*program || label_kernels(text, program) != text) return text;
    text_format(storage->text, sizeof storage->text, "%s.%s", program, text);
    return storage->text;
}

bool label_describes(const char *text, const char *program, const char *arch,
                     const struct compile_request *request, const struct outputs *outputs) {
    struct label start, storage;
    begin_label(request, outputs, &start);
    bool has_no_program = !*program && text_equals(text, start.program);
    return (has_no_program || text_equals(program, start.program)) &&
           text_after(with_program(text, program, &storage), start.text) &&
           text_equals(arch, start.arch);
}

static const char *next_kernel(const char *kernels) {
    kernels += strcspn(kernels, ";");
    return *kernels ? kernels + 1 : kernels;
}

bool kernels_overlap(const char *a, const char *b) {
    for (; *a; a = next_kernel(a)) {
        size_t length = strcspn(a, ";<");
        for (const char *other = b; *other; other = next_kernel(other))
            if (strcspn(other, ";<") == length && memcmp(a, other, length) == 0) return true;
    }
    return false;
}

/* fnmatch will not do, since the brackets of an array type would be special to it. */
static bool glob_matches(const char *pattern, const char *text, size_t length) {
    const char *end = text + length, *star = NULL, *retry = NULL;
    for (;;) {
        pattern += strspn(pattern, " ");
        while (text < end && *text == ' ') text++;
        if (*pattern == '*') {
            star = ++pattern;
            retry = text;
        } else if (text == end) {
            return !*pattern;
        } else if (*pattern == *text || *pattern == '?') {
            pattern++;
            text++;
        } else if (star) {
            pattern = star;
            text = ++retry;
        } else {
            return false;
        }
    }
}

static bool glob_matches_kernel(const char *pattern, const char *kernels) {
    for (; *kernels; kernels = next_kernel(kernels))
        if (glob_matches(pattern, kernels, strcspn(kernels, ";")) ||
            glob_matches(pattern, kernels, strcspn(kernels, ";<")))
            return true;
    return false;
}

/* A pattern for the whole label need not cover the templates that only the code names. */
static bool glob_matches_whole(const char *pattern, const char *text, const char *program) {
    struct label storage;
    const char *whole = with_program(text, program, &storage);
    const char *template = strstr(whole, SOME_ARGUMENTS);
    const char *end = template ? memrchr(whole, ';', (size_t)(template - whole)) : NULL;
    return glob_matches(pattern, text, strlen(text)) ||
           ((end || whole != text) &&
            glob_matches(pattern, whole, end ? (size_t)(end - whole) : strlen(whole)));
}

bool label_matches(const char *text, const char *program, const char *pattern) {
    const char *kernels = label_kernels(text, program);
    if (strnlen(pattern, MAX_PATTERN_LENGTH + 1) > MAX_PATTERN_LENGTH) return false;
    if (glob_matches_whole(pattern, text, program) || glob_matches_kernel(pattern, kernels))
        return true;
    for (const char *dot = pattern; (dot = strchr(dot, '.')); dot++) {
        char head[sizeof((struct label *)0)->program];
        if (!text_format(head, sizeof head, "%.*s", (int)(dot - pattern), pattern)) break;
        if (glob_matches(head, program, strlen(program)) && glob_matches_kernel(dot + 1, kernels))
            return true;
    }
    return *program && glob_matches(pattern, program, strlen(program));
}

bool id_matches(const struct digest *id, const char *word) {
    struct digest start;
    size_t digits = text_parse_hex(word, start.bytes, DIGEST_SIZE), whole = digits / 2;
    return digits >= MIN_ID_DIGITS && memcmp(start.bytes, id->bytes, whole) == 0 &&
           (digits % 2 == 0 || start.bytes[whole] == (id->bytes[whole] & 0xf0));
}
