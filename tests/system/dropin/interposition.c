/* Programs get the cache, with their own NVRTC, however they come by it. */
#include <unistd.h>

#include "base/fs.h"
#include "tests/support/host_programs.h"

#define KERNEL kernel_storing("", "7")

static const struct {
    const char *flags;
    bool linked;
} ways[] = {
    {"-Wl,--disable-new-dtags", true}, /* RPATH */
    {"-Wl,--enable-new-dtags", true},  /* RUNPATH */
    {"-fno-plt -Wl,-z,now", true},
    {"-fno-pie -no-pie -DTABLE -DFROM_TABLE", true},
    {"-fsanitize=address", true},
    {"-DFROM=library", false},
    {"-DFROM=RTLD_DEFAULT -DMODE=RTLD_GLOBAL", false},
    {"-DFROM=RTLD_NEXT -DMODE=RTLD_GLOBAL", false},
};

TEST_EACH(a_c_program_is_reached, COUNT_OF(ways)) {
    int version = _i % 2 ? NVRTC_12_9 : NVRTC_13_5;
    build_host("user", "nvrtc_caller",
               format("%s %s", ways[_i].flags, ways[_i].linked ? linked_to(version) : ""));
    if (!ways[_i].linked) setenv("USER_LIBRARY", nvrtc_library(version), 1);
    expect_outcomes(run_with_and_without_kiln(USER("k.cu", KERNEL)), "miss");
    expect_outcomes(run_with_and_without_kiln(USER("k.cu", KERNEL)), "hit");
}
END_TEST

TEST(address_sanitizer_starts_though_its_options_are_replaced) {
    build_host("user", "nvrtc_caller", format("-fsanitize=address %s", linked_to(NVRTC_12_9)));
    expect_outcomes(
        run_with_and_without_kiln(ARGV("env", "ASAN_OPTIONS=", "./user", "k.cu", KERNEL)), "miss");
}
END_TEST

TEST(the_alternative_build_is_reached) {
    const char *library = nvrtc_library(NVRTC_12_9);
    int dir = (int)path_dir_length(library);
    build_host("user", "nvrtc_caller",
               format("'%.*slibnvrtc.alt.so.12' '-Wl,-rpath,%.*s'", dir, library, dir, library));
    expect_outcomes(run_with_and_without_kiln(USER("k.cu", KERNEL)), "miss");
}
END_TEST

static const char *run_plugins(const char *steps) {
    char *argv[16] = {"./host", (char *)KERNEL};
    build_host("host", "plugin_host", "");
    /* What an unloaded NVRTC leaks has no name to suppress it by. */
    if (strstr(steps, "unload:")) setenv("LSAN_OPTIONS", "detect_leaks=0", 1);
    ck_assert(text_split_words((char *)format("%s", steps), argv + 2, COUNT_OF(argv) - 2));
    return run_with_and_without_kiln((const char *const *)argv);
}

TEST(plugins_each_get_their_own_major_version) {
    build_plugin("12.so", "", NVRTC_12_0);
    build_plugin("13.so", "", NVRTC_13_5);
    expect_outcomes(
        run_plugins("global:./12.so global:./13.so call:./13.so call:./12.so call:./13.so"),
        "miss miss hit");
}
END_TEST

TEST(a_plugin_keeps_its_library_when_another_of_that_major_version_comes) {
    build_plugin("old.so", "", NVRTC_12_0);
    const char *newer = nvrtc_library(NVRTC_12_9);
    expect_outcomes(
        run_plugins(format("local:./old.so call:./old.so 'global:%s' call:./old.so", newer)),
        "miss hit");
}
END_TEST

TEST(linked_calls_leave_the_loader_alone) {
    build_host("plugin.so", "loader_plugin", format("-shared -fPIC %s", linked_to(NVRTC_12_9)));
    const char *log =
        run_plugins("local:./plugin.so call:./plugin.so unload:./plugin.so local:./plugin.so");
    expect_outcomes(log, "");
    assert_contains(RUN("./host", "", "local:./plugin.so", "call:./plugin.so").out,
                    "loaded\nlinked in libnvrtc.so.12\nfound in libnvrtc.so.12\nabsent.so: ");
}
END_TEST

