/* What people write: sources, options, quantities, command lines, patterns and kiln.conf. */
#include <fnmatch.h>
#include <iconv.h>
#include <inttypes.h>

#include "base/diff.h"
#include "base/settings_file.h"
#include "base/text.h"
#include "cache/source/prelude.h"
#include "cache/source/scan.h"
#include "proto/tools/tool.h"
#include "tests/fuzz/fuzz.h"

/* Appends `text` in another encoding. False if it is not valid in its own. */
static bool recode(struct buffer *out, const char *to, const char *from, struct slice text) {
    size_t capacity = 4 * text.size, space_left = capacity;
    char *in = (char *)text.at, *space = (char *)buffer_reserve(out, capacity);
    iconv_t converter = iconv_open(to, from);
    bool ok = !text.size || iconv(converter, &in, &text.size, &space, &space_left) != (size_t)-1;
    iconv_close(converter);
    out->size += capacity - space_left;
    return ok;
}

static bool is_utf8(const struct buffer *text) {
    return recode(temp_buffer(), "WCHAR_T", "UTF-8", buffer_slice(text));
}

static void encoding_seeds(void) {
    static const char *const encodings[] = {"UTF-8", "UTF-16LE", "UTF-16BE", "UTF-32LE",
                                            "UTF-32BE"};
    for (size_t i = 0; i < COUNT_OF(encodings); i++) {
        recode(seed(), encodings[i], "UTF-8", slice_of_text("\xef\xbb\xbfint \xc3\xa9;\r\n"));
        recode(seed(), encodings[i], "UTF-8", slice_of_text("a\rb \xf0\x9f\x98\x80\r"));
    }
}

FUZZ(encoding, 20000) {
    struct buffer *text = temp_buffer();
    buffer_append(text, input.at, input.size);
    if (encoding_normalize(text))
        REQUIRE(!slice_contains(buffer_slice(text), "\r\n") && buffer_string(text));
    else
        REQUIRE(slice_equals(buffer_slice(text), input));
}

static void escapes_seeds(void) {
    SEED_TEXTS("plain\t\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80\r\n",
               "\x1b[2J\xc2\x9b\xed\xa0\x80\xff");
}

FUZZ(escapes, 30000) {
    struct buffer *line = temp_buffer(), *valid = temp_buffer(), *given = temp_buffer();
    text_append_escaped(line, input, true);
    REQUIRE(is_utf8(line) && !slice_contains(buffer_slice(line), "\xc2\x9b"));
    for (size_t i = 0; i < line->size; i++) REQUIRE(line->at[i] >= ' ' && line->at[i] != 0x7f);
    text_append_escaped(temp_buffer(), input, false);

    const char *text = take_text(&input, '\0');
    text_append_utf8(valid, text);
    text_append_utf8(given, buffer_string(valid));
    REQUIRE(is_utf8(valid) && slice_equals(buffer_slice(valid), buffer_slice(given)));
}

static void quantities_seeds(void) {
    SEED_TEXTS("4096", "1.5g", " 5 GiB", "90s", "30 min", "2 weeks", "4611686018427387903",
               "c0ffee");
}

FUZZ(quantities, 60000) {
    const char *text = take_text(&input, '\0');
    uint64_t count, size, ms, again;
    if (text_parse_count(text, &count)) {
        REQUIRE(text_parse_size(text, &size) && size == count);
        REQUIRE(count >> 53 || count == strtoull(text, NULL, 10));
    }
    /* What is shown can be typed, and is off by no more than its rounding. */
    if (text_parse_size(text, &size) && size < UINT64_C(1) << 61)
        REQUIRE(text_parse_size(text_of_size(size).text, &again) &&
                imaxabs((intmax_t)(again - size)) <= (intmax_t)size / 16);
    if (text_parse_seconds(text, &ms) || text_parse_age(text, &ms))
        REQUIRE(ms < UINT64_C(1) << 62 && *text_of_duration(ms).text);

    struct digest id;
    size_t digits = text_parse_hex(text, id.bytes, DIGEST_SIZE);
    REQUIRE(strncasecmp(digest_hex(&id).text, text, digits) == 0);
    REQUIRE(id_matches(&id, text) == (digits >= MIN_ID_DIGITS));
}

static void words_seeds(void) {
    SEED_TEXTS("ssh -T 'a host' \"kilnd \\\"x\\\"\" a\\ b ''");
}

