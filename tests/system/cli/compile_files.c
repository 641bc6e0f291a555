/* `kiln compile` with many files, and with files as people save them. */
#include <iconv.h>
#include <signal.h>
#include <unistd.h>

#include "tests/system/cache_helpers.h"

#define TEMPLATE "template <int N> __global__ void k(int *p) { *p = N; }\n"

static const cJSON *compile_json(const char *const argv[]) {
    struct run run = run_program(argv);
    ck_assert_msg(run.status == 0, "%.1000s", run.err);
    return parse_json(run.out);
}

static const struct {
    const char *encoding, *mark, *line_end;
} ways[] = {
    {"UTF-8", "\xef\xbb\xbf", "\n"},
    {"UTF-8", "", "\r\n"},
    {"UTF-8", "", "\r"},
    {"UTF-16LE", "\xef\xbb\xbf", "\r\n"},
    {"UTF-16BE", "\xef\xbb\xbf", "\n"},
    {"UTF-16LE", "", "\r\n"},
    {"UTF-16BE", "", "\n"},
    {"UTF-32LE", "\xef\xbb\xbf", "\n"},
};

static void save(const char *path, const char *clean, int way) {
    const char *text = ways[way].mark;
    for (size_t length; *clean; clean += length + 1) {
        length = strcspn(clean, "\n");
        text = format("%s%.*s%s", text, (int)length, clean, ways[way].line_end);
    }
    char bytes[4096], *in = (char *)text, *out = bytes;
    size_t in_left = strlen(text), out_left = sizeof bytes;
    iconv_t converter = iconv_open(ways[way].encoding, "UTF-8");
    ck_assert_uint_eq(iconv(converter, &in, &in_left, &out, &out_left), 0);
    iconv_close(converter);
    put_bytes(path, (struct slice){(uint8_t *)bytes, (size_t)(out - bytes)});
}

TEST_EACH(a_source_and_its_header_give_the_clean_files_result, COUNT_OF(ways)) {
    const char *header =
        "__device__ const char text[] = R\"(é\n😀)\";\ninline __device__ void f() { int unused; }\n";
    const char *source =
        "#include \"h.h\"\nextern \"C\" __global__ void k(char *p) { int idle; *p = text[*p]; }\n";
    const char *const *command =
        ARGV(KILN, "compile", "k.cu", "--arch", "80", "--json", "-o", "k.ptx");
    put_file("h.h", header);
    put_file("k.cu", source);
    const cJSON *clean = compile_json(command);
    const char *ptx = get_file("k.ptx");
    save("k.cu", source, _i);
    ck_assert_str_eq(json_text(compile_json(command), "id"), json_text(clean, "id"));
    save("h.h", header, _i);
    ck_assert_str_eq(json_text(compile_json(command), "log"), json_text(clean, "log"));
    ck_assert_str_eq(get_file("k.ptx"), ptx);
    ck_assert_str_eq(json_text(compile_json(command), "cache"), "hit");
}
END_TEST

TEST(the_library_still_sees_a_header_as_it_is) {
    struct test_job job = {.text = kernel_storing("#include \"h.h\"", "VALUE"),
                           .toolkit_headers = true};
    save("h.h", "// A comment\n#define VALUE 1\n", 5);
    put_file("k.cu", job.text);
    wait_until_files_are_old();
    compile_json(ARGV(KILN, "compile", "k.cu", "--arch", "80", "--json"));
    assert_equals_nvrtc(&job, expect(&job, KILN_MISS));
}
END_TEST

TEST(stdin_is_a_source_and_broken_utf_16_is_named) {
    save("k.cu", TEMPLATE, 3);
    struct run run = RUN(
        "sh", "-c", "cat k.cu | \"$0\" compile - --arch 80 --kernel 'k<41>' --emit ptx -o -", KILN);
    assert_contains(run.out, ", 41;");
    ck_assert_int_eq(RUN(KILN, "compile", "-", "-").status, 2);
    ck_assert_int_eq(truncate("k.cu", 31), 0);
    run = RUN(KILN, "compile", "k.cu");
    ck_assert_int_eq(run.status, 3);
    assert_contains(run.err, "k.cu starts as UTF-16");
}
END_TEST

TEST(an_architecture_has_many_spellings) {
    static const char *const spellings[][2] = {
        {"sm_90", "sm_90"}, {"90", "sm_90"},     {"9.0", "sm_90"},
        {"SM_90", "sm_90"}, {"sm90", "sm_90"},   {"9.0A", "sm_90a"},
        {"10.0", "sm_100"}, {"90,9.0", "sm_90"}, {"Compute_8.6", "compute_86"}};
    put_file("k.cu", TEMPLATE);
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        ck_assert_str_eq(json_text(compile_json(ARGV(KILN, "compile", "k.cu", "--arch",
                                                     spellings[i][0], "--json")),
                                   "arch"),
                         spellings[i][1]);
    ck_assert_int_eq(daemon_count("compiles"), 4);
    ck_assert_int_eq(RUN(KILN, "compile", "k.cu", "--arch", "9.00").status, 2);
    ck_assert_int_eq(RUN(KILN, "compile", "k.cu", "--arch", "90,").status, 2);
}
END_TEST