TEST(a_lazy_plugin_takes_a_library_that_became_global_before_its_first_call) {
    build_plugin("old.so", "-Wl,-z,lazy", NVRTC_12_0);
    const char *newer = nvrtc_library(NVRTC_12_9);
    expect_outcomes(run_plugins(format("deferred:./old.so 'global:%s' call:./old.so", newer)),
                    "miss");
}
END_TEST

TEST(a_plugin_finds_its_own_library_by_default) {
    build_plugin("12.so", "-DFROM=RTLD_DEFAULT -Wl,--no-as-needed", NVRTC_12_9);
    expect_outcomes(run_plugins("local:./12.so call:./12.so"), "miss");
}
END_TEST

TEST(a_library_is_not_kept_loaded) {
    build_plugin("old.so", "", NVRTC_12_0);
    build_plugin("new.so", "", NVRTC_12_9);
    expect_outcomes(
        run_plugins("local:./old.so call:./old.so unload:./old.so local:./new.so call:./new.so"),
        "miss miss");
}
END_TEST

TEST(a_caller_that_only_has_pointers_is_reached) {
    build_plugin("table.so", "-DTABLE", NVRTC_13_5);
    build_host("caller.so", "nvrtc_caller", "-shared -fPIC -Wl,-Bsymbolic -DFROM_TABLE ./table.so");
    expect_outcomes(run_plugins("local:./caller.so call:./caller.so"), "miss");
}
END_TEST

TEST(dlsym_does_not_run_out_as_a_library_comes_and_goes) {
    build_host("reloader", "reloader", "");
    ck_assert_str_eq(run_under_kiln(ARGV("./reloader", FAKE_NVRTC, "2500")).out, "2500\n");
}
END_TEST

TEST(children_are_covered) {
    build_nvrtc_caller(nvrtc_library(NVRTC_DEFAULT));
    const char *script = "./user k.cu \"$0\"; cd /; \"$OLDPWD/user\" k.cu \"$0\"";
    expect_outcomes(run_with_and_without_kiln(ARGV("sh", "-c", script, KERNEL)), "miss hit");
}
END_TEST

TEST(threads_compile_while_the_program_forks) {
    build_nvrtc_caller(nvrtc_library(NVRTC_DEFAULT));
    setenv("USER_THREADS", "1", 1);
    const char *log = run_under_kiln(USER("k.cu", KERNEL)).err;
    ck_assert_uint_eq(count_of_text(log, ": hit in "), 80);
    ck_assert_int_eq(daemon_count("compiles"), 1);
}
END_TEST

TEST(a_program_without_nvrtc_is_not_disturbed) {
    build_host("first.so", "dlsym_chain", "-shared -fPIC -DLAYER=1");
    build_host("second.so", "dlsym_chain", "-shared -fPIC -DLAYER=2");
    build_host("plugin.so", "dlsym_chain", "-shared -fPIC -DLAYER=0");
    build_host("bystander", "dlsym_chain", "-Wl,--no-as-needed ./first.so ./second.so");
    assert_contains(RUN("./bystander").out, "chain 21, own 1\nweak 0\nfound 0");
    expect_outcomes(run_with_and_without_kiln(ARGV("./bystander")), "");
    ck_assert_int_lt(access("cache", F_OK), 0);
}
END_TEST

static const struct {
    const char *function, *order, *outcome;
} interposers[] = {
    {"nvrtcGetCUBIN", "./other.so", "miss"},
    {"nvrtcCompileProgram", "./other.so", "miss"},
    {"nvrtcCompileProgram", DROPIN ":./other.so", "direct"},
};

TEST_EACH(another_interposer_still_sees_the_calls, COUNT_OF(interposers)) {
    build_host("user", "nvrtc_caller", linked_to(NVRTC_13_5));
    build_host("other.so", "interposer",
               format("-shared -fPIC -DWATCHED=%s", interposers[_i].function));
    const char *expected = format("watched\n%s", run_program(USER("k.cu", KERNEL)).out);
    const char *order = interposers[_i].order;
    const char *preload = format("LD_PRELOAD=%s%s", order, strstr(order, DROPIN) ? "" : ":" DROPIN);
    struct run run = run_under_kiln(ARGV("env", preload, "./user", "k.cu", KERNEL, "-arch=sm_80"));
    ck_assert_str_eq(run.out, expected);
    expect_outcomes(run.err, interposers[_i].outcome);
}
END_TEST
