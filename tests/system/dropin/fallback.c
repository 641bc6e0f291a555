/* What Kiln cannot do for an unmodified program, the program's own NVRTC does. */
#include <sys/stat.h>
#include <unistd.h>

#include "base/fs.h"
#include "tests/support/host_programs.h"

#define KERNEL kernel_storing("", "7")

static void expect_direct(const char *const argv[], const char *why) {
    const char *log = expect_outcomes(run_with_and_without_kiln(argv), "direct");
    assert_contains(log, why);
}

TEST(disabled_needs_no_daemon) {
    build_nvrtc_caller(nvrtc_library(NVRTC_DEFAULT));
    setenv("KILN_DISABLE", "1", 1);
    expect_direct(USER("k.cu", KERNEL), "KILN_DISABLE");
    ck_assert_int_lt(access("cache", F_OK), 0);
}
END_TEST

TEST(a_daemon_that_cannot_start_is_tried_once) {
    build_nvrtc_caller(nvrtc_library(NVRTC_DEFAULT));
    build_host("user.so", "nvrtc_caller", "-shared -fPIC -DFROM=library");
    build_host("host", "plugin_host", "");
    setenv("KILN_MAX_SIZE", "plenty", 1);
    const char *log = run_with_and_without_kiln(
        ARGV("./host", KERNEL, "local:./user.so", "call:./user.so", "call:./user.so"));
    expect_outcomes(log, "direct direct");
    assert_contains(log, "cannot reach a daemon: kilnd: KILN_MAX_SIZE is \"plenty\"");
    assert_contains(log, "less than a minute ago");
}
END_TEST

TEST(a_server_that_is_passed_over_is_named) {
    build_nvrtc_caller(nvrtc_library(NVRTC_DEFAULT));
    setenv("KILN_SERVER", format("%s/absent.sock", test_dir()), 1);
    const char *log = expect_outcomes(run_with_and_without_kiln(USER("k.cu", KERNEL)), "miss");
    assert_contains(log, "KILN_SERVER is not in use");
}
END_TEST

TEST(a_compile_over_the_time_limit_is_finished_in_the_program) {
    build_nvrtc_caller(nvrtc_library(NVRTC_DEFAULT));
    setenv("KILN_TIMEOUT", "1", 1);
    setenv("KILN_WORKERS", "1", 1);
    freeze_worker();
    expect_direct(USER("k.cu", KERNEL), "KILN_TIMEOUT");
}
END_TEST

TEST(a_header_over_the_limit_is_read_in_the_program) {
    build_nvrtc_caller(nvrtc_library(NVRTC_DEFAULT));
    const char *line = format("//%s\n", repeat('x', KIB));
    struct buffer text = BUFFER_UP_TO(GIB);
    while (text.size <= 64 * MIB) buffer_append_string(&text, line);
    put_bytes("big.h", buffer_slice(&text));
    buffer_free(&text);
    expect_direct(USER("k.cu", kernel_storing("#include \"big.h\"", "7")), "over the limit");
}
END_TEST

TEST(what_cannot_be_cached_is_counted_and_not_sent_to_a_worker) {
    build_nvrtc_caller(nvrtc_library(NVRTC_DEFAULT));
    expect_direct(USER("k.cu", KERNEL, "-Xcudafe=--remarks"), "does not know an option");
    expect_direct(USER("k.cu", kernel_storing("", "sizeof __DATE__")), "__DATE__");
    expect_direct(USER("k.cu", KERNEL, "--time=report.csv"), "writes a report");
    ck_assert_int_eq(daemon_count("bypasses"), 3);
    ck_assert_int_eq(daemon_count("compiles"), 0);
}
END_TEST

TEST(a_clock_that_only_a_header_shows_is_compiled_once) {
    build_nvrtc_caller(nvrtc_library(NVRTC_DEFAULT));
    put_file("h.h", "#define SIZE sizeof __DATE__\n");
    expect_outcomes(
        run_with_and_without_kiln(USER("k.cu", kernel_storing("#include \"h.h\"", "SIZE"))),
        "bypass");
}
END_TEST

/* Copies NVRTC 12.0 into lib/, and returns the library's path. */
static const char *copy_nvrtc(void) {
    const char *library = nvrtc_library(NVRTC_12_0);
    copy_file(library, "lib/libnvrtc.so.12");
    put_link("lib/libnvrtc-builtins.so.12.0",
             format("%.*slibnvrtc-builtins.so.12.0", (int)path_dir_length(library), library));
    return format("%s/lib/libnvrtc.so.12", test_dir());
}

/* A real NVRTC with an export from the future. The new name has the old one's ELF hash. */
#define UNKNOWN_GETTER "nvrtcGetNVVMTYze"

static const char *make_future_nvrtc(void) {
    const char *library = copy_nvrtc(), *bytes = get_file(library);
    size_t size = size_of_file(library);
    for (char *name; (name = memmem(bytes, size, "nvrtcGetNVVMSize", sizeof UNKNOWN_GETTER));)
        memcpy(name, UNKNOWN_GETTER, sizeof UNKNOWN_GETTER);
    put_bytes(library, (struct slice){(const uint8_t *)bytes, size});
    return library;
}

