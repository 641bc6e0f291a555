#include "base/flags.h"

#include <stdlib.h>

#include "base/log.h"
#include "base/text.h"

#define HELP_WIDTH 96
#define HELP_COLUMN 23

static const struct flag_use *find_use(const struct arguments *arguments, const struct flag *flag) {
    for (size_t i = arguments->use_count; i-- > 0;)
        if (arguments->uses[i].flag == flag) return &arguments->uses[i];
    return NULL;
}

bool has_flag(const struct arguments *arguments, const struct flag *flag) {
    return find_use(arguments, flag);
}

const char *flag_text(const struct arguments *arguments, const struct flag *flag) {
    const struct flag_use *use = find_use(arguments, flag);
    return use ? use->text : NULL;
}

uint64_t flag_number(const struct arguments *arguments, const struct flag *flag) {
    const struct flag_use *use = find_use(arguments, flag);
    return use ? use->number : 0;
}

bool flags_contain(const struct flag *const *flags, const struct flag *flag) {
    while (*flags && *flags != flag) flags++;
    return *flags;
}

bool arguments_mention(const struct arguments *arguments, const char *word) {
    for (char **each = arguments->argv + 1; *each && !text_equals(*each, "--"); each++) {
        if (arguments->style == STYLE_WRAPPER && **each != '-') break;
        if (text_equals(*each, word)) return true;
    }
    return false;
}

bool flag_choose(const struct flag *flag, const char *text, uint64_t *ret_index,
                 struct error *err) {
    struct suggestion suggestion = {.typed = text};
    char all[128] = "";
    for (*ret_index = 0; flag->choices[*ret_index]; (*ret_index)++) {
        const char *choice = flag->choices[*ret_index];
        if (suggestion_offer(&suggestion, choice) && !suggestion.distance) return true;
        text_format(all + strlen(all), sizeof all - strlen(all), "%s%s", *all ? ", " : "", choice);
    }
    return fail(err, ERROR_INVALID, "%s takes one of %s, and not \"%.80s\"%s", flag->name, all,
                text, text_of_suggestion(suggestion.best).text);
}

/* Reads "--name" or "--name=VALUE". The flag is NULL if there is none by that name. */
static struct flag_use match_long(const struct arguments *arguments, const char *word) {
    size_t length = strcspn(word, "="), prefix_count = 0;
    struct flag_use use = {.text = word[length] ? word + length + 1 : NULL};
    for (const struct flag *const *flag = arguments->flags; *flag; flag++) {
        if (strncmp((*flag)->name, word, length) != 0) continue;
        use.flag = *flag;
        if (!use.flag->name[length]) return use;
        prefix_count++;
    }
    if (arguments->style != STYLE_GETOPT || prefix_count != 1 || length == 2) use.flag = NULL;
    return use;
}

/* Reads "-x" or "-xVALUE", and "-x=VALUE" except in getopt's style. */
static struct flag_use match_short(const struct arguments *arguments, const char *word) {
    for (const struct flag *const *each = arguments->flags; *each; each++) {
        const struct flag *flag = *each;
        const char *joined = text_after(word, flag->short_name ? flag->short_name : flag->name);
        if (joined && !*joined) return (struct flag_use){.flag = flag};
        if (!joined || !flag->value_name) continue;
        if (*joined == '=' && arguments->style != STYLE_GETOPT) joined++;
        return (struct flag_use){.flag = flag, .text = joined};
    }
    return (struct flag_use){0};
}

