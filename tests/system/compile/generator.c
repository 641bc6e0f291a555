/* Header N is inc/hN.h, or hN.h in memory, and may include header N + 1. Its declarations are seen
 * once however often it is read, but each reading sets the macro LAST, which every kernel stores.
 */
#include "tests/system/compile/generator.h"

#include <stdio.h>
#include <unistd.h>

#include "tests/system/compile/generator_draw.h"
#include "tests/system/compile/generator_prelude.h"

#define MAX_BODY_FRAGMENTS 3

#define ENTRY "template <int N> __global__ void entry(int *p) { *p = N + LAST; }\n"

static const char *header_path(size_t index) {
    return format("inc/h%zu.h", index);
}

static void link_header(size_t index) {
    const char *path = header_path(index), *hard = format("inc/hard%zu.h", index);
    put_link(format("inc/symbolic%zu.h", index), format("h%zu.h", index));
    put_link(format("other/h%zu.h", index), format("../%s", path));
    unlink(hard);
    ck_assert_int_eq(link(path, hard), 0);
}

static void choose_fragments(struct episode *episode, size_t index) {
    struct header *header = &episode->headers[index];
    header->fragment_count = 0;
    for (unsigned i = 0; i < episode->parameter_count; i++) {
        if (episode->parameters[i].reading_header != index) continue;
        struct placed_fragment *reader = &header->fragments[header->fragment_count++];
        *reader = pick_fragment(episode, episode->parameters[i].kind->readers, 1);
        reader->parameter = i;
    }
    for (size_t left = 1 + below(episode, FRAGMENTS_PER_HEADER); left; left--)
        header->fragments[header->fragment_count++] = pick_fragment(episode, &fragments, 2);
}

static void make_header(struct episode *episode, size_t index) {
    struct header *header = &episode->headers[index];
    const char *text = "";
    if (index + 1 < HEADER_COUNT && one_in(episode, 3)) text = include_line(episode, index + 1, 16);
    text = format("%s#ifndef DECLARED%zu\n#define DECLARED%zu\n", text, index, index);
    choose_fragments(episode, index);
    for (size_t i = 0; i < header->fragment_count; i++) {
        struct placed_fragment placed = header->fragments[i];
        text = format("%s%s", text, lines_of(placed, placed.fragment->declaration));
    }
    /* One header may define THROUGH as a parameter, for a later one to read. */
    if (strstr(text, "#define THROUGH") && index + 1 < HEADER_COUNT)
        text = format("%s%s", text, include_line(episode, index + 1, 16));
    else if (index > 0 && strstr(episode->headers[index - 1].text, "#define THROUGH"))
        text = format("%s#ifdef THROUGH\n__device__ int through_h%zu = THROUGH;\n#endif\n", text,
                      index);
    text = format("%s#endif\n#undef LAST\n#define LAST %zu\n", text, index);
    text = format(pick(episode, &header_frames), text);
    header->text =
        format("%s%s", text,
               pick(episode, hostile_one_in(episode, 30) ? &pending_pragmas : &header_endings));
    if (!header->is_in_memory) put_file(header_path(index), header->text);
}

void episode_copy_headers(const struct episode *episode) {
    for (size_t i = 0; i < HEADER_COUNT; i++) {
        if (episode->headers[i].is_in_memory) continue;
        put_file("copy", episode->headers[i].text);
        ck_assert_int_eq(rename("copy", header_path(i)), 0);
        link_header(i);
    }
}

static bool has_option(const struct test_job *job, const char *start) {
    for (size_t i = 0; i < COUNT_OF(job->options) && job->options[i]; i++)
        if (strncmp(job->options[i], start, strlen(start)) == 0) return true;
    return false;
}

/* Does nothing if the job has no space left. */
static void add_option(struct test_job *job, const char *option) {
    size_t count = 0;
    while (count < COUNT_OF(job->options) && job->options[count]) count++;
    if (count < COUNT_OF(job->options)) job->options[count] = option;
}

static void choose_options(struct episode *episode) {
    struct test_job *job = &episode->job;
    /* The assembler takes time, and no precompiled header reaches it. */
    bool wants_cubin = one_in(episode, 10);
    job->arch = pick(episode, wants_cubin ? &cubin_archs : &ptx_archs);
    if (one_in(episode, wants_cubin ? 2 : 30))
        episode->changing_option = one_in(episode, 2) ? &register_limits : &assembler_options;
    /* Only headers at absolute paths can be shared by programs in different directories. */
    const char *const dirs[] = {"inc", "./inc", format("%s/inc", getenv("PWD"))};
    add_option(job, format("-I%s", dirs[hostile_one_in(episode, 2) ? below(episode, 2) : 2]));
    if (!one_in(episode, 3)) add_option(job, pick(episode, &extra_options));
    if (hostile_one_in(episode, 12)) add_option(job, pick(episode, &slow_options));
    if (one_in(episode, episode->is_noisy ? 2 : 8)) add_option(job, pick(episode, &log_options));
    episode->is_cpp03 = has_option(job, "--std=c++03");
    episode->has_own_pch = one_in(episode, has_option(job, "-G") ? 2 : 16);
}

