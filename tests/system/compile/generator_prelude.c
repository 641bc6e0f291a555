#include "tests/system/compile/generator_prelude.h"

#include "cache/source/prelude.h"
#include "tests/system/compile/generator_draw.h"

static void choose_definition(struct episode *episode, struct parameter *parameter) {
    const struct parameter_kind *kind = parameter->kind;
    parameter->definition =
        pick(episode, hostile_one_in(episode, 6) ? kind->odd_definitions : kind->definitions);
}

static void choose_position(struct episode *episode, struct parameter *parameter) {
    parameter->position = one_in(episode, 2) ? 0 : below(episode, episode->prelude.step_count + 1);
}

void parameters_choose(struct episode *episode) {
    static const struct parameter_kind *const kinds[] = {
        &object_macro, &object_macro, &object_macro, &object_macro,   &function_macro,
        &type_alias,   &type_alias,   &type_alias,   &function_macro, &built_in_macro};
    episode->parameter_count = episode->is_simple ? 0 : 1 + below(episode, MAX_PARAMETERS);
    for (size_t i = 0; i < episode->parameter_count; i++) {
        struct parameter *parameter = &episode->parameters[i];
        parameter->kind = kinds[below(episode, COUNT_OF(kinds) - episode->is_friendly)];
        parameter->value = pick(episode, parameter->kind->values);
        choose_definition(episode, parameter);
        parameter->reading_header =
            hostile_one_in(episode, 2) ? below(episode, HEADER_COUNT) : HEADER_COUNT;
    }
}

static bool is_option(const struct parameter *parameter) {
    return *parameter->definition == '-';
}

bool parameters_change(struct episode *episode) {
    bool has_new_value = false;
    for (size_t i = 0; i < episode->parameter_count; i++) {
        struct parameter *parameter = &episode->parameters[i], before = *parameter;
        if (one_in(episode, 3)) parameter->value = pick(episode, parameter->kind->values);
        if (one_in(episode, episode->is_friendly ? 40 : 10)) choose_definition(episode, parameter);
        if (one_in(episode, episode->is_friendly ? 40 : 8)) choose_position(episode, parameter);
        parameter->is_absent = one_in(episode, parameter->kind == &built_in_macro ? 3 : 12);
        bool differs = parameter->is_absent != before.is_absent ||
                       (!parameter->is_absent && strchr(parameter->definition, '`') &&
                        !text_equals(parameter->value, before.value));
        has_new_value |=
            differs && episode->prelude.included &&
            (is_option(parameter) || parameter->position <= episode->prelude.last_include);
    }
    return has_new_value;
}

static const char *definition_of(const struct episode *episode, size_t index) {
    const struct parameter *parameter = &episode->parameters[index];
    return numbered(replace_mark(parameter->definition, '`', parameter->value), '$', index);
}

const char *parameter_option(const struct episode *episode, size_t index) {
    const struct parameter *parameter = &episode->parameters[index];
    return is_option(parameter) && !parameter->is_absent ? definition_of(episode, index) : NULL;
}

static struct step *add_step(struct prelude_plan *prelude, const char *text) {
    ck_assert_uint_lt(prelude->step_count, MAX_STEPS);
    prelude->steps[prelude->step_count] = (struct step){.text = text};
    return &prelude->steps[prelude->step_count++];
}

static void add_include(struct prelude_plan *prelude, const char *line) {
    prelude->last_include = prelude->step_count;
    add_step(prelude, line);
}

static bool ends_prelude(const char *code) {
    struct compile_request request = {.source = format("%s#include <a>\n", code)};
    struct prelude prelude = prelude_of(&request, true);
    bool ends = prelude.obstacle_line;
    prelude_free(&prelude);
    return ends;
}

static void add_leading_line(struct episode *episode, bool is_last) {
    const struct text_table *table =
        hostile_one_in(episode, 5) ? &odd_leading_lines : &leading_lines;
    const char *line;
    do line = format("%s\n", pick(episode, table));
    while (episode->is_friendly && !is_last && ends_prelude(line));
    add_step(&episode->prelude, line);
}

/* Code that ends the prelude leaves nothing to precompile, so most of it is drawn again. */
static void add_code(struct episode *episode) {
    struct placed_fragment placed;
    do placed = pick_fragment(episode, &fragments, 1);
    while (ends_prelude(lines_of(placed, placed.fragment->declaration)) &&
           !hostile_one_in(episode, 6));
    add_step(&episode->prelude, lines_of(placed, placed.fragment->declaration))->code = placed;
}

