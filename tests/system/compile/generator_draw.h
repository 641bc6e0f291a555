/* Random draws from the generator's tables, which advance the episode's state. */
#pragma once

#include "tests/system/compile/generator.h"

uint32_t below(struct episode *episode, size_t bound);
bool one_in(struct episode *episode, size_t count);

/* As one_in, but never in a friendly episode. */
bool hostile_one_in(struct episode *episode, size_t count);

const char *replace_mark(const char *text, char mark, const char *replacement);
const char *numbered(const char *text, char mark, size_t number);

/* A row that the episode's C++ standard has, with its @ filled in. */
const char *pick(struct episode *episode, const struct text_table *table);

/* `caution` makes the rare ones that many times rarer. */
struct placed_fragment pick_fragment(struct episode *episode, const struct fragment_table *table,
                                     size_t caution);

/* One of the fragment's texts, with its @ and $ filled in. lines_of also ends it with a newline. */
const char *text_of(struct placed_fragment placed, const char *text);
const char *lines_of(struct placed_fragment placed, const char *text);

/* An #include of the header, now and then by another of its names. */
const char *include_line(struct episode *episode, size_t index, size_t alias_rarity);
