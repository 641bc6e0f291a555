/* What people type and read: ages, suggestions, patterns, kiln.conf and diffs. */
#include "base/diff.h"
#include "base/settings_file.h"
#include "base/text.h"
#include "cache/label.h"
#include "tests/support/test.h"

TEST(ages_need_a_unit) {
    static const struct {
        const char *text;
        uint64_t ms;
    } good[] = {{"0s", 0},
                {"1.5 min", 90000},
                {"2H", 7200000},
                {"1 day", 86400000},
                {"2weeks", 1209600000}};
    static const char *const bad[] = {"", "7", "d", "-1d", "1 month", "1ms", "1d2h"};
    uint64_t ms;
    for (size_t i = 0; i < COUNT_OF(good); i++)
        ck_assert(text_parse_age(good[i].text, &ms) && ms == good[i].ms);
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        ck_assert_msg(!text_parse_age(bad[i], &ms), "%s", bad[i]);
}

TEST(a_suggestion_is_the_closest_word_or_none) {
    static const char *const words[] = {"pin", "unpin", "max_size", "memory_size"};
    static const char *const cases[][2] = {{"pni", "pin"},           {"upin", "pin"},
                                           {"MAX-SIZE", "max_size"}, {"mem", "memory_size"},
                                           {"unpinn", "unpin"},      {"size", NULL}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct suggestion suggestion = {.typed = cases[i][0]};
        for (size_t j = 0; j < COUNT_OF(words); j++) suggestion_offer(&suggestion, words[j]);
        ck_assert_pstr_eq(suggestion.best, cases[i][1]);
    }
}

TEST(a_pattern_matches_whole_names_only) {
    static const char label[] = "my.lib.scale<int[2], 1.5>;copy";
    static const char *const good[] = {
        "my.lib",       "scale", "copy", "my.lib.copy", "*.copy", "scale<int[2],1.5>",
        "my.lib.scale", "s*e",   "*",    "my.li?",      "*1.5*"};
    static const char *const bad[] = {"my",         "lib",   "scal", "scale<int2, 1.5>",
                                      "other.copy", "copy?", "int"};
    for (size_t i = 0; i < COUNT_OF(good); i++)
        ck_assert_msg(label_matches(label, "my.lib", good[i]), "%s", good[i]);
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        ck_assert_msg(!label_matches(label, "my.lib", bad[i]), "%s", bad[i]);
}

TEST(the_settings_file_reads_as_people_write_it) {
    char text[] = "[kiln]\n; one\n  # two\nKILN_MAX_SIZE\u00a0=5\u00a0GiB  # plenty\n"
                  "server = \"exec:ssh a # b\" # quoted\nlog = a#b\npch =\n"
                  "bundles = near.kiln:/far:~/own\nworkers = 1\nworkers = 2";
    struct settings_file file = {.warnings = BUFFER_UP_TO(KIB)};
    setenv("HOME", "/home/someone", 1);
    settings_file_parse(&file, "/etc/kiln/kiln.conf", text);
    ck_assert_str_eq(buffer_string(&file.warnings), "");
    ck_assert_str_eq(file.values[SETTING_MAX_SIZE].text, "5 GiB");
    ck_assert_str_eq(file.values[SETTING_SERVER].text, "exec:ssh a # b");
    ck_assert_str_eq(file.values[SETTING_LOG].text, "a#b");
    ck_assert_str_eq(file.values[SETTING_PCH].text, "");
    ck_assert_str_eq(file.values[SETTING_BUNDLES].text,
                     "/etc/kiln/near.kiln:/far:/home/someone/own");
    ck_assert_str_eq(file.values[SETTING_WORKERS].location, "/etc/kiln/kiln.conf:10");
    settings_file_free(&file);
}

static const char *diff_of(const char *old, const char *new) {
    struct buffer out = BUFFER_UP_TO(GIB);
    diff_append(&out, slice_of_text(old), slice_of_text(new));
    const char *diff = keep(buffer_slice(&out));
    buffer_free(&out);
    return diff;
}

TEST(a_diff_has_the_usual_form) {
    ck_assert_str_eq(diff_of("same\n", "same\n"), "");
    ck_assert_str_eq(diff_of("", "a"), "@@ -0,0 +1,1 @@\n+a\n\\ No newline at end of file\n");
    ck_assert_str_eq(diff_of("a\n1\n2\n3\n4\n5\n6\n7\nb\n", "1\n2\n3\n4\n5\n6\n7\nc\n"),
                     "@@ -1,4 +1,3 @@\n-a\n 1\n 2\n 3\n@@ -6,4 +5,4 @@\n 5\n 6\n 7\n-b\n+c\n");
}

/* Lines are one letter each, so line n starts at 2n. Returns the number of edits. */
static size_t apply(const char *old, const char *diff, char *new) {
    size_t edits = 0;
    const char *from = old;
    for (; *diff; diff = strchr(diff, '\n') + 1) {
        if (*diff == '@') {
            char *count;
            long start = strtol(diff + 4, &count, 10);
            while (from < old + 2 * (start - (count[1] != '0'))) *new ++ = *from++;
            continue;
        }
        if (*diff != '+' && *from != diff[1]) ck_abort_msg("the diff does not apply");
        if (*diff != '+') from += 2;
        if (*diff != '-') new = mempcpy(new, diff + 1, 2);
        edits += *diff != ' ';
    }
    memcpy(new, from, strlen(from) + 1);
    return edits;
}

static size_t fewest_edits(const char *a, const char *b) {
    size_t rows = strlen(a) / 2, columns = strlen(b) / 2, cost[41][41];
    for (size_t i = 0; i <= rows; i++)
        for (size_t j = 0; j <= columns; j++) {
            if (!i || !j)
                cost[i][j] = i + j;
            else if (a[2 * i - 2] == b[2 * j - 2])
                cost[i][j] = cost[i - 1][j - 1];
            else
                cost[i][j] = min_u64(cost[i - 1][j], cost[i][j - 1]) + 1;
        }
    return cost[rows][columns];
}

static char *random_lines(uint64_t *seed, size_t count, uint32_t letters) {
    char *text = (char *)repeat('\n', 2 * count);
    for (size_t i = 0; i < count; i++) text[2 * i] = (char)('a' + random_below(seed, letters));
    return text;
}

TEST(a_diff_applies_and_is_as_short_as_can_be) {
    uint64_t seed = 5;
    static char patched[16 * KIB];
    for (int round = 0; round < 300; round++) {
        char *old = random_lines(&seed, 1 + random_below(&seed, 40), 3);
        char *new =
            round % 2 ? random_lines(&seed, random_below(&seed, 40), 3) : (char *)format("%s", old);
        for (int i = 0; round % 2 == 0 && i < 3; i++)
            new[2 * random_below(&seed, (uint32_t)strlen(old) / 2)] = 'z';
        ck_assert_uint_eq(apply(old, diff_of(old, new), patched), fewest_edits(old, new));
        ck_assert_str_eq(patched, new);
    }
    /* Too different to search through. */
    const char *old = random_lines(&seed, 4000, 26), *new = random_lines(&seed, 4000, 26);
    apply(old, diff_of(old, new), patched);
    ck_assert(text_equals(patched, new));
}
