#include "client/cli/inspect/likeness.h"

#include <string.h>

#include "base/text.h"

#define WORD_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_$"

/* Names that hold a process id, or are numbered in the order of the globals. */
static bool is_made_up(struct slice word) {
    static const char *const marks[] = {"_GLOBAL__N_", "_INTERNAL_",   "__local_depot",
                                        "__unnamed_",  "__nv_static_", "prototype_"};
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (slice_contains(word, marks[i])) return true;
    return slice_starts_with(word, "$L__", 4) || slice_starts_with(word, "$str", 4);
}

static uint64_t hash_word(uint64_t hash, struct slice word) {
    const char *ignored = is_made_up(word) ? "0123456789abcdef$" : "";
    for (size_t i = 0; i < word.size; i++)
        if (!strchr(ignored, word.at[i])) hash = text_hash(hash, (char[]){(char)word.at[i], '\0'});
    return hash;
}

/* A sum over the statements outside braces, so that their order does not count. */
static uint64_t gist_of(const char *text) {
    uint64_t sum = 0, hash = TEXT_HASH_START;
    for (int depth = 0; *(text += strspn(text, " \t\n"));) {
        if (text_after(text, "//") || text_after(text, "Compile time")) {
            text += strcspn(text, "\n");
            continue;
        }
        /* Debug information spells made-up names as numbers. */
        if (text_after(text, ".section") && strchr(text, '}')) {
            text = strchr(text, '}') + 1;
            continue;
        }
        size_t length = strspn(text, WORD_LETTERS);
        length += !length;
        hash = hash_word(hash, (struct slice){(const uint8_t *)text, length});
        depth += (*text == '{') - (*text == '}');
        bool ends_header = text_after(text, "address_size");
        if ((depth == 0 && (*text == ';' || *text == '}')) || ends_header) {
            sum += hash;
            hash = TEXT_HASH_START;
        }
        text += ends_header ? strcspn(text, "\n") : length;
    }
    return sum + hash;
}

static bool have_like_names(struct text_list a, struct text_list b) {
    while (a.count && b.count)
        if (gist_of(list_next(&a)) != gist_of(list_next(&b))) return false;
    return a.count == b.count;
}

static enum likeness compare_code(const struct outputs *a, const struct outputs *b,
                                  const char **ret_part) {
    struct slice ptx = a->code[CODE_PTX], other = b->code[CODE_PTX];
    *ret_part = "PTX";
    if (!slice_equals(ptx, other))
        return ptx.size && other.size &&
                       gist_of((const char *)ptx.at) == gist_of((const char *)other.at)
                   ? LIKENESS_EQUIVALENT
                   : LIKENESS_DIFFERENT;
    *ret_part = "cubin";
    if (!slice_equals(a->code[CODE_CUBIN], b->code[CODE_CUBIN])) return LIKENESS_DIFFERENT;
    *ret_part = "IR";
    return slice_equals(a->code[CODE_LTOIR], b->code[CODE_LTOIR]) &&
                   slice_equals(a->code[CODE_OPTIXIR], b->code[CODE_OPTIXIR])
               ? LIKENESS_IDENTICAL
               : LIKENESS_INCONCLUSIVE;
}

enum likeness likeness_of(const struct outputs *a, const struct outputs *b, const char **ret_part) {
    *ret_part = a->status != b->status                     ? "status"
                : !have_like_names(a->lowered, b->lowered) ? "lowered names"
                : gist_of(a->log) != gist_of(b->log)       ? "log"
                                                           : NULL;
    if (*ret_part) return LIKENESS_DIFFERENT;
    enum likeness likeness = compare_code(a, b, ret_part);
    if (likeness != LIKENESS_IDENTICAL) return likeness;
    *ret_part = NULL;
    return text_equals(a->log, b->log) ? LIKENESS_IDENTICAL : LIKENESS_EQUIVALENT;
}