static bool refuse_unknown(struct arguments *arguments, const char *word) {
    char name[64];
    text_format(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
    struct suggestion suggestion = {.typed = word[1] == '-' ? name : word};
    for (const struct flag *const *flag = arguments->flags; *flag; flag++)
        suggestion_offer(&suggestion, (*flag)->name);
    arguments->refused = word;
    return fail(&arguments->error, ERROR_INVALID, "%s has no option %.80s%s",
                basename(*arguments->argv), suggestion.typed,
                text_of_suggestion(suggestion.best).text);
}

static bool parse_value(struct arguments *arguments, struct flag_use *use) {
    const struct flag *flag = use->flag;
    const char *earlier = flag->repeats ? NULL : flag_text(arguments, flag);
    struct error *err = &arguments->error;
    if (!use->text || (!*use->text && !flag->allows_empty))
        return fail(err, ERROR_INVALID, "%s needs a value", flag->name);
    if (earlier && arguments->style == STYLE_GETOPT)
        return fail(err, ERROR_INVALID, "give one %s, not both %s and %s", flag->name, earlier,
                    use->text);
    if (earlier) return fail(err, ERROR_INVALID, "%s is given twice", flag->name);
    if (flag->type && !flag->type->parse(use->text, &use->number))
        return fail(err, ERROR_INVALID, "%s takes a value such as %s, not \"%.80s\"", flag->name,
                    flag->type->example, use->text);
    return !flag->choices || flag_choose(flag, use->text, &use->number, err);
}

/* Takes the flag's value from the rest, unless the word has one. */
static bool parse_flag(struct arguments *arguments, const char *word) {
    struct flag_use use =
        word[1] == '-' ? match_long(arguments, word) : match_short(arguments, word);
    if (!use.flag) return refuse_unknown(arguments, word);
    if (use.flag->value_name) {
        const char *next = *arguments->rest;
        if (!use.text && next && (arguments->style == STYLE_GETOPT || !text_after(next, "--")))
            use.text = *arguments->rest++;
        if (!parse_value(arguments, &use)) return false;
    } else if (use.text) {
        arguments->refused = word;
        return fail(&arguments->error, ERROR_INVALID, "%s takes no value", use.flag->name);
    }
    arguments->uses[arguments->use_count++] = use;
    return true;
}

bool arguments_parse(char **argv, const struct flag *const *flags, enum flag_style style,
                     struct arguments *arguments) {
    size_t argc = 1;
    while (argv[argc]) argc++;
    *arguments = (struct arguments){.argv = argv, .flags = flags, .style = style, .rest = argv + 1};
    arguments->uses = must(calloc(argc, sizeof *arguments->uses));
    arguments->operands = must(calloc(argc, sizeof *arguments->operands));
    while (*arguments->rest && (style != STYLE_WRAPPER || **arguments->rest == '-')) {
        const char *word = *arguments->rest++;
        if (text_equals(word, "--")) break;
        if (*word != '-' || !word[1])
            arguments->operands[arguments->operand_count++] = word;
        else if (!parse_flag(arguments, word))
            return false;
    }
    while (style == STYLE_STRICT && *arguments->rest)
        arguments->operands[arguments->operand_count++] = *arguments->rest++;
    return true;
}

void arguments_free(struct arguments *arguments) {
    free(arguments->uses);
    free(arguments->operands);
}

/* Prints up to a newline, and returns what follows it. A phrase in backquotes is never broken. */
static const char *print_wrapped(FILE *out, const char *text, int indent) {
    int column = fprintf(out, "%*s", indent, "");
    while (*text && *text != '\n') {
        int length = 0;
        for (bool quoted = false; text[length] && (quoted || !strchr(" \n", text[length]));
             length++)
            if (text[length] == '`') quoted = !quoted;
        if (column > indent && column + 1 + length > HELP_WIDTH)
            column = fprintf(out, "\n%*s", indent, "") - 1;
        column += fprintf(out, "%s%.*s", column > indent ? " " : "", length, text);
        text += length;
        text += strspn(text, " ");
    }
    fputc('\n', out);
    return *text ? text + 1 : text;
}

void help_print_paragraphs(FILE *out, const char *text) {
    while (*text) {
        fputc('\n', out);
        text = print_wrapped(out, text, 0);
    }
}

void help_print_term(FILE *out, const char *term, const char *help) {
    int column = fprintf(out, "  %s", term), phrase = (int)strcspn(help, "\n");
    if (column + 2 > HELP_COLUMN) {
        fputc('\n', out);
        column = 0;
    }
    fprintf(out, "%*s%.*s\n", HELP_COLUMN - column, "", phrase, help);
    if (help[phrase] && help[phrase + 1]) print_wrapped(out, help + phrase + 1, HELP_COLUMN);
}

void help_print_flags(FILE *out, const struct flag *const *flags) {
    fputc('\n', out);
    for (const struct flag *flag; (flag = *flags); flags++) {
        struct buffer term = BUFFER_UP_TO(KIB);
        if (flag->short_name) text_append(&term, "%s, ", flag->short_name);
        buffer_append_string(&term, flag->name);
        if (flag->value_name) text_append(&term, " %s", flag->value_name);
        help_print_term(out, buffer_string(&term), flag->help);
        buffer_free(&term);
    }
}
