/* Header N is inc/hN.h, or hN.h in memory, and may include header N + 1. Its declarations are seen
 * once however often it is read, but each reading sets the macro LAST, which every kernel stores.
 */
#include "tests/system/compile/generator.h"

#include <sys/stat.h>
#include <unistd.h>

#define MAX_OPTIONS 2
#define MAX_BODY_FRAGMENTS 3

static uint32_t below(struct episode *episode, size_t bound) {
    return random_below(&episode->state, (uint32_t)bound);
}

static bool one_in(struct episode *episode, size_t count) {
    return below(episode, count) == 0;
}

static const char *numbered(const char *text, unsigned number) {
    for (const char *mark; (mark = strchr(text, '@'));)
        text = format("%.*s%u%s", (int)(mark - text), text, number, mark + 1);
    return text;
}

static const char *pick(struct episode *episode, const struct text_table *table) {
    return numbered(table->rows[below(episode, table->count)], ++episode->numbers_used);
}

/* `caution` makes the rare ones that many times rarer. */
static struct placed_fragment pick_fragment(struct episode *episode, size_t caution) {
    for (;;) {
        const struct fragment *fragment = &fragments[below(episode, fragment_count)];
        if (!fragment->rarity || one_in(episode, caution * fragment->rarity))
            return (struct placed_fragment){fragment, ++episode->numbers_used};
    }
}

static const char *declaration_of(struct placed_fragment placed) {
    return format("%s\n", numbered(placed.fragment->declaration, placed.number));
}

static const char *header_path(size_t index) {
    return format("inc/h%zu.h", index);
}

static void link_header(size_t index) {
    const char *path = header_path(index);
    put_link(format("inc/symbolic%zu.h", index), format("h%zu.h", index));
    put_link(format("other/h%zu.h", index), format("../%s", path));
    ck_assert_int_eq(link(path, format("inc/hard%zu.h", index)), 0);
}

/* An #include of the header, now and then by another of its names. */
static const char *include_line(struct episode *episode, size_t index, size_t alias_rarity) {
    static const char *const aliases[] = {"\"symbolic@.h\"", "<hard@.h>",     "<../other/h@.h>",
                                          "\"./h@.h\"",      "<../inc/h@.h>", "<../linked/h@.h>"};
    const char *name = one_in(episode, 2) ? "\"h@.h\"" : "<h@.h>";
    if (!episode->headers[index].is_in_memory && one_in(episode, alias_rarity))
        name = aliases[below(episode, COUNT_OF(aliases))];
    return format("#include %s\n", numbered(name, (unsigned)index));
}

static void make_header(struct episode *episode, size_t index) {
    struct header *header = &episode->headers[index];
    const char *text = "";
    if (index + 1 < HEADER_COUNT && one_in(episode, 3)) text = include_line(episode, index + 1, 16);
    text = format("%s#ifndef DECLARED%zu\n#define DECLARED%zu\n", text, index, index);
    header->fragment_count = 1 + below(episode, FRAGMENTS_PER_HEADER);
    for (size_t i = 0; i < header->fragment_count; i++) {
        header->fragments[i] = pick_fragment(episode, 2);
        text = format("%s%s", text, declaration_of(header->fragments[i]));
    }
    text = format("%s#endif\n#undef LAST\n#define LAST %zu\n", text, index);
    text = format(pick(episode, &header_frames), text);
    header->text = format("%s%s", text,
                          pick(episode, one_in(episode, 30) ? &pending_pragmas : &header_endings));
    if (!header->is_in_memory) put_file(header_path(index), header->text);
}

static void make_leading(struct episode *episode) {
    /* The seed keeps episodes from sharing what a worker has learnt about these lines. */
    const char *text = format("// episode %lu\n#define EMPTY\n", episode->seed);
    episode->included = 0;
    for (size_t left = 1 + below(episode, 3); left; left--) {
        size_t index = below(episode, HEADER_COUNT);
        if (one_in(episode, 2)) text = format("%s%s\n", text, pick(episode, &leading_lines));
        text = format("%s%s", text, include_line(episode, index, 16));
        episode->included |= 1U << index;
    }
    if (one_in(episode, 4)) text = format("%s%s\n", text, pick(episode, &leading_lines));
    if (one_in(episode, 40)) text = format("%s%s", text, pick(episode, &pending_pragmas));
    episode->leading = text;
}

static bool is_chosen(const struct test_job *job, const char *option) {
    for (size_t i = 0; job->options[i]; i++)
        if (strncmp(job->options[i], option, strcspn(option, "=")) == 0) return true;
    return false;
}

