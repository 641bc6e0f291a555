/* NVRTC as pip installs it, where the loader cannot find its builtins. */
#include <elf.h>
#include <unistd.h>

#include "base/fs.h"
#include "tests/system/cache_helpers.h"

#define BUILTINS "libnvrtc-builtins.so.12.0"

static const char *passed_on(const char *variable) {
    return format("%s=%s", variable, getenv(variable));
}

/* The variables only keep the test apart from the machine's own cache and daemon. */
static struct run compile_in_empty_environment(const char *library) {
    return RUN("env", "-i", passed_on("KILN_CACHE_PATH"), passed_on("XDG_RUNTIME_DIR"),
               passed_on("KILN_CONFIG"), passed_on("KILN_IDLE_TIMEOUT"), passed_on("ASAN_OPTIONS"),
               passed_on("UBSAN_OPTIONS"), format("KILN_NVRTC=%s", library), KILN, "compile",
               "k.cu", "--arch", "sm_80", "--json", "-o", "k.ptx");
}

static void expect_compiled(const char *library, const char *outcome) {
    unlink("k.ptx");
    struct run run = compile_in_empty_environment(library);
    ck_assert_msg(run.status == 0, "%s%s", run.out, run.err);
    ck_assert_str_eq(json_text(parse_json(run.out), "cache"), outcome);
    assert_contains(get_file("k.ptx"), " stored = 22;");
}

TEST_EACH(a_wheel_finds_its_builtins_in_an_empty_environment, NVRTC_VERSIONS - NVRTC_12_0) {
    put_file("k.cu", kernel_storing("", "22"));
    expect_compiled(nvrtc_library(NVRTC_12_0 + _i), "miss");
    expect_compiled(nvrtc_library(NVRTC_12_0 + _i), "hit");
    RUN_KILN(0, "verify");
}

/* In round 1 they are there but cannot be loaded, which only the worker finds out. */
TEST_EACH(a_failure_to_load_the_builtins_is_never_cached, 2) {
    char builtins[PATH_MAX];
    ck_assert(path_beside(nvrtc_library(NVRTC_12_0), BUILTINS, builtins));
    const char *library = format("%s/lib/libnvrtc.so.12", test_dir());
    copy_file(nvrtc_library(NVRTC_12_0), library);
    put_file("k.cu", kernel_storing("", "22"));
    if (_i) {
        char *bytes = (char *)get_file(builtins);
        bytes[EI_OSABI] = ELFOSABI_SOLARIS;
        put_bytes("lib/" BUILTINS, (struct slice){(uint8_t *)bytes, size_of_file(builtins)});
    }
    long daemon = daemon_count("pid");
    struct run run = compile_in_empty_environment(library);
    ck_assert_int_eq(run.status, 3);
    assert_contains(format("%s%s", run.out, run.err), BUILTINS);
    ck_assert_int_eq(daemon_count("compiles"), _i);
    ck_assert_int_eq(daemon_count("entries"), 0);

    put_link("lib/" BUILTINS, builtins);
    expect_compiled(library, "miss");
    ck_assert_int_eq(daemon_count("pid"), daemon);
    RUN_KILN(0, "verify");
}