struct episode episode_begin(uint64_t seed) {
    static const enum shape rare_shapes[] = {SHAPE_NO_HEADERS, SHAPE_ONLY_INCLUDES,
                                             SHAPE_CHANGING_TAIL, SHAPE_BODY_IN_TAIL};
    /* The multiplier keeps neighbouring seeds from starting alike. */
    struct episode episode = {.seed = seed, .state = seed * UINT64_C(0x9e3779b97f4a7c15)};
    put_file("src/beside.h", "");
    put_file("inc/first.h", "#pragma once\n__device__ int first_of_all;\n");
    put_file("inc/broken.h", "#warning before the error\nint broken = undeclared;\n");
    put_file("inc/entry.h", ENTRY);
    put_link("linked", "inc");
    /* By the seed, so that even a short run has one on each release. */
    episode.is_simple = seed % 8 == 0;
    episode.is_friendly = seed % 5 < 3;
    if (!episode.is_simple && one_in(&episode, 3))
        episode.shape = rare_shapes[below(&episode, COUNT_OF(rare_shapes))];
    episode.is_noisy = one_in(&episode, 5);
    choose_options(&episode);
    /* Such a source may get a process id in its names, which debug information spells in bytes. */
    if (episode.shape == SHAPE_ONLY_INCLUDES && has_option(&episode.job, "-G"))
        episode.shape = SHAPE_PLAIN;
    parameters_choose(&episode);
    /* A job has space for these two and tail.h. */
    for (int i = 0; i < 2; i++)
        if (one_in(&episode, 4)) episode.headers[below(&episode, HEADER_COUNT)].is_in_memory = true;
    for (size_t i = 0; i < HEADER_COUNT; i++) {
        make_header(&episode, i);
        if (!episode.headers[i].is_in_memory) link_header(i);
    }
    prelude_make(&episode);
    episode.job.name = pick(&episode, &program_names);
    return episode;
}

struct body {
    struct test_job *job;
    size_t expression_count;
    const char *text;
    const char *sum; /* of the values that the kernel stores */
};

static void append(struct body *body, const char *text) {
    body->text = format("%s%s", body->text, text);
}

static void add_expression(struct body *body, const char *expression) {
    if (body->expression_count < COUNT_OF(body->job->expressions))
        body->job->expressions[body->expression_count++] = expression;
}

static void use_fragment(struct episode *episode, struct body *body,
                         struct placed_fragment placed) {
    const struct fragment *fragment = placed.fragment;
    if (fragment->later && one_in(episode, 2)) append(body, lines_of(placed, fragment->later));
    if (fragment->misuse && one_in(episode, 40)) append(body, lines_of(placed, fragment->misuse));
    if (fragment->value && !one_in(episode, 8))
        body->sum = format("%s\n    + %s", body->sum, text_of(placed, fragment->value));
    if (fragment->expression && one_in(episode, 2))
        add_expression(body, text_of(placed, fragment->expression));
}

static void add_fragment(struct episode *episode, struct body *body,
                         struct placed_fragment placed) {
    append(body, lines_of(placed, placed.fragment->declaration));
    use_fragment(episode, body, placed);
}

static void add_own_code(struct episode *episode, struct body *body) {
    for (size_t left = below(episode, MAX_BODY_FRAGMENTS + 1); left; left--)
        add_fragment(episode, body, pick_fragment(episode, &fragments, 1));
}

static void use_headers(struct episode *episode, struct body *body) {
    unsigned included = episode->prelude.included;
    if (included && episode->shape != SHAPE_ONLY_INCLUDES && one_in(episode, 4)) {
        size_t index = below(episode, HEADER_COUNT);
        append(body, "#undef LAST\n#define LAST 100\n");
        append(body, include_line(episode, index, 4));
        included |= 1U << index;
    }
    for (size_t index = 0; index < HEADER_COUNT; index++) {
        const struct header *header = &episode->headers[index];
        for (size_t i = 0; (included & 1U << index) && i < header->fragment_count; i++)
            use_fragment(episode, body, header->fragments[i]);
    }
}

