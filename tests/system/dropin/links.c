/* nvJitLink under `kiln run`, against the same program without Kiln. */
#include <unistd.h>

#include "base/fs.h"
#include "tests/support/host_programs.h"
#include "tests/support/link_files.h"

/* The names under which a program that includes each release's header calls it. */
static const char *const suffixes[NVRTC_VERSIONS] = {[NVRTC_12_0] = "-DSUFFIX=_12_0",
                                                     [NVRTC_12_9] = "-DSUFFIX=_12_9",
                                                     [NVRTC_13_5] = "-DSUFFIX=_13_5"};
static const char *library;

static void prepare(int version, const char *program, const char *flags) {
    use_nvrtc(version);
    library = nvjitlink_library();
    put_link_files(1);
    const char *linked =
        format("'%s' '-Wl,-rpath,%.*s'", library, (int)path_dir_length(library), library);
    build_host("user", program, format("%s %s", flags, strstr(flags, "LINKED") ? linked : ""));
}

#define LINK(...) ARGV("./user", library, "-arch=sm_80", __VA_ARGS__)

static const struct {
    int version;
    const char *flags;
} ways[] = {
    {NVRTC_13_5, "-DLINKED"},
    {NVRTC_12_0, "-DLINKED -DSUFFIX=_12_0 -fno-plt"},
    {NVRTC_12_9, ""},
    {NVRTC_13_5, "-DSUFFIX=_13_0"},
    {NVRTC_12_9, "-DLINKED -DSUFFIX=_12_4"},
    {NVRTC_13_5, "-DLINKED -DSUFFIX=_13_5"},
    {NVRTC_12_0, "-DSUFFIX=_12_0"},
};

TEST_SPLIT(a_link_is_cached_under_any_of_the_functions_names, 4, COUNT_OF(ways)) {
    prepare(ways[_i].version, "link_caller", ways[_i].flags);
    const char *const *link = LINK("-lto", "3:k.ltoir", "3:op.ltoir");
    assert_contains(run_program(link).out, "complete: 0\nerrors: 0, 0 bytes, 0\ncubin: 0, ");
    expect_outcomes(run_with_and_without_kiln(link), "miss");
    expect_outcomes(run_with_and_without_kiln(link), "hit");
    put_link_files(2);
    expect_outcomes(run_with_and_without_kiln(link), "miss");
}
END_TEST

static long compile_count(void) {
    return daemon_count("compiles");
}

TEST(ptx_is_compiled_by_the_daemon_alone) {
    prepare(NVRTC_DEFAULT, "link_caller", "");
    const char *const *link = LINK("2:k.ptx", "6:op.a");
    long before = compile_count();
    expect_outcomes(run_with_and_without_kiln(link), "miss");
    ck_assert_int_eq(compile_count(), before + 3); /* two inputs, and the whole */
    restart_daemon();
    before = compile_count();
    expect_outcomes(run_with_and_without_kiln(link), "hit");
    ck_assert_int_eq(compile_count(), before);

    /* A link that starts with the same input shares the answer about it. */
    expect_outcomes(run_with_and_without_kiln(LINK("2:k.ptx", "2:op.ptx")), "miss");
    ck_assert_int_eq(compile_count(), before + 2);
}
END_TEST

/* With -v, ptxas logs how long it took, to the microsecond. So equal logs come from one run. */
TEST(a_worker_continues_the_link_that_it_has_begun) {
    prepare(NVRTC_13_5, "link_caller", "");
    run_under_kiln(LINK("-Xptxas=-v", "1:op.cubin", "2:k.ptx"));
    const char *begun = RUN(KILN, "show", "link-inputs", "--emit", "log").out;
    assert_contains(begun, "Compile time = ");
    ck_assert_str_eq(RUN(KILN, "show", "link", "--emit", "log").out, begun);
}
END_TEST