TEST(an_unknown_export_from_dlsym_finds_the_program_compiled) {
    build_nvrtc_caller(make_future_nvrtc());
    expect_outcomes(run_with_and_without_kiln(USER("k.cu", KERNEL, "-dlto")), "miss");
    setenv("USER_GETTER", UNKNOWN_GETTER, 1);
    ck_assert_ptr_null(strstr(run_program(USER("k.cu", KERNEL, "-dlto")).out, "further size 0"));
    const char *log =
        expect_outcomes(run_with_and_without_kiln(USER("k.cu", KERNEL, "-dlto")), "hit direct");
    assert_contains(log, "a function that Kiln does not know");
}
END_TEST

TEST(an_unknown_export_that_is_linked_finds_the_program_compiled) {
    build_host("user", "nvrtc_caller",
               format("-DLINKED_GETTER=" UNKNOWN_GETTER " %s -Wl,-rpath,$ORIGIN/lib",
                      make_future_nvrtc()));
    expect_direct(USER("k.cu", KERNEL, "-dlto"), UNKNOWN_GETTER);
}
END_TEST

TEST(a_library_replaced_under_the_program_is_not_the_compiler) {
    build_nvrtc_caller(copy_nvrtc());
    const char *expected = run_program(USER("k.cu", KERNEL)).out;
    put_link("newer", nvrtc_library(NVRTC_12_9));
    setenv("USER_REPLACEMENT", "newer", 1);
    struct run run = run_under_kiln(USER("k.cu", KERNEL));
    ck_assert(text_equals(run.out, expected));
    assert_contains(expect_outcomes(run.err, "direct"), "not the build that is on disk");
}
END_TEST

static const char *stored_with(const char *option, const char *outcome) {
    const char *source = kernel_storing("#include \"h.h\"", "VALUE");
    struct run run = run_under_kiln(USER("k.cu", source, option));
    expect_outcomes(run.err, outcome);
    assert_contains(run.out, " stored = ");
    return format("%.1s", strstr(run.out, " stored = ") + strlen(" stored = "));
}

/* NVRTC reuses a precompiled header only within a process, so the header is edited under one. */
TEST_EACH(a_callers_own_pch_options_give_right_code, 2) {
    build_host("recompiler", "recompiler", linked_to(NVRTC_12_9));
    mkdir("pch", 0700);
    if (_i) setenv("KILN_MAX_SIZE", "plenty", 1); /* no daemon */
    const char *const *command = ARGV("./recompiler", "--pch", "--pch-dir=pch");
    ck_assert_str_eq(run_program(command).out, "1 1 1 ");
    remove_tree("pch");
    mkdir("pch", 0700);

    struct run run = run_under_kiln(command);
    ck_assert_str_eq(run.out, "1 2 3 ");
    expect_outcomes(run.err, _i ? "direct direct direct" : "miss miss miss");
    ck_assert_int_eq(rmdir("pch"), 0);
}
END_TEST

TEST(processes_share_a_pch_dir) {
    build_nvrtc_caller(nvrtc_library(NVRTC_12_9));
    mkdir("pch", 0700);
    put_file("h.h", "#define VALUE 1\n");
    const char *source = kernel_storing("#include \"h.h\"", "VALUE");
    pid_t users[8];
    for (size_t i = 0; i < COUNT_OF(users); i++)
        users[i] =
            start_program(ARGV(KILN, "run", "./user", "k.cu", source, "--pch", "--pch-dir=pch"),
                          format("out%zu", i));
    for (size_t i = 0; i < COUNT_OF(users); i++) {
        ck_assert_int_eq(finish_program(users[i]), 0);
        assert_contains(get_file(format("out%zu", i)), " stored = 1;");
    }
    ck_assert_int_eq(daemon_count("compiles"), 1);
}
END_TEST

TEST(a_pch_file_that_is_asked_for_is_made_but_never_trusted) {
    build_nvrtc_caller(nvrtc_library(NVRTC_12_9));
    put_file("h.h", "#define VALUE 1\n");
    ck_assert_str_eq(stored_with("--create-pch=h.pch", "direct"), "1");
    ck_assert_uint_gt(size_of_file("h.pch"), 0);
    put_file("h.h", "#define VALUE 2\n");
    ck_assert_str_eq(stored_with("--use-pch=h.pch", "miss"), "2");
}
END_TEST

TEST(a_failure_keeps_the_code_of_a_header_that_has_since_broken) {
    build_nvrtc_caller(nvrtc_library(NVRTC_DEFAULT));
    setenv("USER_BREAKS", "h.h", 1);
    const char *script = "echo '#define VALUE 1' >h.h; ./user k.cu \"$0\" -arch=sm_80";
    const char *const *command =
        ARGV("sh", "-c", script, kernel_storing("#include \"h.h\"", "VALUE"));
    ck_assert_ptr_null(strstr(run_program(command).out, "cubin of 0 bytes"));
    expect_outcomes(run_with_and_without_kiln(command), "miss direct direct");
}
END_TEST

TEST(an_nvrtc_without_pch_still_rejects_the_options) {
    build_nvrtc_caller(nvrtc_library(NVRTC_12_0));
    expect_direct(USER("k.cu", KERNEL, "--pch"), "failed");
}
END_TEST
