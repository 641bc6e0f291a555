#include "cache/source/definitions.h"

#include "cache/source/lexer.h"

/* Words that take parentheses, and are not the name of the function that they stand beside. */
#define NOT_NAMES                                                                           \
    "__attribute__ __launch_bounds__ __cluster_dims__ __maxnreg__ __block_size__ __align__" \
    " __declspec alignas decltype noexcept throw requires sizeof operator _Pragma"

/* What has been read of a declaration. */
struct declaration {
    struct slice name;
    bool is_kernel, is_extern_c, is_helper, is_namespace, has_initializer;
};

static bool is_mark(struct token token, char mark) {
    return token.kind == TOKEN_MARK && token.text.at[0] == (uint8_t)mark;
}

/* Skips comments, line ends and directives. */
static struct token next_code(struct slice *rest) {
    for (bool in_directive = false;;) {
        struct token token = token_next(rest);
        in_directive = is_mark(token, '#') || (in_directive && token.kind != TOKEN_NEWLINE);
        if (token.kind == TOKEN_END) return token;
        if (!in_directive && token.kind != TOKEN_NEWLINE && token.kind != TOKEN_COMMENT)
            return token;
    }
}

/* The opening mark has been taken. */
static void skip_group(struct slice *rest, char opening, char closing) {
    for (size_t depth = 1; depth && rest->size;) {
        struct token token = next_code(rest);
        if (is_mark(token, opening)) depth++;
        if (is_mark(token, closing)) depth--;
    }
}

static void note_word(struct declaration *declaration, struct token word) {
    declaration->is_kernel |= token_is(word, "__global__ __tile_global__");
    declaration->is_helper |= token_is(word, "static inline __forceinline__ constexpr template");
    declaration->is_namespace |= token_is(word, "namespace");
    /* What seemed a function before this word was a macro. */
    if (token_is(word, "struct class union enum namespace")) declaration->name.size = 0;
}

static enum definition_kind kind_of(const struct declaration *declaration) {
    if (declaration->is_kernel) return DEFINITION_KERNEL;
    if (declaration->is_extern_c) return DEFINITION_EXTERN_C;
    return declaration->is_helper ? DEFINITION_HELPER : DEFINITION_EXTERNAL;
}

bool definition_next(struct slice *rest, struct definition *ret) {
    struct declaration declaration = {0};
    struct token last = {0};
    for (struct token token; (token = next_code(rest)).kind != TOKEN_END; last = token) {
        if (token.kind == TOKEN_WORD) {
            note_word(&declaration, token);
        } else if (token.kind == TOKEN_STRING) {
            declaration.is_extern_c |= token_is(last, "extern");
        } else if (is_mark(token, '<') && token_is(last, "template")) {
            skip_group(rest, '<', '>');
        } else if (is_mark(token, '=')) {
            declaration.has_initializer = true;
        } else if (is_mark(token, '(')) {
            if (last.kind == TOKEN_WORD && !token_is(last, NOT_NAMES)) declaration.name = last.text;
            skip_group(rest, '(', ')');
        } else if (is_mark(token, '{')) {
            bool holds_declarations = declaration.is_namespace || last.kind == TOKEN_STRING;
            if (!holds_declarations) skip_group(rest, '{', '}');
            *ret = (struct definition){kind_of(&declaration), declaration.name};
            if (!holds_declarations && ret->name.size && !declaration.has_initializer) return true;
            declaration = (struct declaration){0};
        } else if (is_mark(token, ';') || is_mark(token, '}')) {
            declaration = (struct declaration){0};
        }
    }
    return false;
}