/* Without the entry about its PTX, a link has to compile that again. */
TEST(a_link_is_no_hit_unless_all_its_requests_are) {
    prepare(NVRTC_DEFAULT, "link_caller", "");
    const char *const *link = LINK("1:op.cubin", "2:k.ptx");
    expect_outcomes(run_with_and_without_kiln(link), "miss");
    const cJSON *begun = parse_json(RUN(KILN, "show", "link-inputs.k", "--json").out);
    const cJSON *whole = parse_json(RUN(KILN, "show", "link.k", "--json").out);
    ck_assert(cJSON_IsFalse(cJSON_GetObjectItem(begun, "has_source")));
    ck_assert_int_ge(json_number(whole, "compile_ms"), json_number(begun, "compile_ms"));
    ck_assert_int_eq(RUN(KILN, "verify", "--recompile").status, 0);
    ck_assert_int_eq(RUN(KILN, "rm", "link-inputs").status, 0);
    assert_contains(expect_outcomes(run_with_and_without_kiln(link), "miss"), "link.k: miss");
    expect_outcomes(run_with_and_without_kiln(link), "hit");
}
END_TEST

TEST_SPLIT(a_link_depends_on_the_files_that_line_information_names, 1, NVRTC_VERSIONS) {
    prepare(_i, "link_caller", suffixes[_i] ? suffixes[_i] : "");
    const char *const *plain = LINK("-lto", "3:k.ltoir", "3:op.ltoir");
    const char *const *with_lines = LINK("2:lines.ptx", "1:op.cubin");
    put_file("k.cu", LINK_KERNEL);
    ck_assert_int_eq(RUN(KILN, "compile", "k.cu", "--arch", "80", "-o", "lines.ptx", "--",
                         "-rdc=true", "-lineinfo")
                         .status,
                     0);
    expect_outcomes(run_with_and_without_kiln(plain), "miss");
    expect_outcomes(run_with_and_without_kiln(with_lines), "miss");
    expect_outcomes(run_with_and_without_kiln(with_lines), "hit");
    put_file("k.cu", LINK_KERNEL "\n\n");
    run_with_and_without_kiln(with_lines);
    expect_outcomes(run_with_and_without_kiln(plain), "hit");
}
END_TEST

TEST(an_error_comes_from_the_call_that_nvjitlink_gives_it_at) {
    prepare(NVRTC_13_5, "link_caller", "");
    put_file("bad.ptx", format("%s bogus;", get_file("op.ptx")));
    for (int round = 0; round < 2; round++) {
        const char *const *refused = LINK("2:k.ptx", "2:bad.ptx", "1:op.cubin");
        assert_contains(run_program(refused).out, "add 2:k.ptx: 0\nadd 2:bad.ptx: 4\n");
        assert_contains(expect_outcomes(run_with_and_without_kiln(refused), "direct"),
                        "failed: nvJitLink reports an error");
        const char *const *undefined = LINK("2:k.ptx");
        assert_contains(run_program(undefined).out, "add 2:k.ptx: 0\ncomplete: 6\n");
        expect_outcomes(run_with_and_without_kiln(undefined), "direct");
    }
}
END_TEST

TEST(a_link_that_kiln_cannot_serve_is_direct) {
    prepare(NVRTC_DEFAULT, "link_caller", "");
    const char *log = run_with_and_without_kiln(LINK("-time", "2:k.ptx", "1:op.cubin"));
    assert_contains(expect_outcomes(log, "direct"), "-time");
    setenv("KILN_DISABLE", "1", 1);
    log = run_with_and_without_kiln(LINK("2:k.ptx", "1:op.cubin"));
    assert_contains(expect_outcomes(log, "direct"), "KILN_DISABLE");
    unsetenv("KILN_DISABLE");
    restart_daemon();
    setenv("KILN_MAX_SIZE", "plenty", 1); /* no daemon */
    expect_outcomes(run_with_and_without_kiln(LINK("1:op.cubin", "2:k.ptx")), "direct");
}
END_TEST

TEST(the_members_of_a_thin_archive_are_checked) {
    prepare(NVRTC_13_5, "link_caller", "");
    ck_assert_int_eq(RUN("ar", "rcT", "thin.a", "op.o").status, 0);
    const char *const *link = LINK("1:k.cubin", "6:thin.a");
    const char *first = run_program(link).out;
    expect_outcomes(run_with_and_without_kiln(link), "miss");
    expect_outcomes(run_with_and_without_kiln(link), "hit");
    put_link_files(2);
    ck_assert_str_ne(run_program(link).out, first);
    expect_outcomes(run_with_and_without_kiln(link), "miss");
}
END_TEST