FUZZ(words, 40000) {
    char *words[16], *again[COUNT_OF(words)];
    if (!text_split_words(take_text(&input, '\0'), words, COUNT_OF(words))) return;
    struct buffer *line = temp_buffer();
    size_t count = 0;
    for (; words[count]; count++) {
        buffer_append_string(line, " ''");
        for (const char *at = words[count]; *at; at++) buffer_append(line, (char[]){'\\', *at}, 2);
    }
    buffer_append(line, "", 1);
    REQUIRE(text_split_words((char *)line->at, again, COUNT_OF(again)) && !again[count]);
    while (count--) REQUIRE(text_equals(words[count], again[count]));
}

static void options_seeds(void) {
    SEED_TEXTS("-arch=sm_80\n-I\ninc\n--define-macro=A\n-G\n--time\nt.csv\n--pch-dir",
               "-Xptxas\n-O3, --maxrregcount 32 -g\n-lto\n--fdevice-time-trace=t");
}

FUZZ(options, 30000) {
    struct list_builder given = LIST_BUILDER_UP_TO(GIB), again = LIST_BUILDER_UP_TO(GIB);
    for (char *lines = take_text(&input, '\0'); lines;) list_add(&given, strsep(&lines, "\n"));
    struct text_list options = list_built(&given), rest = options;
    for (struct tool_option option; option_next(&rest, &option);) {
        list_add(&again, option.text);
        if (option.separate) list_add(&again, option.separate);
        REQUIRE(*option.name || option.traits == OPTION_UNKNOWN);
        REQUIRE(!(option.traits & OPTION_LACKS_VALUE) || !rest.count);
    }
    REQUIRE(slice_equals(list_built(&again).items, options.items));
    REQUIRE(!options_name_report(options, "t.json") || options_traits(options) & OPTION_REPORT);
    option_table_traits(nvjitlink_tool.options, options);
    list_builder_free(&given);
    list_builder_free(&again);
}

static void prelude_seeds(void) {
    SEED_TEXTS(sample_request(0).source, sample_request(1).source,
               "#line 2\n#include \"a\\\"b\"\r\n_Pragma(\"pack(2)\") R\"(v.h)\" __BASE_FILE__",
               ("typedef long T;\n#if A\nusing U = T;\n#endif\n#define F(a) a##1'0 \\\n 2\n"
                "struct S {\n};\ninline int f() { return 1; }\n#include <a>\n"));
}

static bool are_same_items(const struct prelude *a, const struct prelude *b) {
    for (size_t i = 0; i < a->count && a->count == b->count; i++)
        if (!slice_equals(a->items[i].text, b->items[i].text) ||
            a->items[i].line != b->items[i].line)
            return false;
    return a->count == b->count;
}

/* A prelude's items are in order, and are the same under other code. */
FUZZ(prelude, 40000) {
    is_unfit_for_pch(input);
    quotes_file(input, "inc/v.h");
    find_mentions(input, &(struct name_set){{slice_of_text("T")}, 1});
    for (struct slice rest = input; include_line_next(&rest, &(struct include_line){0});) continue;
    const char *source = take_text(&input, '\0');
    struct prelude prelude = prelude_of(&(struct compile_request){.source = source}, true);
    const uint8_t *end = (const uint8_t *)source;
    for (size_t i = 0; i < prelude.count; i++) {
        REQUIRE(prelude.items[i].text.at >= end && prelude.items[i].text.size);
        end = prelude.items[i].text.at + prelude.items[i].text.size;
    }
    struct buffer *other = temp_buffer();
    buffer_append(other, source, (size_t)(end - (const uint8_t *)source));
    buffer_append_string(other, *end ? "int other;\n" : "");
    struct prelude again =
        prelude_of(&(struct compile_request){.source = buffer_string(other)}, true);
    REQUIRE(are_same_items(&prelude, &again));
    prelude_free(&prelude);
    prelude_free(&again);
}

static void patterns_seeds(void) {
    SEED_TEXTS("op.fill<int, 1>;sum\nop\no?.fill<*,1>", "k.a[2]\nk\n*2]", "fill;sum\n\nsum");
    struct buffer *out = seed();
    text_append(out, "%0100d\n\n", 0);
    for (int i = 0; i < 50; i++) buffer_append_string(out, "*0");
    buffer_append_string(out, "*1");
}

static const char *without_blanks(const char *text) {
    struct buffer *out = temp_buffer();
    for (; *text; text++) buffer_append(out, text, *text != ' ');
    return buffer_string(out);
}

