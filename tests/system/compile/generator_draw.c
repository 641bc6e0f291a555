#include "tests/system/compile/generator_draw.h"

#include "cache/source/scan.h"

uint32_t below(struct episode *episode, size_t bound) {
    return random_below(&episode->state, (uint32_t)bound);
}

bool one_in(struct episode *episode, size_t count) {
    return below(episode, count) == 0;
}

bool hostile_one_in(struct episode *episode, size_t count) {
    return !episode->is_friendly && one_in(episode, count);
}

const char *replace_mark(const char *text, char mark, const char *replacement) {
    for (const char *found; (found = strchr(text, mark));)
        text = format("%.*s%s%s", (int)(found - text), text, replacement, found + 1);
    return text;
}

const char *numbered(const char *text, char mark, size_t number) {
    return replace_mark(text, mark, format("%zu", number));
}

static bool standard_has(const struct episode *episode, const char *text) {
    for (size_t i = 0; episode->is_cpp03 && i < newer_than_cpp03.count; i++)
        if (strstr(text, newer_than_cpp03.rows[i])) return false;
    return true;
}

const char *pick(struct episode *episode, const struct text_table *table) {
    for (;;) {
        const char *row = table->rows[below(episode, table->count)];
        if (standard_has(episode, row)) return numbered(row, '@', ++episode->numbers_used);
    }
}

struct placed_fragment pick_fragment(struct episode *episode, const struct fragment_table *table,
                                     size_t caution) {
    for (;;) {
        const struct fragment *fragment = &table->rows[below(episode, table->count)];
        bool is_common =
            !fragment->rarity || (episode->is_noisy && fragment->rarity == NOISY_RARITY);
        if (!standard_has(episode, fragment->declaration)) continue;
        if (episode->is_friendly && is_unfit_for_pch(slice_of_text(fragment->declaration)))
            continue;
        if (is_common || one_in(episode, caution * fragment->rarity))
            return (struct placed_fragment){fragment, .number = ++episode->numbers_used,
                                            .has_earlier = one_in(episode, 2)};
    }
}

const char *text_of(struct placed_fragment placed, const char *text) {
    return numbered(numbered(text, '@', placed.number), '$', placed.parameter);
}

const char *lines_of(struct placed_fragment placed, const char *text) {
    return format("%s\n", text_of(placed, text));
}

const char *include_line(struct episode *episode, size_t index, size_t alias_rarity) {
    static const char *const aliases[] = {"\"symbolic@.h\"", "<hard@.h>",     "<../other/h@.h>",
                                          "\"./h@.h\"",      "<../inc/h@.h>", "<../linked/h@.h>"};
    const char *name = one_in(episode, 2) ? "\"h@.h\"" : "<h@.h>";
    if (!episode->headers[index].is_in_memory && hostile_one_in(episode, alias_rarity))
        name = aliases[below(episode, COUNT_OF(aliases))];
    const char *frame =
        hostile_one_in(episode, 5) ? pick(episode, &include_frames) : "#include `\n";
    return replace_mark(frame, '`', numbered(name, '@', index));
}
