/* Where Kiln says why a compile had no precompiled header. */
#include <stdlib.h>

#include "tests/support/host_programs.h"
#include "tests/system/cache_helpers.h"

#define UNFIT "#define V 1\n#define PROGRAM __BASE_FILE__\n"
#define COMPILE_JSON() KILN_JSON(0, "compile", "k.cu", "--arch", "sm_80")

static void assert_reason(const cJSON *object, const char *name, const char *sentence) {
    ck_assert_str_eq(json_text(object, "pch"), "none");
    ck_assert_str_eq(json_text(object, "pch_reason"), name);
    ck_assert_str_eq(json_text(object, "pch_why"), sentence);
}

TEST(the_reason_stays_with_the_entry) {
    setenv("KILN_PCH", "0", 1);
    put_file("v.h", "#define V 1\n");
    put_file("k.cu", kernel_storing("#include \"v.h\"", "V"));
    const cJSON *miss = COMPILE_JSON();
    const char *id = json_text(miss, "id"), *sentence = json_text(miss, "pch_why");
    assert_reason(miss, "off", sentence);
    assert_contains(RUN_KILN(0, "show", id).out, format("%s (off)\n", sentence));
    RUN_KILN(0, "export", "-o", "all.kiln", "*");

    unsetenv("KILN_PCH");
    use_cache("other");
    RUN_KILN(0, "import", "all.kiln");
    RUN_KILN(0, "verify", "--recompile");
    assert_reason(KILN_JSON(0, "show", id), "off", sentence);
    const cJSON *hit = COMPILE_JSON();
    ck_assert_str_eq(json_text(hit, "cache"), "hit");
    assert_reason(hit, "off", sentence);
}

TEST(a_compile_with_a_pch_has_no_reason) {
    put_file("v.h", "#define V 1\n");
    put_file("k.cu", kernel_storing("#include \"v.h\"", "V"));
    const cJSON *made = COMPILE_JSON();
    ck_assert_str_eq(json_text(made, "pch"), "made");
    ck_assert(cJSON_IsNull(json_member(made, "pch_reason")));
    ck_assert(cJSON_IsNull(json_member(made, "pch_why")));
    ck_assert_ptr_null(strstr(RUN_KILN(0, "show", json_text(made, "id")).out, "no PCH"));
    ck_assert_str_eq(kiln_result_pch_reason(NULL), "");
}

TEST(a_terminal_gets_the_headers_name_escaped) {
    put_file("odd\033[2J/v.h", UNFIT);
    struct test_job job = {.text = kernel_storing("#include <v.h>", "V"),
                           .options = {"-Iodd\033[2J"}};
    const kiln_result *result = expect(&job, KILN_MISS);
    assert_contains(kiln_result_pch_reason(result), "odd\033[2J/v.h");
    const char *shown = RUN_KILN(0, "show", kiln_result_id(result)).out;
    assert_contains(shown, "(unfit_text)\n");
    ck_assert_ptr_null(strchr(shown, '\033'));
}

/* Outside a library's directory, such a header would tie the request to its base directory. */
TEST(each_checkout_is_told_its_own_path) {
    for (int i = 0; i < 2; i++) {
        const char *root = format("%s/%s", test_dir(), i ? "longer" : "a"),
                   *header = format("%s/cub/v.h", root);
        put_file(header, UNFIT);
        setenv("KILN_BASE_DIRS", root, 1);
        struct test_job job = {.text = kernel_storing("#include <cub/v.h>", "V"),
                               .options = {format("-I%s", root)}};
        assert_contains(kiln_result_pch_reason(expect(&job, i ? KILN_HIT : KILN_MISS)), header);
    }
}

TEST(the_log_tells_of_the_pch_of_each_compile) {
    build_nvrtc_caller(nvrtc_library(NVRTC_DEFAULT));
    const char *dir = format("%s/tmp/new", test_dir()), *name = format("%s/k.cu", dir);
    setenv("TMPDIR", test_dir(), 1);
    put_file(format("%s/v.h", dir), UNFIT);
    const char *text = kernel_storing("#include \"v.h\"", "V");
    const char *log = expect_outcomes(run_under_kiln(USER(name, text)).err, "miss");
    assert_contains(log, "; pch: none (unfit_text): ");
    assert_contains(strstr(log, "; pch: "), format("%s/v.h", dir));
    log = expect_outcomes(run_under_kiln(USER(name, text)).err, "hit");
    ck_assert_ptr_null(strstr(log, "pch: "));

    put_file("fit.h", "#define V 1\n");
    log = run_under_kiln(USER("k.cu", kernel_storing("#include \"fit.h\"", "V"))).err;
    ck_assert(text_ends_with(log, "; pch: made\n"));
}

TEST_SPLIT(large_headers_get_a_pch_when_their_prelude_comes_again, 0, 1) {
    static const char *const preludes[] = {"#define A", "#define B", "#define A"};
    struct test_job job = {.headers = {{"v.h", "#define V 1\n"}, {"big.h", repeat(' ', 33 * MIB)}}};
    for (size_t i = 0; i < COUNT_OF(preludes); i++) {
        job.text = kernel_storing(format("%s\n#include <v.h>", preludes[i]), format("V + %zu", i));
        const kiln_result *result = expect(&job, KILN_MISS);
        ck_assert_int_eq(kiln_result_pch(result), i < 2 ? KILN_PCH_NONE : KILN_PCH_MADE);
        if (i < 2) assert_contains(kiln_result_pch_reason(result), "32.0 MiB of in-memory headers");
    }
}

TEST(lto_ir_gets_a_pch_when_its_includes_come_again_even_to_a_new_daemon) {
    static const kiln_pch expected[] = {KILN_PCH_NONE, KILN_PCH_MADE, KILN_PCH_USED};
    struct test_job job = {.headers = {{"v.h", "#define V 1\n"}}, .options = {"-dlto"}};
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        job.text = kernel_storing("#include <v.h>", format("V + %zu", i));
        const kiln_result *result = expect(&job, KILN_MISS);
        ck_assert_int_eq(kiln_result_pch(result), expected[i]);
        if (i) continue;
        assert_contains(kiln_result_pch_reason(result), "LTO IR gets one when");
        restart_daemon();
    }
}