static void use_prelude(struct episode *episode, struct body *body) {
    const struct prelude_plan *prelude = &episode->prelude;
    for (size_t i = 0; i < prelude->step_count; i++)
        if (prelude->steps[i].code.fragment) use_fragment(episode, body, prelude->steps[i].code);
    for (unsigned i = 0; i < episode->parameter_count; i++) {
        const struct parameter *parameter = &episode->parameters[i];
        const struct parameter_kind *kind = parameter->kind;
        if (!parameter->is_absent || kind != &type_alias || one_in(episode, 8))
            add_fragment(episode, body, (struct placed_fragment){&kind->use, .parameter = i});
        if (one_in(episode, 40))
            append(body, format("%s\n", numbered(pick(episode, kind->misuses), '$', i)));
        if (!parameter->is_absent && one_in(episode, 5))
            add_expression(body, format("entry<%s>", numbered(kind->constant, '$', i)));
    }
}

/* Also gives the job its name expressions. */
static const char *make_body(struct episode *episode, struct test_job *job) {
    struct body body = {job, .text = pick(episode, &gaps), .sum = "LAST"};
    append(&body, episode->prelude.closing);
    /* Code must end the prelude, since a fragment may start with a directive. */
    append(&body, pick(episode, hostile_one_in(episode, 15) ? &unfit_body_starts : &body_starts));
    if (episode->shape == SHAPE_ONLY_INCLUDES)
        add_expression(&body, format("entry<%u>", below(episode, 1000)));
    else
        add_own_code(episode, &body);
    if (one_in(episode, 60)) append(&body, pick(episode, &body_errors));
    use_headers(episode, &body);
    use_prelude(episode, &body);
    if (episode->shape == SHAPE_ONLY_INCLUDES) return "";
    return format("%s" ENTRY "__global__ void k%u(int *p, int x) {\n  *p = %s;\n}\n", body.text,
                  below(episode, 3), body.sum);
}

static void write_source(struct episode *episode, struct test_job *job) {
    size_t count = 0;
    for (size_t i = 0; i < HEADER_COUNT; i++)
        if (episode->headers[i].is_in_memory)
            job->headers[count++] = (kiln_header){format("h%zu.h", i), episode->headers[i].text};
    const char *prelude = prelude_text(episode), *body = make_body(episode, job);
    const char *tail = numbered("__device__ int tail = @;\n", '@', below(episode, 1000));
    bool reads_tail = episode->shape == SHAPE_CHANGING_TAIL || episode->shape == SHAPE_BODY_IN_TAIL;
    if (episode->shape == SHAPE_BODY_IN_TAIL) {
        tail = body;
        body = "";
    }
    if (reads_tail || hostile_one_in(episode, 10))
        job->headers[count] = (kiln_header){"tail.h", tail};
    job->text = format("%s%s%s", prelude, reads_tail ? "#include \"tail.h\"\n" : "", body);
    if (one_in(episode, 20)) job->text = format("%.*s", (int)strlen(job->text) - 1, job->text);
    if (one_in(episode, 400)) job->text = format("\xef\xbb\xbf%s", job->text);
    if (one_in(episode, 200)) job->text = "";
}

struct program episode_next_program(struct episode *episode) {
    if (one_in(episode, 60)) make_header(episode, below(episode, HEADER_COUNT));
    if (one_in(episode, 60)) prelude_make(episode);
    /* Some options put the name into the code, and then only programs of one name can share. */
    bool names_count = has_option(&episode->job, "-lineinfo") || has_option(&episode->job, "-dlto");
    if (one_in(episode, names_count || episode->is_friendly ? 12 : 3))
        episode->job.name = pick(episode, &program_names);

    struct program program = {episode->job, .has_new_value = parameters_change(episode)};
    if (episode->changing_option) add_option(&program.job, pick(episode, episode->changing_option));
    size_t count = episode->parameter_count, first = one_in(episode, 6) ? 1 : 0;
    for (size_t i = 0; i < count; i++)
        add_option(&program.job, parameter_option(episode, (first + i) % count));
    write_source(episode, &program.job);
    program.reference = program.job;
    if (episode->has_own_pch) add_option(&program.job, "--pch");
    return program;
}

const char *episode_describe(const struct episode *episode, const struct test_job *job) {
    const char *text =
        format("name %s, arch %s, options and name expressions:", job->name, job->arch);
    for (size_t i = 0; i < COUNT_OF(job->options) && job->options[i]; i++)
        text = format("%s %s", text, job->options[i]);
    for (size_t i = 0; i < COUNT_OF(job->expressions) && job->expressions[i]; i++)
        text = format("%s %s", text, job->expressions[i]);
    for (size_t i = 0; i < HEADER_COUNT; i++)
        if (!episode->headers[i].is_in_memory)
            text = format("%s\n--- %s\n%s", text, header_path(i), episode->headers[i].text);
    if (strstr(job->text, "\"open.h\""))
        text = format("%s\n--- inc/open.h\n%s", text, get_file("inc/open.h"));
    for (size_t i = 0; i < COUNT_OF(job->headers) && job->headers[i].name; i++)
        text =
            format("%s\n--- %s, in memory\n%s", text, job->headers[i].name, job->headers[i].text);
    return format("%s\n--- source\n%s", text, job->text);
}
