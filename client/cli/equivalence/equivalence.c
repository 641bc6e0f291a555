#include "client/cli/equivalence/equivalence.h"

#include "base/log.h"
#include "client/cli/equivalence/ptx.h"

#define TIMING_LINE "ptxas info    : Compile time = "

static void normalize_log(struct buffer *out, const char *log) {
    struct buffer untimed = BUFFER_UP_TO(SIZE_MAX);
    while (*log) {
        size_t size = strcspn(log, "\n");
        if (log[size]) size++;
        if (!text_after(log, TIMING_LINE)) buffer_append(&untimed, log, size);
        log += size;
    }
    internal_names_blank(out, buffer_string(&untimed));
    if (untimed.error) out->error = untimed.error;
    buffer_free(&untimed);
}

static bool are_equal_after(void (*normalize)(struct buffer *out, const char *text), const char *a,
                            const char *b) {
    if (text_equals(a, b)) return true;
    struct buffer first = BUFFER_UP_TO(SIZE_MAX), second = BUFFER_UP_TO(SIZE_MAX);
    normalize(&first, a);
    normalize(&second, b);
    /* Without memory there is no answer, and a guess either way could do harm. */
    must_fit(&first);
    must_fit(&second);
    bool equal = slice_equals(buffer_slice(&first), buffer_slice(&second));
    buffer_free(&first);
    buffer_free(&second);
    return equal;
}

static bool have_equivalent_names(struct text_list a, struct text_list b) {
    while (a.count && b.count)
        if (!are_equal_after(internal_names_blank, list_next(&a), list_next(&b))) return false;
    return a.count == b.count;
}

static const char *const code_names[CODE_KIND_COUNT] = {
    [CODE_CUBIN] = "cubin", [CODE_PTX] = "PTX",   [CODE_LTOIR] = "IR",
    [CODE_OPTIXIR] = "IR",  [CODE_TILEIR] = "IR",
};

/* Names the first part that differs, or returns NULL. */
static const char *different_part(const struct outputs *a, const struct outputs *b) {
    if (a->status != b->status) return "status";
    if (!have_equivalent_names(a->lowered, b->lowered)) return "lowered names";
    if (!are_equal_after(normalize_log, a->log, b->log)) return "log";
    for (size_t kind = 0; kind < CODE_KIND_COUNT; kind++)
        if ((a->code[kind].size == 0) != (b->code[kind].size == 0)) return code_names[kind];

    struct slice ptx = a->code[CODE_PTX], other = b->code[CODE_PTX];
    if (slice_equals(ptx, other))
        return slice_equals(a->code[CODE_CUBIN], b->code[CODE_CUBIN]) ? NULL : "cubin";
    /* The cubin is made from the PTX, so it differs too, in ways that cannot be told apart. */
    return are_equal_after(ptx_normalize, (const char *)ptx.at, (const char *)other.at) ? NULL
                                                                                        : "PTX";
}

enum equivalence equivalence_of(const struct outputs *a, const struct outputs *b,
                                const char **ret_part) {
    *ret_part = different_part(a, b);
    if (*ret_part) return EQUIVALENCE_DIFFERENT;
    for (size_t kind = CODE_LTOIR; kind < CODE_KIND_COUNT; kind++) {
        if (slice_equals(a->code[kind], b->code[kind])) continue;
        *ret_part = "IR";
        return EQUIVALENCE_INCONCLUSIVE;
    }
    bool is_identical = slice_equals(a->code[CODE_PTX], b->code[CODE_PTX]) &&
                        slice_equals(a->lowered.items, b->lowered.items) &&
                        text_equals(a->log, b->log);
    return is_identical ? EQUIVALENCE_IDENTICAL : EQUIVALENCE_EQUIVALENT;
}
