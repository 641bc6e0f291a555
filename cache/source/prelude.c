/* An item is compiled in a header of its own, or later than it was written. So the parser accepts
 * only what means the same there, and ends the prelude at anything that it does not follow. */
#include "cache/source/prelude.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/text.h"
#include "cache/source/lexer.h"
#include "cache/source/scan.h"
#include "proto/tools/options.h"

#define MAX_ITEMS 4096

#define PCH_PRAGMAS "hdrstop nv_hdrstop no_pch nv_no_pch"
#define MEMORY_SPACES "__device__ __constant__ __shared__"
#define FUNCTION_STARTS \
    "extern inline constexpr __device__ __host__ __global__ __forceinline__ __inline__"

struct prelude_parser {
    struct slice rest;
    struct token token; /* TOKEN_UNCLEAR for good, once the parser has failed */
    struct prelude_item item;
    unsigned open_groups, line_count; /* of the item, apart from blank lines */
    struct slice tested;              /* the name in an #ifndef that starts the item */
    bool allows_code;
};

static void reject(struct prelude_parser *parser) {
    parser->token = (struct token){.kind = TOKEN_UNCLEAR};
}

static bool has_failed(const struct prelude_parser *parser) {
    return parser->token.kind == TOKEN_UNCLEAR;
}

static bool is_in_line(const struct prelude_parser *parser) {
    return parser->token.kind > TOKEN_NEWLINE && !has_failed(parser);
}

/* A nested comment causes a warning, the byte 0xff ends the source, and the rest may be splices or
 * line ends. */
static bool is_plain_comment(struct slice comment) {
    static const char *const doubtful[] = {"\xff", "?\?/", "/\\", "*\\"};
    struct slice inside = slice_from(comment, 2);
    for (size_t i = 0; i < COUNT_OF(doubtful); i++)
        if (slice_contains(inside, doubtful[i])) return false;
    for (size_t i = 0; i < inside.size; i++)
        if (inside.at[i] == '\r' && !slice_starts_with(slice_from(inside, i), "\r\n", 2))
            return false;
    if (comment.at[1] == '*') return !slice_contains(inside, "/*");
    while (inside.size && isblank(inside.at[inside.size - 1])) inside.size--;
    return !inside.size || inside.at[inside.size - 1] != '\\';
}

static void advance(struct prelude_parser *parser) {
    if (has_failed(parser)) return;
    do parser->token = token_next(&parser->rest);
    while (parser->token.kind == TOKEN_COMMENT && is_plain_comment(parser->token.text));
    if (parser->token.kind == TOKEN_COMMENT) reject(parser);
}

/* Names with a leading underscore, and some with CUDA_, are defined or read by the compiler. */
static struct slice deferrable_name(struct slice name) {
    bool is_reserved = !name.size || !isalpha(name.at[0]) || slice_starts_with(name, "CUDA_", 5);
    return is_reserved ? (struct slice){0} : name;
}

/* Whether the text is a value that means the same in an option and in a #define. */
static bool is_quiet_value(struct slice value) {
    for (size_t i = 0; i < value.size; i++)
        if (!isalnum(value.at[i]) && !strchr("_ .,+-*/()<>:=&|!~[]", value.at[i])) return false;
    return !slice_contains(value, "__VA_") && !slice_contains(value, "//") &&
           !slice_contains(value, "/*");
}

static void parse_macro(struct prelude_parser *parser, bool defines) {
    /* A deferred typedef must have its own meaning wherever it stands. */
    if (parser->token.kind != TOKEN_WORD || token_is(parser->token, BUILT_IN_TYPE_WORDS))
        reject(parser);
    bool is_default = parser->line_count == 2 && slice_equals(parser->tested, parser->token.text);
    if (!defines || (parser->open_groups && !is_default) || has_failed(parser)) return;
    if (is_default) parser->item.traits |= ITEM_IS_DEFAULT;
    parser->item.kind = ITEM_MACRO;
    parser->item.name = deferrable_name(parser->token.text);
    struct slice value = {parser->rest.at, strcspn((const char *)parser->rest.at, "\r\n")};
    if ((!value.size || value.at[0] == ' ') && is_quiet_value(value))
        parser->item.traits |= ITEM_IS_QUIET;
}

