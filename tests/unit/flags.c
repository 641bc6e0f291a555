/* The flag parser's three styles. */
#include "base/flags.h"

#include "base/text.h"
#include "tests/support/test.h"

static const struct flag_type count_type = {"20", text_parse_count};
static const struct flag limit = {"--limit", "N", .short_name = "-l", .type = &count_type};
static const struct flag library = {"--library", "PATH", .repeats = true};
static const struct flag force = {"--force", .short_name = "-f"};
static const struct flag depfile = {"-MF", .value_name = "FILE"};

/* Gives the flags, the operands and the rest with a bar after the first two, or the error. */
static const char *parse(enum flag_style style, const char *line) {
    char copy[256], *argv[16];
    text_format(copy, sizeof copy, "cmd %s", line);
    ck_assert(text_split_words(copy, argv, COUNT_OF(argv)));
    struct arguments arguments;
    bool ok = arguments_parse(argv, FLAGS(&limit, &library, &force, &depfile), style, &arguments);
    const char *out = "";
    for (const struct flag_use *use = arguments.uses; use < arguments.uses + arguments.use_count;
         use++)
        out = format("%s%s(%s)", out, use->flag->name, use->text ? use->text : "");
    out = format("%s|", out);
    for (const char **word = arguments.operands; *word; word++) out = format("%s(%s)", out, *word);
    out = format("%s|", out);
    for (char **word = arguments.rest; *word; word++) out = format("%s(%s)", out, *word);
    if (!ok) out = format("%s", arguments.error.text);
    arguments_free(&arguments);
    return out;
}

TEST(each_style_reads_a_command_line_by_its_own_rules) {
    static const struct {
        enum flag_style style;
        const char *line, *expected;
    } cases[] = {
        {STYLE_STRICT, "a --limit=3 - -f -- --force", "--limit(3)--force()|(a)(-)(--force)|"},
        {STYLE_STRICT, "-l=3 -fxy", "cmd has no option -fxy"},
        {STYLE_STRICT, "--forc", "cmd has no option --forc; did you mean --force?"},
        {STYLE_STRICT, "--library --force", "--library needs a value"},
        {STYLE_STRICT, "--library=", "--library needs a value"},
        {STYLE_STRICT, "--force=no", "--force takes no value"},
        {STYLE_STRICT, "-l1 -l 2", "--limit is given twice"},
        {STYLE_STRICT, "-l x", "--limit takes a value such as 20, not \"x\""},
        {STYLE_GETOPT, "a --lib --force --lib=b -- -x", "--library(--force)--library(b)|(a)|(-x)"},
        {STYLE_GETOPT, "--li 1", "cmd has no option --li; did you mean --limit?"},
        {STYLE_GETOPT, "-MF=a --f", "-MF(=a)--force()||"},
        {STYLE_GETOPT, "-MFa -MF b", "give one -MF, not both a and b"},
        {STYLE_WRAPPER, "-f prog --force", "--force()||(prog)(--force)"},
        {STYLE_WRAPPER, "-- -f", "||(-f)"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ck_assert_str_eq(parse(cases[i].style, cases[i].line), cases[i].expected);
}
