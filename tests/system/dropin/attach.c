/* The drop-in reaches a program that loads it while it runs. */
#include "tests/support/host_programs.h"

#define KERNEL kernel_storing("", "7")

/* Takes the plug-in host's steps with the drop-in attached between `before` and `after`, and
 * without it. Returns what the host says of the attachment; the outcomes are in kiln.log. */
static const char *run_attached(const char *before, const char *after) {
    build_host("host", "plugin_host", "");
    setenv("KILN_LOG", "kiln.log", 1);
    struct run runs[2];
    for (size_t i = 0; i < COUNT_OF(runs); i++) {
        char *argv[16] = {"./host", (char *)KERNEL};
        const char *steps = format("%s %s %s", before, i ? "'attach:" DROPIN "'" : "", after);
        ck_assert(text_split_words((char *)steps, argv + 2, COUNT_OF(argv) - 2));
        runs[i] = run_program((const char *const *)argv);
        ck_assert_msg(runs[i].status == 0, "%.500s %.1000s", runs[i].out, runs[i].err);
    }
    ck_assert_str_eq(runs[1].out, runs[0].out);
    return runs[1].err;
}

#define LAZY_BINDING "-Wl,-z,lazy"
#define STORED_POINTERS "-DSTORED"

static const char *const ways[] = {LAZY_BINDING, "-fno-plt -Wl,-z,now,-z,relro",
                                   "-DTABLE -DFROM_TABLE", "-DFROM=library", STORED_POINTERS};

static void build_caller(const char *way, int version) {
    build_plugin("p.so", way, version);
    setenv("USER_LIBRARY", nvrtc_library(version), 1);
}

TEST_EACH(a_plugin_that_is_loaded_is_reached, COUNT_OF(ways)) {
    build_caller(ways[_i], NVRTC_12_9);
    ck_assert_str_eq(run_attached("deferred:./p.so", "call:./p.so call:./p.so"), "in time\n");
    expect_outcomes(get_file("kiln.log"), "miss hit");
}
END_TEST

/* NVRTC comes before the drop-in in the loader's search. */
TEST_EACH(a_plugin_that_comes_later_is_reached, COUNT_OF(ways)) {
    build_caller(ways[_i], NVRTC_13_5);
    const char *before = format("'global:%s'", nvrtc_library(NVRTC_13_5));
    ck_assert_str_eq(run_attached(before, "local:./p.so call:./p.so call:./p.so"), "in time\n");
    expect_outcomes(get_file("kiln.log"), "miss hit");
}
END_TEST

TEST_SPLIT(an_earlier_compile_is_noticed_and_later_ones_are_served, 2, NVRTC_VERSIONS) {
    build_caller(_i % 2 ? LAZY_BINDING : STORED_POINTERS, _i);
    ck_assert_str_eq(run_attached("local:./p.so call:./p.so", "call:./p.so"), "late\n");
    expect_outcomes(get_file("kiln.log"), "miss");
}
END_TEST

TEST(a_plugin_is_reached_after_another_is_unloaded) {
    setenv("LSAN_OPTIONS", "detect_leaks=0", 1);
    build_plugin("first.so", "", NVRTC_12_9);
    build_plugin("second.so", "", NVRTC_12_9);
    run_attached(format("'global:%s' local:./first.so", nvrtc_library(NVRTC_12_9)),
                 "unload:./first.so local:./second.so call:./second.so");
    expect_outcomes(get_file("kiln.log"), "miss");
}
END_TEST

TEST(threads_compile_while_the_program_forks) {
    build_caller(STORED_POINTERS, NVRTC_12_9);
    setenv("USER_THREADS", "1", 1);
    build_host("host", "plugin_host", "");
    ck_assert_int_eq(
        RUN("./host", KERNEL, "local:./p.so", ("attach:" DROPIN), "call:./p.so").status, 0);
    ck_assert(daemon_count("compiles") == 1 && daemon_count("hits") == 80);
}
END_TEST

TEST(a_cache_that_cannot_be_used_is_reported_once) {
    build_caller(LAZY_BINDING, NVRTC_12_9);
    copy_file(DROPIN, "alone/lib/kiln/libkiln-dropin.so");
    build_host("host", "plugin_host", "");
    setenv("PATH", "/absent", 1);
    struct run run = RUN("./host", KERNEL, "attach:alone/lib/kiln/libkiln-dropin.so",
                         "local:./p.so", "call:./p.so", "call:./p.so");
    ck_assert_int_eq(run.status, 0);
    ck_assert_uint_eq(count_of_text(run.out, "status 0"), 2);
    ck_assert_uint_eq(count_of_text(run.err, "kiln: warning: running without the cache"), 1);
}
END_TEST