static void parse_directive(struct prelude_parser *parser) {
    struct prelude_item *item = &parser->item;
    advance(parser);
    struct token word = parser->token;
    if (!is_in_line(parser)) return;
    advance(parser);
    if (token_is(word, "include")) {
        item->kind = ITEM_INCLUDE;
        if (parser->token.kind == TOKEN_WORD) item->traits |= ITEM_NEEDS_PROGRAM;
    } else if (token_is(word, "define undef")) {
        parse_macro(parser, token_is(word, "define"));
    } else if (token_is(word, "if ifdef ifndef")) {
        parser->open_groups++;
        if (parser->line_count == 1 && token_is(word, "ifndef"))
            parser->tested = parser->token.text;
        item->traits |= ITEM_NEEDS_LINE;
    } else if (token_is(word, "elif else endif") && parser->open_groups) {
        if (token_is(word, "endif")) parser->open_groups--;
    } else if (token_is(word, "pragma")) {
        if (token_is(parser->token, PCH_PRAGMAS " " NEXT_ITEM_PRAGMAS)) reject(parser);
    } else if (!token_is(word, "error warning")) {
        reject(parser);
    }
    for (; is_in_line(parser); advance(parser))
        if (token_is(parser->token, "__FILE__") && !token_is(word, "define"))
            item->traits |= ITEM_NEEDS_PROGRAM;
}

static bool is_built_in_type(const struct token *words, size_t count) {
    if (count == 1 && token_is(words[0], "bool float double")) return true;
    size_t i = 0;
    if (i < count && token_is(words[i], "signed unsigned")) i++;
    if (i < count && token_is(words[i], "char")) return i + 1 == count;
    if (i + 1 < count && token_is(words[i], "long") && token_is(words[i + 1], "long")) i++;
    if (i < count && token_is(words[i], "short long")) i++;
    if (i < count && token_is(words[i], "int")) i++;
    return count && i == count;
}

struct statement {
    struct token first[8], last; /* the last before the closing semicolon or brace */
    size_t count;
    unsigned brace_groups;           /* that are inside no other */
    bool has_parentheses, has_const; /* outside braces */
    bool may_call, ends_with_brace;
};

/* What `typedef TYPE NAME` or `using NAME = TYPE` defines, if TYPE is built in. */
static struct slice typedef_name(const struct statement *statement) {
    const struct token *words = statement->first, *name = NULL;
    size_t count = statement->count;
    if (count < 3 || count > COUNT_OF(statement->first)) return (struct slice){0};
    if (token_is(words[0], "typedef") && is_built_in_type(words + 1, count - 2))
        name = &words[count - 1];
    if (token_is(words[0], "using") && token_is(words[2], "=") &&
        is_built_in_type(words + 3, count - 3))
        name = &words[1];
    bool is_new = name && name->kind == TOKEN_WORD && !token_is(*name, BUILT_IN_TYPE_WORDS);
    return is_new ? deferrable_name(name->text) : (struct slice){0};
}

/* Whether it starts like `__device__ int name`. Another type could be const. */
static bool has_built_in_type(const struct statement *statement) {
    const struct token *word = statement->first,
                       *end = word + min_u64(statement->count, COUNT_OF(statement->first));
    while (word < end && token_is(*word, MEMORY_SPACES)) word++;
    const struct token *type = word;
    while (word < end && token_is(*word, BUILT_IN_TYPE_WORDS)) word++;
    return type > statement->first && word > type && !statement->has_const;
}

