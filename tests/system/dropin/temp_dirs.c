/* Programs named into a new temporary directory each time. Every run is also compared with NVRTC.
 */
#include <sys/stat.h>

#include "tests/support/host_programs.h"

static const char *in(const char *dir) {
    mkdir(dir, 0700);
    return format("%s/%s/k.cu", test_dir(), dir);
}

TEST_SPLIT(a_new_dir_hits_with_its_own_name_in_the_log, 1, NVRTC_VERSIONS) {
    build_nvrtc_caller(nvrtc_library(_i));
    const char *source = kernel_storing("#include \"h.h\"\n"
                                        "namespace { __device__ int hidden; }\n"
                                        "__global__ void warns() { int unused; hidden++; }",
                                        "VALUE");
    const char *header = "#define VALUE 1\ninline __device__ void noisy() { int unused; }\n";
    put_file("tmp é a/h.h", header);
    put_file("tmp ö b/h.h", header);
    put_file("tmp ü c/h.h", "#define VALUE 2\n");
    assert_contains(run_program(USER(in("tmp é a"), source)).out, "tmp é a/h.h(2): warning");
    expect_outcomes(run_with_and_without_kiln(USER(in("tmp é a"), source)), "miss");
    expect_outcomes(run_with_and_without_kiln(USER(in("tmp ö b"), source)), "hit");
    const char *log =
        expect_outcomes(run_with_and_without_kiln(USER(in("tmp ü c"), source)), "miss");
    assert_contains(log, format("a file changed: %s/tmp ü c/h.h", test_dir()));
}
END_TEST

TEST_SPLIT(a_header_that_appears_beside_the_program_or_above_it_is_seen, 1, NVRTC_VERSIONS) {
    build_nvrtc_caller(nvrtc_library(_i));
    const char *source = kernel_storing("#include \"h.h\"\n#include \"../up.h\"", "VALUE + UP");
    put_file("include/h.h", "#define VALUE 1\n");
    put_file("a/up.h", "#define UP 10\n");
    put_file("b/up.h", "#define UP 20\n");
    put_file("a/3/h.h", "#define VALUE 2\n");
    expect_outcomes(run_with_and_without_kiln(USER(in("a/1"), source, "-Iinclude")), "miss");
    expect_outcomes(run_with_and_without_kiln(USER(in("a/2"), source, "-Iinclude")), "hit");
    expect_outcomes(run_with_and_without_kiln(USER(in("a/3"), source, "-Iinclude")), "miss");
    expect_outcomes(run_with_and_without_kiln(USER(in("b/1"), source, "-Iinclude")), "miss");
}
END_TEST

static const struct {
    const char *code, *option, *first, *why;
} ties[] = {
    {"", "-lineinfo", "miss", "embed paths"},
    {"constexpr char c = __FILE__[sizeof __FILE__ - 7]; __device__ char letter = c;", "-w", "miss",
     "mentions __FILE__"},
    {"__global__ void check(int *p) { assert(*p); }", "-w", "miss miss", "holds the name"},
    {"#include \"../where.h\"\n__device__ const char *where = WHERE;", "-w", "miss miss",
     "holds the name"},
};

TEST_EACH(code_that_holds_the_dir_is_tied_to_it, 2 * COUNT_OF(ties)) {
    build_nvrtc_caller(nvrtc_library(NVRTC_13_5));
    put_file("where.h", "#define WHERE __FILE__\n");
    const char *source = kernel_storing(ties[_i / 2].code, "1"), *option = ties[_i / 2].option;
    const char *arch = _i % 2 ? "-arch=compute_80" : "-arch=sm_80";
    expect_outcomes(run_with_and_without_kiln(ARGV("./user", in("a"), source, option, arch)),
                    ties[_i / 2].first);
    const char *log = run_with_and_without_kiln(ARGV("./user", in("b"), source, option, arch));
    assert_contains(expect_outcomes(log, "miss"), ties[_i / 2].why);
    expect_outcomes(run_with_and_without_kiln(ARGV("./user", in("b"), source, option, arch)),
                    "hit");
}
END_TEST

/* Headers that put text into the log that looks like the placeholder, which goes in place of %s. */
static const char *const lookalikes[] = {
    "__device__ inline void f() { int idle; } //~~~ note\n",
    "__device__ inline void f() { int idle; } // see the note at line 3 of %s\n",
    "#warning %s\n",
    "#pragma message(\"/~\" \"~~\")\n",
    "static_assert(false, \"%s\");\n",
    "#include \"sub/~~~/v.h\"\n",
};

TEST_SPLIT(only_paths_are_put_back, 1, NVRTC_VERSIONS) {
    build_nvrtc_caller(nvrtc_library(_i));
    char *placeholder = (char *)in("a");
    for (char *letter = placeholder; letter < strrchr(placeholder, '/'); letter++)
        if (*letter != '/') *letter = '~';
    put_file("sub/~~~/v.h", "#warning the right one\n");
    put_file("sub/tmp/v.h", "#warning the wrong one\n");
    for (size_t i = 0; i < COUNT_OF(lookalikes); i++) {
        put_file("h.h", format(lookalikes[i], placeholder));
        const char *const *user = USER(in("a"), kernel_storing("#include <h.h>", "1"), "-I.");
        ck_assert_ptr_null(strstr(outcomes(run_with_and_without_kiln(user)), "direct"));
    }
}
END_TEST

TEST_EACH(every_kind_of_diagnostic_is_shared_between_dirs, NVRTC_VERSIONS) {
    build_nvrtc_caller(nvrtc_library(_i));
    const char *header = "#define M 1\n[[deprecated]] __device__ int old(int);\n"
                         "__device__ int two(float);\n__device__ int two(double);\n"
                         "template <class T> __device__ int g(T t) { return t.x; }\n";
    const char *source = "#include \"h.h\"\n#define M 2\n"
                         "__global__ void k() { old(1), two(1), g(1); }";
    put_file("a/h.h", header);
    put_file("b/h.h", header);
    expect_outcomes(run_with_and_without_kiln(USER(in("a"), source)), "miss");
    expect_outcomes(run_with_and_without_kiln(USER(in("b"), source)), "hit");
}
END_TEST

TEST(only_dirs_of_one_length_under_a_temporary_directory_share) {
    build_nvrtc_caller(nvrtc_library(NVRTC_DEFAULT));
    const char *source = kernel_storing("", "1");
    expect_outcomes(run_with_and_without_kiln(USER("/tmp/aaaa/k.cu", source)), "miss");
    expect_outcomes(run_with_and_without_kiln(USER("/tmp/bbbb/k.cu", source)), "hit");
    expect_outcomes(run_with_and_without_kiln(USER("/tmp/bbbbb/k.cu", source)), "miss");
    expect_outcomes(run_with_and_without_kiln(USER("/tmp/bbbb/l.cu", source)), "miss");
    expect_outcomes(run_with_and_without_kiln(USER("/job/aaaa/k.cu", source)), "miss");
    setenv("TMPDIR", "/job/", 1);
    expect_outcomes(run_with_and_without_kiln(USER("/job/cccc/k.cu", source)), "hit");
}
END_TEST

TEST(the_library_does_not_take_the_rule) {
    struct test_job job = {.name = in("a"), .text = kernel_storing("", "1")};
    expect(&job, KILN_MISS);
    job.name = in("b");
    expect(&job, KILN_MISS);
}
END_TEST