/* The last seed would take a matcher that backtracks for ever. */
FUZZ(patterns, 40000) {
    const char *text = take_text(&input, '\n'), *program = take_text(&input, '\n');
    const char *pattern = take_text(&input, '\0');
    bool matches = label_matches(text, program, pattern);
    if (strlen(pattern) > MAX_PATTERN_LENGTH || strchr(pattern, '[')) return;
    bool fits_whole = fnmatch(without_blanks(pattern), without_blanks(text), FNM_NOESCAPE) == 0;
    REQUIRE(*program || strpbrk(text, ";<") || strchr(pattern, '.') ? matches || !fits_whole
                                                                    : matches == fits_whole);
    REQUIRE(kernels_overlap(text, program) == kernels_overlap(program, text));
}

static void labels_seeds(void) {
    SEED_TEXTS("test\n.entry _Z1kIiEvv()\n", "a/p.cu\n\nnamespace n { __global__ void k(int) {} }",
               "0123456789abcdef0123456789abcdef\n\nextern \"C\" { template <int> int f() {} }");
}

/* `kiln verify --repair` would remove an entry that its own label did not describe. */
FUZZ(labels, 40000) {
    struct compile_request request = {.name = take_text(&input, '\n')};
    struct outputs outputs = {.code[CODE_PTX] = slice_of_text(take_text(&input, '\n'))};
    request.source = take_text(&input, '\0');
    struct label label;
    label_make(&request, &outputs, &label);
    request.source = "";
    REQUIRE(label_describes(label.text, label.program, label.arch, &request, &outputs));
}

static void diff_seeds(void) {
    SEED_TEXTS("a\nb\nc\nd\ne\nf\ng\nh\ni\nj\nk|a\nB\nc\nd\ne\nf\ng\nh\ni\nj\nk\n", "|new\n");
}

/* Applying the hunks to the old text gives the new one. */
FUZZ(diff, 20000) {
    const char *old = take_text(&input, '|'), *new = take_text(&input, '\0'), *rest = old;
    struct buffer *diff = temp_buffer(), *patched = temp_buffer();
    diff_append(diff, slice_of_text(old), slice_of_text(new));
    long lines_used = 0;
    for (const char *line = buffer_string(diff), *next; *line; line = next) {
        next = strchr(line, '\n') + 1;
        size_t size = (size_t)(next - line) - 1 - (*next == '\\');
        if (*line == '@') {
            for (long first = strtol(line + 4, NULL, 10); lines_used + 1 < first; lines_used++) {
                size = strcspn(rest, "\n") + 1;
                buffer_append(patched, rest, size);
                rest += size;
            }
        }
        if (*line == ' ' || *line == '+') buffer_append(patched, line + 1, size);
        if (*line != ' ' && *line != '-') continue;
        REQUIRE(strncmp(rest, line + 1, size) == 0);
        rest += size;
        lines_used++;
    }
    buffer_append_string(patched, rest);
    REQUIRE(text_equals(buffer_string(patched), new));
}

static void settings_seeds(void) {
    for (const struct setting_info *each = setting_table; each < setting_table + SETTING_COUNT;
         each++)
        text_append(seed(), "%s = %s # why\n", each->name,
                    each->default_value ? each->default_value : "~/a:b");
    SEED_TEXTS("[kiln]\r\n; note\nKILN_LOG\xc2\xa0= \"a # b\"\nmax-sise='1'\nworkers\n");
}

/* A value reads back the same when it is written in quotes. */
FUZZ(settings, 10000) {
    struct settings_file file = {.warnings = BUFFER_UP_TO(MIB)}, again = file;
    struct buffer *text = temp_buffer();
    settings_file_parse(&file, "/etc/kiln.conf", take_text(&input, '\0'));
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        const char *value = file.values[i].text;
        if (!value) continue;
        REQUIRE(text_after(file.values[i].location, "/etc/kiln.conf:") && !strchr(value, '\n'));
        if (setting_table[i].kind == KIND_PATH) REQUIRE(!*value || *value == '/');
        if (strchr(value, '"')) continue;
        text->size = 0;
        text_append(text, "%s = \"%s\"", setting_table[i].variable, value);
        settings_file_parse(&again, "/other/kiln.conf", (char *)buffer_string(text));
        REQUIRE(text_equals(again.values[i].text, value));
    }
    settings_file_free(&file);
    settings_file_free(&again);
}