/* Leaves the parser after the statement. Only a function ends with a brace. */
static struct statement read_statement(struct prelude_parser *parser) {
    bool may_be_function = token_is(parser->token, "template " FUNCTION_STARTS);
    struct statement statement = {0};
    for (unsigned depth = 0; !has_failed(parser); advance(parser)) {
        struct token token = parser->token;
        if (token.kind == TOKEN_NEWLINE) continue;
        if (token.kind == TOKEN_END || token_is(token, depth ? "# _Pragma" : "# _Pragma static }"))
            reject(parser);
        if (token_is(token, "{") && depth++ == 0) statement.brace_groups++;
        if (token_is(token, "}")) depth--;
        statement.may_call |= token_is(token, "(");
        statement.has_parentheses |= !statement.brace_groups && token_is(token, "(");
        statement.has_const |= !depth && token_is(token, "const constexpr");
        statement.ends_with_brace =
            !depth && may_be_function && statement.has_parentheses && token_is(token, "}");
        if (statement.ends_with_brace || (!depth && token_is(token, ";"))) break;
        if (statement.count < COUNT_OF(statement.first)) statement.first[statement.count] = token;
        statement.count++;
        statement.last = token;
    }
    advance(parser);
    return statement;
}

/* NVRTC warns of an unused static or constant only outside headers. So a statement must define a
 * type, a template, or a function or variable that other files could use. */
static void parse_statement(struct prelude_parser *parser, bool starts_line) {
    struct prelude_item *item = &parser->item;
    struct token first = parser->token;
    struct statement statement = read_statement(parser);
    bool has_semicolon = statement.ends_with_brace && token_is(parser->token, ";");
    if (has_semicolon) advance(parser);

    bool is_alias = token_is(first, "typedef using");
    bool is_class =
        token_is(first, "struct class union enum") && !statement.has_const &&
        (statement.brace_groups == 1 ? token_is(statement.last, "}") : statement.count == 2);
    bool is_symbol = statement.ends_with_brace ? !has_semicolon : has_built_in_type(&statement);
    if (!is_alias && !is_class && !is_symbol && !token_is(first, "template static_assert"))
        reject(parser);
    if (is_symbol && parser->open_groups) reject(parser);
    if (!parser->allows_code) reject(parser);

    item->traits |= ITEM_HAS_CODE;
    if (is_symbol) item->traits |= ITEM_HAS_SYMBOL;
    if (!is_alias || statement.brace_groups) item->traits |= ITEM_NEEDS_LINE;
    /* A call can give the place of its caller, as __builtin_FILE() does. */
    if (is_symbol || statement.may_call || parser->open_groups) item->traits |= ITEM_NEEDS_PROGRAM;
    if (!starts_line || is_in_line(parser) || parser->open_groups) return;
    item->name = typedef_name(&statement);
    if (item->name.size) item->kind = ITEM_TYPEDEF;
}

/* Parses lines until no conditional group is open. The parser is at the first line's first token.
 */
static bool parse_item(struct prelude_parser *parser) {
    parser->item = (struct prelude_item){.kind = ITEM_OTHER};
    parser->tested = (struct slice){0};
    parser->line_count = 0;
    for (;;) {
        if (is_in_line(parser)) parser->line_count++;
        if (token_is(parser->token, "#")) parse_directive(parser);
        for (bool is_first = true; is_in_line(parser); is_first = false)
            parse_statement(parser, is_first);
        if (parser->token.kind != TOKEN_NEWLINE || !parser->open_groups) break;
        advance(parser);
    }
    struct prelude_item *item = &parser->item;
    if ((item->traits & ITEM_IS_DEFAULT) && parser->line_count > 3) {
        item->name = (struct slice){0};
        if (item->kind == ITEM_MACRO) item->kind = ITEM_OTHER;
    }
    return !has_failed(parser) && !parser->open_groups;
}

static void add_item(struct buffer *items, const struct prelude_item *item) {
    buffer_append(items, item, sizeof *item);
    must_fit(items);
}

/* Kiln also recognises some spellings that NVRTC refuses, and deferring would hide the error. */
static bool is_plain_spelling(const struct tool_option *option) {
    if (option->separate)
        return text_equals(option->text, "-D") || text_equals(option->text, "--define-macro");
    return option->value == text_after(option->text, "-D") ||
           option->value == text_after(option->text, "--define-macro=");
}