TEST(each_file_is_compiled_for_each_architecture_whatever_fails) {
    put_file("a.cu", TEMPLATE);
    put_file("bad.cu", "not code");
    put_file("sub/b.cu", TEMPLATE);
    struct run run = RUN(KILN, "compile", "a.cu", "bad.cu", "sub/b.cu", "--arch", "80", "--arch",
                         "90", "--kernel", "k<1>", "--kernel", "k<2>", "-o", "out/deep", "--json");
    ck_assert_int_eq(run.status, 1);
    const cJSON *results = cJSON_GetObjectItem(parse_json(run.out), "results");
    ck_assert_int_eq(cJSON_GetArraySize(results), 6);
    ck_assert_str_eq(json_text(cJSON_GetArrayItem(results, 2), "error_code"), "compile");
    ck_assert_str_eq(json_text(cJSON_GetArrayItem(results, 5), "output"), "out/deep/b.sm_90.cubin");
    ck_assert_int_eq(
        cJSON_GetArraySize(cJSON_GetObjectItem(cJSON_GetArrayItem(results, 5), "lowered")), 2);
    ck_assert_str_eq(RUN("ls", "out/deep").out,
                     "a.sm_80.cubin\na.sm_90.cubin\nb.sm_80.cubin\nb.sm_90.cubin\n");
    ck_assert_int_eq(cJSON_GetArraySize(cJSON_GetObjectItem(daemon_stats(), "workers")), 2);

    run = RUN(KILN, "compile", "absent.cu", "a.cu", "--arch", "80", "--each", "--kernel", "k<1>",
              "--kernel", "k<2>", "--emit", "ptx", "-o", "each");
    ck_assert_int_eq(run.status, 3);
    ck_assert_str_eq(RUN("ls", "each").out, "a.k_1.sm_80.ptx\na.k_2.sm_80.ptx\n");
    ck_assert_ptr_null(strstr(get_file("each/a.k_2.sm_80.ptx"), "ILi1E"));
}
END_TEST

TEST(outputs_that_would_overwrite_each_other_are_refused) {
    put_file("a.cu", TEMPLATE);
    put_file("sub/a.cu", TEMPLATE);
    assert_contains(RUN(KILN, "compile", "a.cu", "sub/a.cu", "-o", "out").err, "two outputs");
    assert_contains(RUN(KILN, "compile", "a.cu", "--arch", "80,90", "-o", "a.cubin").err,
                    "a directory");
    assert_contains(RUN(KILN, "compile", "a.cu", "-o", "a.ptx", "-MF", "a.cu").err,
                    "overwrite the source");
    assert_contains(RUN(KILN, "compile", "a.cu", "-MF", "a.d").err, "needs a target");
    assert_contains(RUN(KILN, "compile", "a.cu", "-o", "a.ptx", "-MF", "sub/../a.ptx").err,
                    "same file");
    ck_assert_str_eq(get_file("a.cu"), TEMPLATE);
    ck_assert_str_eq(RUN(KILN, "compile", "a.cu", "--arch", "80", "-o", "sub", "-MF", "-").out,
                     "sub/a.sm_80.cubin: a.cu\n");
    ck_assert_int_eq(RUN(KILN, "compile", "a.cu", "--each", "--kernel", "k<1>", "--kernel", "k<+1>",
                         "-o", "each")
                         .status,
                     0);
    ck_assert_ptr_nonnull(strstr(strstr(RUN("ls", "each").out, "a.k_1-") + 1, "a.k_1-"));
}
END_TEST

TEST(a_terminal_shows_progress_and_a_pipe_does_not) {
    put_file("a.cu", TEMPLATE);
    setenv("KILN_WORKERS", "1", 1);
    pid_t worker = freeze_worker();
    pid_t piped = start_program(ARGV(KILN, "compile", "a.cu", "--arch", "80,90"), "piped");
    struct terminal terminal = terminal_start(ARGV(KILN, "compile", "a.cu", "--arch", "80,90"));
    terminal_await(&terminal, "[0/2] compiling");
    kill(worker, SIGCONT);
    ck_assert_int_eq(terminal_finish(&terminal).status, 0);
    ck_assert_int_eq(finish_program(piped), 0);
    ck_assert_str_eq(get_file("piped.err"), "");
}
END_TEST

static bool rebuilds(int tool) {
    long before = daemon_count("requests");
    struct run run = tool ? RUN("ninja") : RUN("env", "-u", "MAKEFLAGS", "make");
    ck_assert_msg(run.status == 0, "%.700s%.700s", run.out, run.err);
    return daemon_count("requests") > before;
}

static void touch(const char *path, const char *when) {
    ck_assert_int_eq(RUN("touch", "-d", when, path).status, 0);
}

TEST_EACH(make_and_ninja_follow_the_depfile, 2) {
    const char *command = format("'%s' compile k.cu --arch 80 -o k.cubin -MF k.d", KILN);
    const char *odd = "my $dir/é#1.h";
    put_file("Makefile", format("k.cubin:\n\t%s\n-include k.d\n", command));
    put_file(
        "build.ninja",
        format(
            "rule kiln\n  command = %s\n  depfile = k.d\n  deps = gcc\nbuild k.cubin: kiln k.cu\n",
            command));
    put_file("k.cu", "#include \"h.h\"\n#include <stdbool.h>\n");
    put_file("h.h", format("#include \"%s\"\n", odd));
    put_file(odd, "");
    put_file("unused.h", "");
    ck_assert(rebuilds(_i));
    touch("unused.h", "tomorrow");
    ck_assert(!rebuilds(_i));
    /* This one is a hit, and its depfile must be whole too. */
    unlink("k.cubin");
    ck_assert(rebuilds(_i));
    ck_assert(!rebuilds(_i));
    touch(odd, "tomorrow");
    ck_assert(rebuilds(_i));
    put_file("h.h", "");
    unlink(odd);
    ck_assert(rebuilds(_i));
    ck_assert(!rebuilds(_i));
}
END_TEST
