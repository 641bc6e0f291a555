/* Kiln knows every option of every tested release. NVRTC and nvJitLink print no list, so the tests
 * offer them each of their own strings that looks like an option. ptxas has --help. */
#include <ctype.h>
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/log.h"
#include "proto/tools/tool.h"
#include "tests/support/direct_nvrtc.h"
#include "tests/support/harness.h"

#define MAX_OPTION 64

/* It follows each offer, so that the tool stops after reading its options. */
#define NO_OPTION "-zzz"

static bool is_known(const struct option_table *table, const char *text) {
    struct list_builder one = LIST_BUILDER_UP_TO(KIB);
    list_add(&one, text);
    struct text_list options = list_built(&one);
    struct tool_option option;
    ck_assert(option_table_next(table, &options, &option));
    list_builder_free(&one);
    return *option.name != '\0';
}

struct survey {
    const struct option_table *table;
    size_t known;
    struct buffer unknown;
};

static void note_option(struct survey *survey, const char *option) {
    if (is_known(survey->table, option))
        survey->known++;
    else
        text_append(&survey->unknown, " %s", option);
}

/* The lower limit shows that the test still finds the options. */
static void assert_all_known(struct survey *survey, size_t at_least) {
    ck_assert_msg(!survey->unknown.size, "Kiln does not know%.1500s",
                  buffer_string(&survey->unknown));
    ck_assert_uint_ge(survey->known, at_least);
    buffer_free(&survey->unknown);
}

/* The linker keeps a string that ends another only as part of it, so every dash may start one. */
static void offer_strings(const char *path, bool (*is_option)(const char *word),
                          struct survey *survey) {
    struct buffer file = BUFFER_UP_TO(GIB);
    struct error err;
    ck_assert_msg(file_read(path, &file, &err), "%s", err.text);
    const char *at = buffer_string(&file), *end = at + file.size;
    for (; (at = memchr(at, '-', (size_t)(end - at))); at++) {
        if (!isalpha((uint8_t)at[at[1] == '-' ? 2 : 1])) continue;
        int length = 1;
        while (isalnum((uint8_t)at[length]) || at[length] == '-' || at[length] == '_') length++;
        char word[MAX_OPTION];
        bool ends_string = !at[at[length] == '=' ? length + 1 : length];
        if (ends_string && text_format(word, sizeof word, "%.*s", length, at) && is_option(word))
            note_option(survey, word);
    }
    buffer_free(&file);
}

static bool accepts_with_value(bool (*accepts)(const char *option), const char *word) {
    char option[MAX_OPTION + 2];
    text_format(option, sizeof option, "%s=1", word);
    return accepts(option);
}

static bool is_named_after(const char *log, const char *complaint, const char *option) {
    const char *at = strstr(log, complaint);
    return at && text_after(at + strlen(complaint), option);
}

static bool nvrtc_accepts(const char *option) {
    /* The second is for an option that takes the first as its value. */
    kiln_source source = {.name = "k.cu",
                          .text = "",
                          .options = ARGV(option, NO_OPTION, NO_OPTION),
                          .option_count = 3};
    struct direct_result result = direct_compile(getenv("KILN_NVRTC"), &source, NULL, 0);
    bool accepts = !is_named_after(result.log, "unrecognized option ", option);
    direct_free(&result);
    return accepts;
}

static bool is_nvrtc_option(const char *word) {
    return nvrtc_accepts(word) || accepts_with_value(nvrtc_accepts, word);
}

TEST_EACH(every_option_of_nvrtc_is_known, NVRTC_VERSIONS) {
    use_nvrtc(_i);
    struct survey survey = {&nvrtc_options, .unknown = BUFFER_UP_TO(MIB)};
    offer_strings(nvrtc_library(_i), is_nvrtc_option, &survey);
    assert_all_known(&survey, 80);
}

static struct {
    int (*create)(void **ret_link, uint32_t option_count, const char *const *options);
    int (*destroy)(void **link);
    int (*error_log)(void *link, char *out);
    bool may_destroy; /* 12.0 crashes on a link whose options it has refused */
} nvjitlink;

/* 12.0 has only the names with a version. */
static void *nvjitlink_function(void *library, const char *name) {
    void *found = dlsym(library, format("nvJitLink%s", name));
    return must(found ? found : dlsym(library, format("__nvJitLink%s_12_0", name)));
}

static bool nvjitlink_accepts(const char *option) {
    void *link = NULL;
    char log[4096] = "";
    nvjitlink.create(&link, 3, ARGV("-arch=sm_80", option, NO_OPTION));
    nvjitlink.error_log(must(link), log);
    if (nvjitlink.may_destroy) nvjitlink.destroy(&link);
    return !is_named_after(log, "unrecognized option: ", option);
}