static void choose_options(struct episode *episode) {
    struct test_job *job = &episode->job;
    size_t count = 0;
    job->arch = pick(episode, &archs);
    /* Only headers at absolute paths can be shared by programs in different directories. */
    const char *const dirs[] = {"inc", "./inc", format("%s/inc", getenv("PWD"))};
    job->options[count++] = format("-I%s", dirs[min_u64(below(episode, 6), 2)]);
    for (size_t left = below(episode, MAX_OPTIONS + 1); left; left--) {
        const char *option = pick(episode, &extra_options);
        if (!is_chosen(job, option)) job->options[count++] = option;
    }
}

struct episode episode_begin(uint64_t seed) {
    /* The multiplier keeps neighbouring seeds from starting alike. */
    struct episode episode = {.seed = seed, .state = seed * UINT64_C(0x9e3779b97f4a7c15)};
    put_file("src/beside.h", "");
    put_file("inc/first.h", "#pragma once\n__device__ int first_of_all;\n");
    put_link("linked", "inc");
    episode.headers[below(&episode, HEADER_COUNT)].is_in_memory = one_in(&episode, 3);
    for (size_t i = 0; i < HEADER_COUNT; i++) {
        make_header(&episode, i);
        if (!episode.headers[i].is_in_memory) link_header(i);
    }
    make_leading(&episode);
    choose_options(&episode);
    episode.job.name = pick(&episode, &program_names);
    return episode;
}

struct body {
    struct test_job job;
    size_t expression_count;
    const char *sum; /* of the values that the kernel stores */
};

static void append(struct body *body, const char *text) {
    body->job.text = format("%s%s", body->job.text, text);
}

static void use_fragment(struct episode *episode, struct body *body,
                         struct placed_fragment placed) {
    const struct fragment *fragment = placed.fragment;
    if (fragment->later && one_in(episode, 2))
        append(body, format("%s\n", numbered(fragment->later, placed.number)));
    if (fragment->value && !one_in(episode, 8))
        body->sum = format("%s\n    + %s", body->sum, numbered(fragment->value, placed.number));
    bool has_space = body->expression_count < COUNT_OF(body->job.expressions);
    if (fragment->expression && has_space && one_in(episode, 2))
        body->job.expressions[body->expression_count++] =
            numbered(fragment->expression, placed.number);
}

static void add_own_code(struct episode *episode, struct body *body) {
    for (size_t left = below(episode, MAX_BODY_FRAGMENTS + 1); left; left--) {
        struct placed_fragment placed = pick_fragment(episode, 1);
        append(body, declaration_of(placed));
        use_fragment(episode, body, placed);
    }
}

static void use_headers(struct episode *episode, struct body *body) {
    unsigned included = episode->included;
    if (one_in(episode, 3)) {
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

struct test_job episode_next_program(struct episode *episode) {
    if (one_in(episode, 60)) make_header(episode, below(episode, HEADER_COUNT));
    if (one_in(episode, 60)) make_leading(episode);
    /* Some options put the name into the code, and then only programs of one name can share. */
    bool names_count = is_chosen(&episode->job, "-lineinfo") || is_chosen(&episode->job, "-dlto");
    if (one_in(episode, names_count ? 12 : 3)) episode->job.name = pick(episode, &program_names);

    struct body body = {episode->job, .sum = "LAST"};
    for (size_t i = 0; i < HEADER_COUNT; i++)
        if (episode->headers[i].is_in_memory)
            body.job.headers[0] = (kiln_header){format("h%zu.h", i), episode->headers[i].text};
    body.job.text = format("%s%s", episode->leading, pick(episode, &gaps));
    /* Code must end the leading directives, since a fragment may start with one of its own. */
    append(&body, pick(episode, one_in(episode, 30) ? &unfit_body_starts : &body_starts));
    add_own_code(episode, &body);
    use_headers(episode, &body);
    append(&body, format("__global__ void k%u(int *p, int x) {\n  *p = %s;\n}\n", below(episode, 3),
                         body.sum));
    return body.job;
}

const char *episode_describe(const struct episode *episode, const struct test_job *job) {
    const char *text =
        format("name %s, arch %s, options and name expressions:", job->name, job->arch);
    for (size_t i = 0; i < COUNT_OF(job->options) && job->options[i]; i++)
        text = format("%s %s", text, job->options[i]);
    for (size_t i = 0; i < COUNT_OF(job->expressions) && job->expressions[i]; i++)
        text = format("%s %s", text, job->expressions[i]);
    for (size_t i = 0; i < HEADER_COUNT; i++)
        text =
            format("%s\n--- h%zu.h%s\n%s", text, i,
                   episode->headers[i].is_in_memory ? ", in memory" : "", episode->headers[i].text);
    return format("%s\n--- source\n%s", text, job->text);
}
