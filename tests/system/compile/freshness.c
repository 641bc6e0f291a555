/* A change to the files gives new code, and nothing else does. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/harness.h"

static void rewrite_keeping_mtime(const char *path, const char *text) {
    struct stat before;
    ck_assert_int_eq(stat(path, &before), 0);
    put_file(path, text);
    ck_assert_int_eq(
        utimensat(AT_FDCWD, path, (struct timespec[]){before.st_atim, before.st_mtim}, 0), 0);
    ck_assert_uint_eq(size_of_file(path), (uint64_t)before.st_size);
}

static void set_mtime(const char *path, time_t seconds) {
    ck_assert_int_eq(utimensat(AT_FDCWD, path, (struct timespec[]){{seconds, 0}, {seconds, 0}}, 0),
                     0);
}

/* Round 1 waits until the daemon goes by the files' status instead of reading them. */
TEST_EACH(an_edit_that_keeps_a_nested_headers_size_and_mtime_is_seen, 2) {
    put_file("outer.h", "#include \"sub/inner.h\"\n");
    put_file("sub/inner.h", "#define V 1\n");
    if (_i) wait_until_files_are_old();
    struct test_job job = {.text = kernel_storing("#include \"outer.h\"", "V")};
    expect_value(&job, KILN_MISS, 1);
    expect_value(&job, KILN_HIT, 1);

    rewrite_keeping_mtime("sub/inner.h", "#define V 2\n");
    const kiln_result *edited = expect(&job, KILN_MISS);
    ck_assert_int_eq(stored_value(edited), 2);
    ck_assert_str_eq(kiln_result_reason(edited), "a file changed: sub/inner.h");

    rewrite_keeping_mtime("sub/inner.h", "#define V 1\n");
    expect_value(&job, KILN_HIT, 1);
}

TEST_EACH(a_header_that_appears_earlier_on_the_path_is_seen, NVRTC_VERSIONS) {
    use_nvrtc(_i);
    put_file("last/lib/v.h", "#define V 1\n");
    put_file("middle/lib/other.h", "");
    struct test_job job = {.text = kernel_storing("#include \"lib/v.h\"", "V"),
                           .options = {"-Ifirst", "-Imiddle", "-Ilast"}};
    expect_value(&job, KILN_MISS, 1);
    put_file("middle/lib/v.h", "#define V 2\n");
    const kiln_result *shadowed = expect(&job, KILN_MISS);
    ck_assert_int_eq(stored_value(shadowed), 2);
    assert_contains(kiln_result_reason(shadowed), "now exists: middle/lib/v.h");
    put_file("first/lib/v.h", "#define V 3\n");
    expect_value(&job, KILN_MISS, 3);
    put_file("lib/v.h", "#define V 4\n");
    expect_value(&job, KILN_MISS, 4);
    remove_tree("lib");
    expect_value(&job, KILN_HIT, 3);
}

TEST(a_new_answer_to_has_include_is_seen) {
    struct test_job job = {
        .text = kernel_storing("#if __has_include(<x.h>)\n#define V 1\n#else\n#define V 2\n#endif",
                               "V"),
        .options = {"-I."}};
    expect_value(&job, KILN_MISS, 2);
    put_file("x.h", "");
    expect_value(&job, KILN_MISS, 1);
    unlink("x.h");
    expect_value(&job, KILN_HIT, 2);
}

TEST(unused_edits_and_touches_still_hit) {
    put_file("inc/used.h", "#define V 3\n");
    put_file("inc/unused.h", "#define W 1\n");
    struct test_job job = {.text = kernel_storing("#include <used.h>", "V"), .options = {"-Iinc"}};
    expect(&job, KILN_MISS);
    put_file("inc/unused.h", "#define W 22\n");
    put_file("inc/new.h", "");
    expect(&job, KILN_HIT);
    set_mtime("inc/used.h", 1000);
    expect(&job, KILN_HIT);
    copy_file("inc/used.h", "saved");
    ck_assert_int_eq(rename("saved", "inc/used.h"), 0);
    expect(&job, KILN_HIT);
    put_file("k.cu", "the program's name is only a name");
    expect_value(&job, KILN_HIT, 3);
}

TEST(a_cached_error_ends_when_its_cause_does) {
    struct test_job job = {.text = kernel_storing("#include \"later.h\"", "V")};
    ck_assert_int_eq(kiln_result_nvrtc_status(expect(&job, KILN_MISS)), 6);
    ck_assert_int_eq(kiln_result_nvrtc_status(expect(&job, KILN_HIT)), 6);
    put_file("later.h", "#define V 5\n");
    expect_value(&job, KILN_MISS, 5);
}

TEST(a_header_that_cannot_be_read_is_a_dependency_too) {
    obey_file_modes();
    put_file("v.h", "#define V 5\n");
    struct test_job job = {.text = kernel_storing("#include \"v.h\"", "V")};
    expect_value(&job, KILN_MISS, 5);
    chmod("v.h", 0);
    const kiln_result *refused = expect(&job, KILN_MISS);
    ck_assert_int_eq(kiln_result_nvrtc_status(refused), 6);
    assert_equals_nvrtc(&job, refused);
    expect(&job, KILN_HIT);
    chmod("v.h", 0600);
    expect_value(&job, KILN_HIT, 5);
}