TEST(equal_links_of_several_processes_run_once) {
    prepare(NVRTC_DEFAULT, "link_caller", "");
    long before = compile_count();
    pid_t users[4];
    for (size_t i = 0; i < COUNT_OF(users); i++)
        users[i] = start_program(ARGV(KILN, "run", "--", "./user", library, "-arch=sm_80", "-lto",
                                      "3:k.ltoir", "3:op.ltoir"),
                                 format("out%zu", i));
    for (size_t i = 0; i < COUNT_OF(users); i++) ck_assert_int_eq(finish_program(users[i]), 0);
    const char *expected = run_program(LINK("-lto", "3:k.ltoir", "3:op.ltoir")).out;
    for (size_t i = 0; i < COUNT_OF(users); i++)
        ck_assert_str_eq(get_file(format("out%zu", i)), expected);
    ck_assert_int_eq(compile_count(), before + 1);
}
END_TEST

/* Removes what nvJitLink prints by accident: a mark before its errors, once the process has
 * compiled PTX, and the name of an earlier input, which it may have freed. */
static const char *without_accidents(const char *text) {
    char *copy = (char *)format("%s", text);
    for (char *at; (at = strstr(copy, "@E@"));) memmove(at, at + 3, strlen(at + 3) + 1);
    for (char *at; (at = strstr(copy, ", first defined in "));) {
        const char *end = strstr(at, "'\n");
        memmove(at, end ? end : "", end ? strlen(end) + 1 : 1);
    }
    return copy;
}

/* Where nvJitLink crashes, only the calls before that one count: under Kiln it may get further. */
static const char *end_of_comparison(const char *episode, const char *last_line) {
    if (text_after(strchr(last_line, ':'), ": 0\n")) return strchr(last_line + 1, '\n');
    const char *last_call = last_line;
    while (last_call > episode && !text_after(last_call, "\n[")) last_call--;
    return last_call;
}

static void assert_same_episodes(const char *plain, const char *with_kiln) {
    static const char end[] = "\nepisode ";
    plain = without_accidents(plain);
    with_kiln = without_accidents(with_kiln);
    for (const char *last_line; (last_line = strstr(plain, end));) {
        size_t length = (size_t)(end_of_comparison(plain, last_line) - plain), same = 0;
        while (same < length && plain[same] == with_kiln[same]) same++;
        size_t from = same - min_u64(same, 500);
        ck_assert_msg(same == length, "without Kiln:\n%.700s\nwith Kiln:\n%.700s", plain + from,
                      with_kiln + from);
        plain = strchr(last_line + 1, '\n');
        with_kiln = strchr(strstr(with_kiln, end) + 1, '\n');
    }
}

/* KILN_TEST_EPISODES and KILN_TEST_SEED make a longer or another run. */
TEST_SPLIT(random_calls_cannot_tell_the_dropin_from_nvjitlink, 1, NVRTC_VERSIONS) {
    prepare(_i, "random_links", suffixes[_i] ? suffixes[_i] : "");
    put_file("bad.ptx", format("%s bogus;", get_file("op.ptx")));
    allow_crashes(); /* as nvJitLink does on some mistakes, in any process */
    unsigned long seed = number_from_environment("KILN_TEST_SEED", (unsigned long)_i + 1);
    unsigned long episodes = number_from_environment("KILN_TEST_EPISODES", is_long_run() ? 25 : 10);
    const char *const *calls =
        ARGV("./user", library, format("%lu", seed), format("%lu", episodes));
    const char *plain = run_program(calls).out;
    ck_assert_uint_eq(count_of_text(plain, "\nepisode "), episodes);
    struct run cold = run_under_kiln(calls), warm = run_under_kiln(calls);
    assert_same_episodes(plain, cold.out);
    assert_same_episodes(plain, warm.out);
    ck_assert_uint_gt(count_of_text(cold.err, ": miss in "), 5);
    ck_assert_uint_gt(count_of_text(cold.err, ": direct in "), 0);
    ck_assert_uint_gt(count_of_text(warm.err, ": hit in "), 5);
    ck_assert_uint_eq(count_of_text(warm.err, ": miss in "), 0);
}
END_TEST