static void add_option(struct buffer *items, const struct tool_option *option) {
    struct slice value = slice_of_text(option->value);
    struct prelude_item item = {
        .kind = ITEM_UNDEFINE_OPTION, .text = value, .stage = STAGE_OF_OPTIONS};
    if (text_equals(option->name, "define-macro")) {
        item.kind = ITEM_DEFINE_OPTION;
        struct slice name = {value.at, strspn(option->value, LETTERS DIGITS "_")};
        struct slice rest = slice_from(value, name.size);
        bool is_plain = is_plain_spelling(option) &&
                        !token_is((struct token){TOKEN_WORD, name}, BUILT_IN_TYPE_WORDS);
        if (is_plain && (!rest.size || rest.at[0] == '=') && is_quiet_value(rest))
            item.name = deferrable_name(name);
        item.traits = ITEM_IS_QUIET;
    }
    add_item(items, &item);
}

static uint32_t count_lines(const uint8_t *start, const uint8_t *end) {
    uint32_t count = 0;
    for (; (start = memchr(start, '\n', (size_t)(end - start))); start++) count++;
    return count;
}

/* Nothing after the last word "include" can belong to a prelude. The search avoids strstr, since
 * AddressSanitizer adds a strlen of the remaining text to each call of it. */
static const uint8_t *find_last_include(struct slice source) {
    static const char word[] = "include";
    const uint8_t *at = source.at, *end = at + source.size, *last = NULL;
    while ((at = memmem(at, (size_t)(end - at), word, sizeof word - 1))) last = at++;
    return last;
}

/* Returns the obstacle's line, if any. */
static uint32_t add_lines(struct buffer *items, const char *source, bool allows_code) {
    struct prelude_parser parser = {.rest = slice_of_text(source), .allows_code = allows_code};
    const uint8_t *last_include = find_last_include(parser.rest);
    uint32_t line = 1, stage = STAGE_OF_FIRST_LINE;
    for (size_t count = 0; last_include && parser.rest.at <= last_include;) {
        struct slice start = parser.rest;
        advance(&parser);
        bool is_blank = parser.token.kind <= TOKEN_NEWLINE;
        if (!is_blank && (++count > MAX_ITEMS || !parse_item(&parser)))
            return include_line_next(&start, &(struct include_line){0}) ? line : 0;
        struct prelude_item *item = &parser.item;
        item->text = (struct slice){start.at, start.size - parser.rest.size};
        item->line = line;
        item->line_count = count_lines(start.at, parser.rest.at - 1) + 1;
        item->stage = stage;
        line += item->line_count;
        if (is_blank) continue;
        add_item(items, item);
        if (item->kind == ITEM_INCLUDE) stage++;
    }
    return 0;
}

struct prelude prelude_of(const struct compile_request *request, bool allows_code) {
    struct buffer items = BUFFER_UP_TO(SIZE_MAX);
    struct text_list options = request->options;
    for (struct tool_option option; option_next(&options, &option);)
        if (option.traits & OPTION_MACRO) add_option(&items, &option);
    struct prelude prelude = {.obstacle_line = add_lines(&items, request->source, allows_code)};
    prelude.items = (struct prelude_item *)items.at;
    prelude.count = prelude_trim(&prelude, items.size / sizeof *prelude.items);
    return prelude;
}

void prelude_free(struct prelude *prelude) {
    free(prelude->items);
    *prelude = (struct prelude){0};
}

size_t prelude_trim(const struct prelude *prelude, size_t count) {
    const struct prelude_item *items = prelude->items;
    while (count && items[count - 1].kind != ITEM_INCLUDE && !item_is_option(&items[count - 1]))
        count--;
    return count;
}

uint32_t prelude_last_stage(const struct prelude *prelude, size_t count) {
    return count ? prelude->items[count - 1].stage : STAGE_OF_OPTIONS;
}

struct slice item_trimmed(const struct prelude_item *item) {
    struct slice text = item->text;
    if (item_is_option(item)) return text;
    while (text.size && isblank(text.at[0])) text = slice_from(text, 1);
    while (text.size && isspace(text.at[text.size - 1])) text.size--;
    return text;
}
