/* kiln.conf, `kiln config` and `kiln doctor`. */
#include <sys/stat.h>

#include "cache/store/lock.h"
#include "proto/endpoint.h"
#include "tests/system/remote/nodes.h"

#define USER_FILE "home/.config/kiln/kiln.conf"

static const cJSON *setting(const char *name) {
    return item_of(KILN_JSON(0, "config", name), "settings", 0);
}

TEST(the_file_steers_library_and_daemon_and_a_variable_overrides_it) {
    unsetenv("KILN_CONFIG");
    unsetenv("KILN_CACHE_PATH");
    put_file(USER_FILE, "# mine\nmax_size = 2g\ncache_path = ~/kernels\nworkers = 7\npch = no\n");
    put_file("v.h", "");
    ck_assert_int_eq(
        kiln_result_pch(expect(&(struct test_job){.text = "#include \"v.h\"\n"}, KILN_MISS)),
        KILN_PCH_NONE);
    ck_assert_str_eq(daemon_text("cache_path"), format("%s/home/kernels", test_dir()));
    ck_assert_int_eq(daemon_count("max_bytes"), 2 * GIB);
    ck_assert_int_eq(daemon_count("max_workers"), 2);
    ck_assert_str_eq(json_text(setting("max_size"), "place"),
                     format("%s/" USER_FILE ":2", test_dir()));
    ck_assert_str_eq(json_text(setting("KILN_WORKERS"), "source"), "environment");
    ck_assert_str_eq(json_text(setting("timeout"), "source"), "default");
    ck_assert_str_eq(json_text(setting("pch"), "value"), "off");

    setenv("KILN_MAX_SIZE", "3g", 1);
    assert_contains(RUN_KILN(0, "config").out, "the running daemon has \"2g\", until `kiln stop`");
    assert_contains(RUN_KILN(0, "doctor").out, "the running daemon has another max_size");
}

TEST(mistakes_in_settings_are_pointed_out) {
    put_file("kiln.conf", "max_sise = 1G\nworkers\ntimeout = soon\n");
    setenv("KILN_CONFIG", "kiln.conf", 1);
    setenv("KILN_CACHEPATH", "x", 1);
    setenv("KILN_UNRELATED_THING", "x", 1);
    const char *complaints = RUN_KILN(3, "ls").err;
    assert_contains(complaints,
                    "kiln.conf:1: there is no setting \"max_sise\"; did you mean max_size?");
    assert_contains(complaints, "kiln.conf:2: write a setting as NAME = VALUE");
    assert_contains(complaints, "kiln.conf:3: timeout is \"soon\"");
    assert_contains(complaints, "KILN_CACHEPATH is not a setting; did you mean KILN_CACHE_PATH?");
    ck_assert_ptr_null(strstr(complaints, "UNRELATED"));
    assert_contains(RUN_KILN(3, "config").out, "set it to a number of seconds");
    assert_contains(RUN_KILN(3, "doctor").out, "no daemon starts until that is corrected");
    setenv("KILN_CONFIG", "missing.conf", 1);
    assert_contains(RUN_KILN(0, "config").err, "cannot read");
}

TEST(the_doctor_finds_a_sound_machine_well_and_leaves_no_trace) {
    setenv("LD_LIBRARY_PATH", TEST_BUILD "/tests/fakes", 1);
    const cJSON *report = KILN_JSON(0, "doctor");
    ck_assert_str_eq(column_of(report, "checks", "check"),
                     "settings | socket | folder | lock | shared tier | compiler | headers | pch | "
                     "pch sharing | linker | "
                     "drop-in | driver | clients");
    JSON_EACH (item, json_member(report, "checks"))
        ck_assert_str_eq(json_text(item, "verdict"), "ok");
    ck_assert(daemon_count("requests") == 0 && daemon_count("entries") == 0);
}

TEST(the_doctor_checks_the_compiler_and_its_headers) {
    setenv("KILN_NVRTC", "nowhere.so", 1);
    expect_finding("compiler", "failure", "set KILN_NVRTC");
    const char *script = "mkdir -p bare/lib && cp \"$(dirname \"$0\")\"/libnvrtc*.so.12* bare/lib";
    ck_assert_int_eq(RUN("sh", "-c", script, nvrtc_library(NVRTC_12_0)).status, 0);
    setenv("KILN_NVRTC", "bare", 1);
    expect_finding("headers", "warning", "cuda_fp16.h");
}

TEST(the_doctor_warns_of_a_clients_cache_that_can_be_stale) {
    use_nvrtc(NVRTC_12_0);
    setenv("CUPY_CACHE_DIR", "mine", 1);
    expect_finding("clients", "warning", "CuPy's own disk cache is on because of CUPY_CACHE_DIR");
}

TEST(the_doctor_checks_the_driver) {
    use_nvrtc(NVRTC_12_9);
    setenv("LD_LIBRARY_PATH", TEST_BUILD "/tests/fakes", 1);
    setenv("FAKE_DRIVER_VERSION", "12040", 1);
    expect_finding("driver", "warning",
                   "CUDA 12.4, and loads the cubins of NVRTC 12.9 but not its PTX");
    setenv("FAKE_DRIVER_VERSION", "11080", 1);
    expect_finding("driver", "failure", "cannot load the code");
    setenv("FAKE_GPU_MAJOR", "99", 1);
    expect_finding("driver", "failure", "cannot compile for sm_996");
    setenv("FAKE_DRIVER_ERROR", "100", 1);
    expect_finding("driver", "warning", "no usable GPU: cuInit gave CUDA_ERROR_NO_DEVICE (100)");
    setenv("FAKE_DRIVER_ERROR", "803", 1);
    expect_finding("driver", "warning",
                   "not work: cuInit gave CUDA_ERROR_SYSTEM_DRIVER_MISMATCH (803)");
}

TEST(the_doctor_checks_dir_lock_socket_and_remote_caches) {
    use_nvrtc(NVRTC_12_0);
    ck_assert(mkdir("cache", 0700) == 0 && chmod("cache", 0777) == 0);
    expect_finding("folder", "warning", "others can write");
    setenv("KILN_SERVER", "nobody.sock", 1);
    expect_finding("socket", "failure", "nobody.sock");
    unsetenv("KILN_SERVER");
    restart_daemon();
    setenv("KILN_BUNDLES", "missing.kiln", 1);
    expect_finding("bundle", "failure", "No such file");
    unsetenv("KILN_BUNDLES");
    restart_daemon();

    ck_assert_int_eq(lock_take("cache/" STORE_LOCK_NAME, "", &(int){0}, &(struct error){0}),
                     LOCK_TAKEN);
    expect_finding("lock", "failure", "cache");
    restart_daemon();
    setenv("KILN_CACHE_PATH", "/proc/no-such-folder", 1);
    expect_finding("folder", "failure", "cannot make");
}