static void add_open_scope(struct episode *episode) {
    struct prelude_plan *prelude = &episode->prelude;
    const struct fragment *scope = pick_fragment(episode, &open_scopes, 1).fragment;
    put_file("inc/open.h", scope->declaration);
    put_file("inc/member.h", "enum { member = 1 };\n");
    put_file("inc/close.h", scope->later);
    add_include(prelude, "#include \"open.h\"\n");
    if (one_in(episode, 2)) add_include(prelude, "#include \"member.h\"\n");
    if (one_in(episode, 2) || episode->shape != SHAPE_PLAIN)
        add_include(prelude, "#include \"close.h\"\n");
    else
        prelude->closing = scope->later;
}

static void add_headers(struct episode *episode) {
    struct prelude_plan *prelude = &episode->prelude;
    bool has_code = !episode->is_simple && one_in(episode, episode->is_friendly ? 4 : 2);
    for (size_t left = 1 + below(episode, 3); left; left--) {
        size_t index = below(episode, HEADER_COUNT);
        if (has_code && !one_in(episode, 3)) add_code(episode);
        if (one_in(episode, episode->is_simple ? 4 : 2)) add_leading_line(episode, false);
        if (has_code && one_in(episode, 3)) add_code(episode);
        add_include(prelude, include_line(episode, index, 16));
        prelude->included |= 1U << index;
    }
    if (hostile_one_in(episode, 10)) add_open_scope(episode);
    if (episode->shape == SHAPE_ONLY_INCLUDES) add_include(prelude, "#include <entry.h>\n");
}

void prelude_make(struct episode *episode) {
    struct prelude_plan *prelude = &episode->prelude;
    *prelude = (struct prelude_plan){.closing = ""};
    add_step(prelude, "#define EMPTY\n");
    if (episode->shape == SHAPE_NO_HEADERS)
        add_step(prelude, "#define LAST 0\n");
    else
        add_headers(episode);
    if (one_in(episode, 4)) add_leading_line(episode, true);
    if (hostile_one_in(episode, 20)) add_step(prelude, pick(episode, &pending_pragmas));
    for (size_t i = 0; i < episode->parameter_count; i++)
        choose_position(episode, &episode->parameters[i]);
}

static const char *earlier_declarations(struct episode *episode) {
    const char *text = "";
    for (size_t index = 0; index < HEADER_COUNT; index++) {
        struct header *header = &episode->headers[index];
        for (size_t i = 0; i < header->fragment_count; i++) {
            struct placed_fragment *placed = &header->fragments[i];
            if (episode->is_friendly || !placed->fragment->earlier ||
                !(episode->prelude.included & 1U << index))
                continue;
            if (hostile_one_in(episode, 6)) placed->has_earlier = !placed->has_earlier;
            if (placed->has_earlier)
                text = format("%s%s", text, lines_of(*placed, placed->fragment->earlier));
        }
    }
    return text;
}

static const char *definitions_at(struct episode *episode, size_t position) {
    const char *text = "";
    for (size_t i = 0; i < episode->parameter_count; i++) {
        const struct parameter *parameter = &episode->parameters[i];
        if (parameter->position != position || parameter->is_absent || is_option(parameter))
            continue;
        const char *definition = definition_of(episode, i);
        bool can_share_line = !strpbrk(definition, "#/") && *text && *text != '#' && *text != '%';
        if (one_in(episode, 3))
            text = format("%s%s%s", definition, can_share_line ? " " : "\n", text);
        else
            text = format("%s%s\n", text, definition);
    }
    return text;
}

const char *prelude_text(struct episode *episode) {
    const struct prelude_plan *prelude = &episode->prelude;
    /* The seed keeps episodes from sharing cached results. */
    const char *text = format("// episode %lu\n%s", episode->seed, earlier_declarations(episode));
    size_t filler_at = below(episode, 5 * (prelude->step_count + 1));
    size_t error_at = below(episode, 60 * (prelude->step_count + 1));
    for (size_t i = 0; i <= prelude->step_count; i++) {
        if (i == filler_at && !episode->is_friendly)
            text = format("%s%s", text, pick(episode, &fillers));
        text = format("%s%s", text, definitions_at(episode, i));
        if (i == error_at && !episode->is_friendly)
            text = format("%s%s\n", text, pick(episode, &prelude_errors));
        if (i < prelude->step_count) text = format("%s%s", text, prelude->steps[i].text);
    }
    return text;
}