TEST_EACH(pragma_once_follows_which_paths_are_one_file, NVRTC_VERSIONS) {
    use_nvrtc(_i);
    put_file("a.h", "#pragma once\n#ifdef V\n#undef V\n#define V 2\n#else\n#define V 1\n#endif\n");
    copy_file("a.h", "b.h");
    struct test_job job = {.text = kernel_storing("#include \"a.h\"\n#include \"b.h\"", "V")};
    expect_value(&job, KILN_MISS, 2);
    put_link("b.h", "a.h");
    expect_value(&job, KILN_MISS, 1);
    unlink("b.h");
    copy_file("a.h", "b.h");
    expect_value(&job, KILN_HIT, 2);
}

TEST_EACH(relative_paths_follow_the_working_directory, NVRTC_VERSIONS) {
    use_nvrtc(_i);
    static const char *const checkouts[] = {"one", "two", "copy_of_one"};
    struct test_job job = {
        .name = "../src/k.cu",
        .text = kernel_storing("#include \"near.h\"\n#include <far.h>", "NEAR + FAR"),
        .options = {"-Iinc"}};
    for (int i = 0; i < 3; i++) {
        put_file(format("%s/src/near.h", checkouts[i]), "#define NEAR 10\n");
        put_file(format("%s/run/inc/far.h", checkouts[i]), format("#define FAR %d\n", i % 2));
        ck_assert_int_eq(chdir(format("%s/run", checkouts[i])), 0);
        expect_value(&job, i == 2 ? KILN_HIT : KILN_MISS, 10 + i % 2);
        ck_assert_int_eq(chdir(test_dir()), 0);
    }
}

TEST_EACH(line_information_depends_on_times_and_the_dir, NVRTC_VERSIONS) {
    use_nvrtc(_i);
    setenv("KILN_PCH", "0", 1);
    put_file("f.h", "__device__ inline int f(int x) { return x * x; }\n");
    struct test_job job = {.text = "#include \"f.h\"\n__global__ void k(int *p) { *p = f(*p); }",
                           .options = {"-lineinfo"}};
    expect(&job, KILN_MISS);
    set_mtime("f.h", 1000);
    assert_equals_nvrtc(&job, expect(&job, KILN_MISS));
    put_file("k.cu", "");
    assert_equals_nvrtc(&job, expect(&job, KILN_MISS));
    expect(&job, KILN_HIT);

    put_link("link", ".");
    setenv("PWD", format("%s/link", test_dir()), 1);
    assert_equals_nvrtc(&job, expect(&job, KILN_MISS));
}

TEST(the_clock_is_never_cached) {
    put_file("stamp.h", "__device__ char stamp[] = __DATE__;\n");
    const struct test_job jobs[] = {
        {.text = "__device__ char stamp[] = __TIME__;"},
        {.text = "#include \"stamp.h\"\n__global__ void k() {}"},
        {.text = "#include \"m.h\"", .headers = {{"m.h", "__device__ char stamp[] = __TIME__;"}}},
        {.text = "__device__ char stamp[] = NOW;", .options = {"-DNOW=__TIME__"}},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(jobs); i++) {
        const kiln_result *result = expect(&jobs[i / 2], KILN_BYPASS);
        ck_assert_int_eq(kiln_result_nvrtc_status(result), 0);
        assert_contains(kiln_result_reason(result), "__TIME__ or __DATE__");
    }
    ck_assert_int_eq(daemon_count("entries"), 0);
    ck_assert_int_eq(
        cJSON_GetObjectItem(cJSON_GetObjectItem(daemon_stats(), "reasons"), "clock")->valueint, 8);
}

TEST(a_fifo_or_device_is_an_error_and_holds_up_nobody) {
    ck_assert_int_eq(mkfifo("pipe.h", 0600), 0);
    assert_contains(kiln_result_log(compile(&(struct test_job){.text = "#include \"pipe.h\""})),
                    "not a regular file");
    assert_contains(kiln_result_log(compile(&(struct test_job){.text = "#include \"/dev/zero\""})),
                    "not a regular file");
}

/* Enough neighbours, deep enough, that the client examines them from an open directory. */
TEST_EACH(changes_are_seen_among_many_headers_in_one_dir, 4) {
    static const char *const spellings[] = {"a/b/c/d/e", "./a//b/c/../c/d//e/", "link/c/d/e",
                                            "a/b/c/d/e"};
    const char *dir = _i == 3 ? format("%s/%s", test_dir(), spellings[_i]) : spellings[_i];
    const char *includes = "";
    for (int n = 10; n < 40; n++) {
        put_file(format("a/b/c/d/e/%d.h", n), n == 30 ? "#define V 1\n" : "");
        includes = format("%s#include <%d.h>\n", includes, n);
    }
    put_link("link", "a/b");
    put_file("a/b/c/d/early/other.h", "");
    struct test_job job = {.text = kernel_storing(includes, "V"),
                           .options = {"-Ia/b/c/d/early", format("-I%s", dir)}};
    expect_value(&job, KILN_MISS, 1);
    expect_value(&job, KILN_HIT, 1);
    put_file("a/b/c/d/e/30.h", "#define V 22\n");
    expect_value(&job, KILN_MISS, 22);
    ck_assert_int_eq(RUN("sh", "-c", "mv a/b old && cp -r old a/b").status, 0);
    expect_value(&job, KILN_HIT, 22);
    put_link("a/b/c/d/early/30.h", "../../../../../later.h");
    expect_value(&job, KILN_HIT, 22);
    put_file("later.h", "#define V 333\n");
    expect_value(&job, KILN_MISS, 333);
}

/* Reading this file fails with EIO. */
TEST(a_passing_file_error_is_not_cached) {
    struct test_job job = {.text = "#include \"/proc/self/mem\"\n"};
    assert_contains(kiln_result_reason(expect(&job, KILN_BYPASS)), "may pass: /proc/self/mem");
    ck_assert_int_eq(daemon_count("entries"), 0);
}