static bool is_nvjitlink_option(const char *word) {
    /* 12.0 ends the process when an architecture is wrong. */
    if (text_equals(word, "-arch")) return true;
    if (!nvjitlink_accepts(word)) return accepts_with_value(nvjitlink_accepts, word);
    /* nvJitLink takes every word that starts with one of its options, such as -lto-unit. */
    char shorter[MAX_OPTION];
    text_format(shorter, sizeof shorter, "%.*s", (int)strlen(word) - 1, word);
    return !nvjitlink_accepts(shorter);
}

TEST_EACH(every_option_of_nvjitlink_is_known, NVRTC_VERSIONS) {
    use_nvrtc(_i);
    const char *line = strstr(RUN(KILN, "--version").out, "nvJitLink: ") + strlen("nvJitLink: ");
    const char *path = format("%.*s", (int)strcspn(line, "\n"), line);
    void *library = must(dlopen(path, RTLD_NOW));
    nvjitlink.create = nvjitlink_function(library, "Create");
    nvjitlink.destroy = nvjitlink_function(library, "Destroy");
    nvjitlink.error_log = nvjitlink_function(library, "GetErrorLog");
    nvjitlink.may_destroy = _i != NVRTC_12_0;
    struct survey survey = {nvjitlink_tool.options, .unknown = BUFFER_UP_TO(MIB)};
    offer_strings(path, is_nvjitlink_option, &survey);
    assert_all_known(&survey, 15);
}

static const char *help_of_ptxas(int version) {
    pid_t child = check_fork();
    if (child == 0) {
        struct test_job job = {.text = "", .options = {"-Xptxas=--help"}};
        kiln_source source = source_of(&job);
        must(freopen("help", "w", stdout));
        direct_compile(nvrtc_library(version), &source, NULL, 0);
        fflush(stdout);
        _exit(EXIT_SUCCESS);
    }
    ck_assert_int_eq(finish_program(child), 0);
    return get_file("help");
}

/* Each option has a line such as "--opt-level <N>  (-O)". */
TEST_EACH(every_option_of_ptxas_is_known, NVRTC_VERSIONS) {
    struct survey survey = {&ptxas_options, .unknown = BUFFER_UP_TO(MIB)};
    for (const char *at = help_of_ptxas(_i); (at = strstr(at, "\n--"));) {
        at++;
        note_option(&survey, format("%.*s", (int)strcspn(at, " "), at));
        at = strstr(at, "(-") + 1;
        note_option(&survey, format("%.*s", (int)strcspn(at, ")"), at));
    }
    assert_all_known(&survey, 70);
}

static const char *const cached[][3] = {
    {"-G", "--numba-debug"},
    {"-lineinfo", "--no-lineinfo-inlined-at", "--fassociative-math"},
    {"-Xptxas=-maxntid=64,2,1", "-Xptxas", "--dont-merge-basicblocks"},
    {"-Xcudafe", "--diag_suppress=177,550"},
    {"-dlto", "--discard-value-names=true", "--uumn"},
    {"--cuda-api-version=13.0", "-Xptxas=-o=never.o"},
    {"-rdc=true", "-Xptxas=-func-maxrregcount=40", "-Xptxas=-Ofc=max"},
    {"-Xptxas=-sanitize=memcheck", "-Xptxas=-annotate", "-Xptxas=--split-compile=2"},
};

TEST_SPLIT(rare_options_are_cached, 4, COUNT_OF(cached)) {
    use_nvrtc(NVRTC_13_5);
    const char *const *options = cached[_i];
    struct test_job job = {.text = kernel_storing("__global__ void warns() { int idle; }", "1"),
                           .options = {options[0], options[1], options[2]}};
    const kiln_result *result = expect(&job, KILN_MISS);
    ck_assert_msg(kiln_result_nvrtc_status(result) == 0, "%s", kiln_result_log(result));
    assert_equals_nvrtc(&job, result);
    assert_same_results(result, expect(&job, KILN_HIT));
}

TEST(rare_link_options_are_cached) {
    use_nvrtc(NVRTC_13_5);
    struct test_job job = {.text = kernel_storing("", "1"), .options = {"-dlto"}};
    kiln_input input = {.name = "k"};
    input.code = kiln_result_code(compile(&job), KILN_LTOIR, &input.size);
    kiln_linkage linkage = KILN_LINKAGE_INIT;
    linkage.inputs = &input;
    linkage.input_count = 1;
    linkage.arch = "sm_80";
    linkage.options = ARGV("-verbose", "-r", "--Ofast-compile=max", "-nvvm-latest");
    linkage.option_count = 4;
    for (int round = 0; round < 2; round++) {
        kiln_result *result;
        kiln_error err;
        ck_assert_msg(kiln_link(&linkage, &result, &err) == KILN_OK, "%s", err.text);
        ck_assert_int_eq(kiln_result_outcome(result), round ? KILN_HIT : KILN_MISS);
        assert_contains(kiln_result_log(result), " registers");
        kiln_result_free(result);
    }
}
