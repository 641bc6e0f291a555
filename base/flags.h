/* The command lines of kiln and kilnd. One list of flags feeds parsing, suggestions and help. */
#pragma once

#include <stdio.h>

#include "base/error.h"

struct flag_type {
    const char *example; /* for the error: "--limit takes a value such as EXAMPLE" */
    bool (*parse)(const char *text, uint64_t *ret_number);
};

struct flag {
    const char *name;       /* "--sort", or "-I" */
    const char *value_name; /* NULL for a switch */
    const char *help;       /* a phrase that fits one line, then after "\n" any whole sentences */
    const char *short_name;
    const struct flag_type *type; /* for a value that is a number */
    const char *const *choices;   /* ends with NULL; the value's number is its index */
    bool repeats;                 /* a switch always may */
    bool allows_empty;
};

#define FLAGS(...) ((const struct flag *const[]){__VA_ARGS__, NULL})

enum flag_style {
    /* Flags and operands mix, and only operands follow "--". A flag is spelled in full and never
     * takes "--x" for its value, so that a slip cannot widen what a command removes. */
    STYLE_STRICT,
    /* As getopt_long: a long flag may be shortened, and any word can be a value. The words after
     * "--" are the `rest`. */
    STYLE_GETOPT,
    /* As STYLE_STRICT, but the `rest` starts after "--" or at the first operand. */
    STYLE_WRAPPER,
};

struct flag_use {
    const struct flag *flag;
    const char *text; /* NULL for a switch */
    uint64_t number;
};

struct arguments {
    char **argv; /* from the command's name on */
    const struct flag *const *flags;
    enum flag_style style;

    struct flag_use *uses; /* in the order of the command line */
    const char **operands; /* ends with NULL */
    size_t use_count, operand_count;
    char **rest; /* a tail of argv */

    struct error error;  /* the first mistake, at which parsing stopped */
    const char *refused; /* if that mistake is a word which is not a flag here, the word */
};

/* Borrows `argv` and `flags`. Free the arguments whatever the result. */
bool arguments_parse(char **argv, const struct flag *const *flags, enum flag_style style,
                     struct arguments *arguments);
void arguments_free(struct arguments *arguments);

/* The flag's last use counts. One that was not given has NULL for text and 0 for number. */
bool has_flag(const struct arguments *arguments, const struct flag *flag);
const char *flag_text(const struct arguments *arguments, const struct flag *flag);
uint64_t flag_number(const struct arguments *arguments, const struct flag *flag);

/* Whether `word` stands before any "--". It finds --help and --json beyond a mistake. */
bool arguments_mention(const struct arguments *arguments, const char *word);

bool flags_contain(const struct flag *const *flags, const struct flag *flag);

/* Finds `text` among the flag's choices, in any case. */
bool flag_choose(const struct flag *flag, const char *text, uint64_t *ret_index, struct error *err);

/* Help goes through these, because the manual's generator and the shell completions read its
 * layout. Each line of `text` is a paragraph, and `help` is as in struct flag. */
void help_print_paragraphs(FILE *out, const char *text);
void help_print_term(FILE *out, const char *term, const char *help);
void help_print_flags(FILE *out, const struct flag *const *flags);
