#include "cache/label.h"

#include <stdlib.h>
#include <string.h>

#include "base/cubin.h"
#include "base/text.h"
#include "proto/tools/options.h"

#define HASH_SHOWN 12

static void append(struct label *label, const char *text, size_t length) {
    size_t used = strlen(label->text);
    text_format(label->text + used, sizeof label->text - used, "%.*s",
                (int)min_u64(length, sizeof label->text), text);
}

static void add_kernel(struct label *label, const char *name, size_t length) {
    if (*label->text) append(label, text_equals(label->text, label->program) ? "." : ";", 1);
    append(label, name, length);
}

/* _ZN4math5scaleEPf is "scale". Templates that nobody named, as CUB's own, are left out. */
static void add_symbol(struct label *label, const char *symbol, size_t length) {
    const char *end = symbol + length, *at = text_after(symbol, "_Z");
    bool nested = at && *at == 'N';
    if (nested || (at && *at == 'L')) at++;
    for (bool more = at; more && at < end && *at >= '1' && *at <= '9'; more = nested) {
        char *name;
        length = strtoul(at, &name, 10);
        if (length > (size_t)(end - name)) return;
        symbol = name;
        at = name + length;
    }
    if (!at || *at != 'I') add_kernel(label, symbol, length);
}

static void add_from_cubin(struct label *label, struct slice cubin) {
    struct buffer list = BUFFER_UP_TO(GIB);
    cubin_list_kernels(cubin, &list);
    const struct cubin_kernel *kernels = (const struct cubin_kernel *)list.at;
    for (size_t i = 0; i < list.size / sizeof *kernels; i++)
        add_symbol(label, kernels[i].symbol, strlen(kernels[i].symbol));
    buffer_free(&list);
}

static void add_from_ptx(struct label *label, const char *ptx) {
    static const char directive[] = ".entry ";
    while ((ptx = strstr(ptx, directive))) {
        ptx += strlen(directive);
        add_symbol(label, ptx, strcspn(ptx, "( \n"));
    }
}

void label_make(const struct compile_request *request, const struct outputs *outputs,
                struct label *ret_label) {
    const char *name = basename(request->name);
    const char *extension = strrchr(name, '.');
    size_t length = extension && extension > name ? (size_t)(extension - name) : strlen(name);
    if (name_hash_length(name)) length = 0;
    text_format(ret_label->arch, sizeof ret_label->arch, "%s", options_arch(request->options, ""));
    text_format(ret_label->program, sizeof ret_label->program, "%.*s", (int)length, name);
    text_format(ret_label->text, sizeof ret_label->text, "%s", ret_label->program);

    struct text_list expressions = request->expressions;
    if (!expressions.count && outputs && outputs->code[CODE_CUBIN].size)
        add_from_cubin(ret_label, outputs->code[CODE_CUBIN]);
    else if (!expressions.count && outputs && outputs->code[CODE_PTX].size)
        add_from_ptx(ret_label, (const char *)outputs->code[CODE_PTX].at);
    for (const char *expression; (expression = list_next(&expressions));)
        add_kernel(ret_label, expression, strlen(expression));
    if (!*ret_label->text) append(ret_label, name, strnlen(name, HASH_SHOWN));
}

const char *label_kernels(const char *text, const char *program) {
    const char *rest = text_after(text, program);
    if (!rest) return "";
    return *program && *rest ? rest + 1 : rest; /* past the dot */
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

bool label_matches(const char *text, const char *program, const char *pattern) {
    const char *kernels = label_kernels(text, program);
    if (strnlen(pattern, MAX_PATTERN_LENGTH + 1) > MAX_PATTERN_LENGTH) return false;
    if (glob_matches(pattern, text, strlen(text)) || glob_matches_kernel(pattern, kernels))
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
