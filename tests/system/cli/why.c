/* `kiln why`, for every reason that there is. */
#include <sys/stat.h>
#include <unistd.h>

#include "cache/reason.h"
#include "tests/system/remote/nodes.h"

/* Each scenario below ends with the request to be explained, and returns what `why` must say of it.
 */

static void miss(struct test_job job) {
    if (!job.text) job.text = kernel_storing("", "1");
    expect(&job, KILN_MISS);
}

static void miss_with(const char *preamble) {
    miss((struct test_job){.text = kernel_storing(preamble, "V"),
                           .options = {"-Ifirst", "-Isecond"}});
}

static const char *first_request(void) {
    add_axpy("axpy<int, 1>", NULL);
    miss((struct test_job){0});
    return "no entry has this source";
}

static const char *new_kernel(void) {
    add_axpy("axpy<int, 1>", NULL);
    add_axpy("axpy<float, 2>", NULL);
    return "  kernels: axpy<float, 2> (was axpy<int, 1>)\n";
}

static const char *compiler_changed(void) {
    use_nvrtc(NVRTC_12_0);
    miss((struct test_job){.toolkit_headers = true});
    use_nvrtc(NVRTC_12_9);
    miss((struct test_job){.toolkit_headers = true});
    /* The toolkit's directories go with it. */
    ck_assert_str_eq(column_of(KILN_JSON(0, "why"), "differences", "reason"), "compiler_changed");
    return "  compiler: 12.9, build ";
}

static const char *source_changed(void) {
    miss_with("// one\n#define V 1\n// two");
    miss_with("// one\n#define V 2\n// two");
    return "     // one\n    -#define V 1\n    +#define V 2\n     // two\n";
}

static const char *header_changed(void) {
    miss((struct test_job){.headers = {{"a.h", "same"}, {"b.h", "old\n"}}});
    miss((struct test_job){.headers = {{"a.h", "same"}, {"b.h", "new\n"}}});
    return "  header b.h\n    @@ -1,1 +1,1 @@\n    -old\n    +new\n";
}

static const char *input_changed(void) {
    for (int value = 1; value <= 2; value++) {
        put_file("k.cu", kernel_storing("", format("%d", value)));
        RUN_KILN(0, "compile", "k.cu", "--arch", "80", "-o", "part.ptx", "--", "-rdc=true");
        RUN_KILN(0, "link", "part.ptx", "--arch", "80");
    }
    return "  input part.ptx: ";
}

static const char *option_changed(void) {
    miss((struct test_job){.options = {"-DSAME", "-DN=1", "--use_fast_math"}});
    miss((struct test_job){.options = {"-DSAME", "-D", "N=2", "-w"}});
    return "  option: -D N=2 (was -DN=1)\n  option: -w\n  option: --use_fast_math is gone\n";
}

static const char *environment_changed(void) {
    setenv("NV_NVVM_VERSION", "nvvm70", 1);
    miss((struct test_job){0});
    setenv("NV_NVVM_VERSION", "nvvm-latest", 1);
    miss((struct test_job){0});
    return "  variable: NV_NVVM_VERSION=nvvm-latest (was NV_NVVM_VERSION=nvvm70)\n";
}

static const char *dir_changed(void) {
    miss((struct test_job){.options = {"-lineinfo"}});
    ck_assert(mkdir("elsewhere", 0700) == 0 && chdir("elsewhere") == 0);
    miss((struct test_job){.options = {"-lineinfo"}});
    return format("  folder: %s/elsewhere (was %s)\n", test_dir(), test_dir());
}

static const char *name_changed(void) {
    miss((struct test_job){.name = "one.cu"});
    miss((struct test_job){.name = "two.cu"});
    return "  name: two.cu (was one.cu)\n";
}

static void miss_in_temp_dir(const char *name) {
    setenv("TMPDIR", test_dir(), 1);
    miss((struct test_job){.name = format("%s/%s", test_dir(), name), .options = {"-lineinfo"}});
}

static const char *temporary_path(void) {
    miss_in_temp_dir("one.cu");
    miss_in_temp_dir("two.cu");
    return format("%s/two.cu (was %s/one.cu)", test_dir(), test_dir());
}

static const char *replaced(void) {
    temporary_path();
    miss_in_temp_dir("one.cu");
    return "replaced, unused, by one for another temporary path";
}

static const char *file_changed(void) {
    put_file("second/outer.h", "#include \"v.h\"\n");
    put_file("second/v.h", "#define V 1\n");
    miss_with("#include <outer.h>");
    put_file("second/v.h", "#define V 2\n");
    miss_with("#include <outer.h>");
    return "  changed second/v.h\n    @@ -1,1 +1,1 @@\n    -#define V 1\n    +#define V 2\n";
}

/* Its directory was absent too, and stood for it. */
static const char *file_appeared(void) {
    put_file("second/sub/v.h", "#define V 1\n");
    put_file("first/other.h", "");
    miss_with("#include <sub/v.h>");
    put_file("first/sub/v.h", "#define V 2\n");
    miss_with("#include <sub/v.h>");
    return "  appeared first/sub/v.h: 12 B\n";
}

static const char *file_vanished(void) {
    put_file("first/v.h", "#define V 1\n");
    put_file("second/v.h", "#define V 2\n");
    miss_with("#include <v.h>");
    unlink("first/v.h");
    miss_with("#include <v.h>");
    return "  vanished first/v.h\n";
}

static const char *file_aliased(void) {
    put_file("first/a.h", "#pragma once\n#define V 1\n");
    copy_file("first/a.h", "first/b.h");
    miss_with("#include <a.h>\n#include <b.h>");
    ck_assert(unlink("first/b.h") == 0 && link("first/a.h", "first/b.h") == 0);
    miss_with("#include <a.h>\n#include <b.h>");
    return "  aliased first/b.h: the same file as first/a.h (was a file of its own)\n";
}

static const char *made_with_pch(void) {
    put_file("first/v.h", "#define V 1\n");
    miss_with("#include <v.h>");
    setenv("KILN_PCH", "0", 1);
    miss_with("#include <v.h>");
    return "with KILN_PCH off";
}

static const char *suspect(void) {
    enter_fixtures();
    setenv("KILN_BUNDLES", FORMAT_1 "/links.kiln", 1);
    ck_assert_int_eq(RUN(FORMAT_1 "/link-requests", KILN, "symbolic").status, 0);
    return "may have read a linked header twice";
}

static const char *damaged(void) {
    miss((struct test_job){0});
    restart_daemon();
    run_sql("UPDATE blobs SET data = x''" PART(0));
    miss((struct test_job){0});
    return "the stored entry was damaged";
}

static const char *remote_damaged(void) {
    use_remote(dir_url());
    upload_storing(1);
    ck_assert_int_eq(truncate(only_object("shared"), 100), 0);
    miss((struct test_job){0});
    return "it does not match its checksum";
}

static const char *untrusted(void) {
    use_remote(dir_url());
    upload_storing(1);
    RUN_KILN(0, "keygen");
    setenv("KILN_TRUSTED_KEYS", "kiln.key.pub", 1);
    miss((struct test_job){0});
    return "it is not signed";
}

static const char *evicted(void) {
    setenv("KILN_MAX_SIZE", "250K", 1);
    miss(bulky_job(1));
    miss(bulky_job(2));
    miss(bulky_job(1));
    return "the entry was evicted: the store reached KILN_MAX_SIZE";
}

static const char *removed(void) {
    miss((struct test_job){0});
    RUN_KILN(0, "rm", "k");
    miss((struct test_job){0});
    return "the entry was removed: by kiln rm";
}

static const char *not_stored(void) {
    setenv("KILN_MAX_SIZE", "150K", 1);
    miss(bulky_job(1));
    restart_daemon();
    miss(bulky_job(1));
    return "could not be stored: an entry is larger than KILN_MAX_SIZE";
}

static void bypass(const char *text, const char *option) {
    expect(&(struct test_job){.text = text, .options = {option}}, KILN_BYPASS);
}

static const char *disabled(void) {
    setenv("KILN_DISABLE", "1", 1);
    bypass("", NULL);
    return "the cache is turned off";
}

static const char *uses_clock(void) {
    put_file("when.h", "__device__ const char *when = __TIME__;\n");
    bypass("#include \"when.h\"\n", NULL);
    return "__TIME__ or __DATE__ is mentioned: when.h";
}

static const char *writes_report(void) {
    bypass("", "--time=times.csv");
    return "an option writes a report: --time=times.csv";
}

static const char *unknown_option(void) {
    bypass("", "--from-the-future");
    return "Kiln does not know an option: --from-the-future";
}

static const char *opaque_option(void) {
    put_file("ptxas.txt", "-O1\n");
    bypass("", "-Xptxas=--options-file=ptxas.txt");
    return "settings that Kiln cannot check: -Xptxas=--options-file=ptxas.txt";
}

static const char *file_error(void) {
    bypass("#include \"/proc/self/mem\"\n", NULL);
    return "may pass: /proc/self/mem";
}

static const char *misbehave(const char *how, const char *explanation) {
    setenv("KILN_NVRTC", FAKE_NVRTC, 1);
    bypass(how, NULL);
    return explanation;
}

static const char *file_route(void) {
    return misbehave("access /", "a file call that Kiln does not serve: access");
}

static const char *compiler_failure(void) {
    return misbehave("internal", "NVRTC_ERROR_INTERNAL_ERROR");
}

static const char *unstated_input(void) {
    return misbehave("getcwd", "the result holds the working directory");
}

static const char *(*const scenarios[REASON_COUNT])(void) = {
    [REASON_NEW] = first_request,
    [REASON_NEW_KERNEL] = new_kernel,
    [REASON_COMPILER_CHANGED] = compiler_changed,
    [REASON_SOURCE_CHANGED] = source_changed,
    [REASON_HEADER_CHANGED] = header_changed,
    [REASON_INPUT_CHANGED] = input_changed,
    [REASON_OPTION_CHANGED] = option_changed,
    [REASON_ENVIRONMENT_CHANGED] = environment_changed,
    [REASON_DIR_CHANGED] = dir_changed,
    [REASON_NAME_CHANGED] = name_changed,
    [REASON_TEMPORARY_PATH] = temporary_path,
    [REASON_FILE_CHANGED] = file_changed,
    [REASON_FILE_APPEARED] = file_appeared,
    [REASON_FILE_VANISHED] = file_vanished,
    [REASON_FILE_ALIASED] = file_aliased,
    [REASON_MADE_WITH_PCH] = made_with_pch,
    [REASON_SUSPECT] = suspect,
    [REASON_DAMAGED] = damaged,
    [REASON_REMOTE_DAMAGED] = remote_damaged,
    [REASON_UNTRUSTED] = untrusted,
    [REASON_EVICTED] = evicted,
    [REASON_REMOVED] = removed,
    [REASON_REPLACED] = replaced,
    [REASON_NOT_STORED] = not_stored,
    [REASON_DISABLED] = disabled,
    [REASON_CLOCK] = uses_clock,
    [REASON_REPORT] = writes_report,
    [REASON_UNKNOWN_OPTION] = unknown_option,
    [REASON_FILE_ERROR] = file_error,
    [REASON_FILE_ROUTE] = file_route,
    [REASON_COMPILER_FAILURE] = compiler_failure,
    [REASON_UNSTATED_INPUT] = unstated_input,
    [REASON_OPAQUE_OPTION] = opaque_option,
};

static const char *reason_of(const cJSON *why) {
    return json_text(json_member(why, "miss"), "reason");
}

TEST_EACH(every_reason_is_explained_counted_and_documented, REASON_COUNT - 1) {
    const char *name = reason_name((enum reason)(_i + 1));
    ck_assert_msg(scenarios[_i + 1], "no scenario gives %s", name);
    const char *explanation = scenarios[_i + 1]();
    ck_assert_str_eq(reason_of(KILN_JSON(0, "why")), name);
    ck_assert_int_gt(json_number(json_member(daemon_stats(), "reasons"), name), 0);
    restart_daemon();
    assert_contains(RUN_KILN(0, "why").out, explanation);
    assert_contains(get_file(TEST_SOURCE "/docs/reference/reasons.md"), format("`%s`", name));
}

TEST(a_request_that_got_no_result_is_explained) {
    allow_crashes();
    setenv("KILN_NVRTC", FAKE_NVRTC, 1);
    ck_assert_ptr_null(try_compile(&(struct test_job){.text = "exit"}, &(kiln_error){0}));
    ck_assert_str_eq(reason_of(KILN_JSON(0, "why")), "crash");
    assert_contains(RUN_KILN(0, "why").out, "k for sm_80 got no result");
}

TEST(the_same_instantiation_is_nearer_than_a_later_one) {
    struct test_job job = {"blas.cu", AXPY, .expressions = {"axpy<int, 1>"}};
    const char *first = kiln_result_id(expect(&job, KILN_MISS));
    job.text = "// edited\n" AXPY;
    job.expressions[0] = "axpy<int, 2>";
    expect(&job, KILN_MISS);
    job.expressions[0] = "axpy<int, 1>";
    ck_assert_str_eq(kiln_result_reason(expect(&job, KILN_MISS)), "the source changed");
    ck_assert_str_eq(json_text(KILN_JSON(0, "why"), "nearest_id"), first);
}

TEST(a_program_named_by_its_hash_is_known_by_its_kernel) {
    miss((struct test_job){format("/x/%s.cubin.cu", repeat('a', 40)),
                           .text = kernel_storing("", "1")});
    miss((struct test_job){format("/x/%s.cubin.cu", repeat('b', 40)),
                           .text = kernel_storing("", "2")});
    ck_assert_str_eq(reason_of(KILN_JSON(0, "why")), "source_changed");
    ck_assert_str_eq(LABELS("ls"), "k | k");
}

TEST(programs_that_share_only_a_name_are_not_compared) {
    for (int is_file = 0; is_file < 2; is_file++) {
        for (int n = 0; n < 2; n++)
            miss((struct test_job){is_file ? "k.cu" : "generated",
                                   .text = format("__global__ void k%d%d() {}", is_file, n)});
        ck_assert_str_eq(reason_of(KILN_JSON(0, "why")), is_file ? "source_changed" : "new");
    }
}

TEST(a_replaced_option_is_one_difference) {
    miss((struct test_job){0});
    miss((struct test_job){.options = {"-Ione"}});
    miss((struct test_job){.options = {"-Itwo"}});
    assert_contains(RUN_KILN(0, "why").out, "option: -Ione is gone\n  option: -Itwo\n");
}

TEST(a_removal_is_not_all_the_cause_when_the_headers_differ_too) {
    for (int round = 0; round < 3; round++) {
        put_file("first/v.h", round < 2 ? "#define V 1\n" : "#define V 2\n");
        setenv("KILN_PCH", "0", 1);
        miss_with("#include <v.h>");
        ck_assert_int_eq(!!strstr(RUN_KILN(0, "why").out, "other headers"), round == 2);
        RUN_KILN(0, "clear");
    }
}

TEST(an_id_or_pattern_picks_the_miss_even_after_the_history_has_gone) {
    ck_assert_str_eq(RUN_KILN(0, "why").out, "No request has missed.\n");
    add_axpy("axpy<int, 1>", "sm_80");
    const char *id = add_axpy("axpy<int, 1>", "sm_90");
    miss((struct test_job){0});
    expect(&(struct test_job){.text = kernel_storing("", "1")}, KILN_HIT);
    assert_contains(RUN_KILN(0, "why").out, "The latest request, k.k for sm_80, was a hit.");
    for (int round = 0; round < 2; round++) {
        ck_assert_str_eq(reason_of(KILN_JSON(0, "why", "axpy")), "option_changed");
        assert_contains(RUN_KILN(0, "why", format("%.7s", id)).out,
                        "sm_90 (was --gpu-architecture=sm_80)");
        restart_daemon();
        run_sql("DELETE FROM history");
    }
    assert_contains(RUN_KILN(3, "why", "axp").err, "`kiln ls '*axp*'`");
    RUN_KILN(0, "rm", "--arch", "80");
    assert_contains(RUN_KILN(0, "why", id).out, "there is no more to show: it is gone");
    RUN_KILN(0, "rm", id);
    assert_contains(RUN_KILN(3, "why", id).err,
                    "is gone, because the entry was removed: by kiln rm");
}

TEST(a_touched_header_is_the_cause_under_line_information) {
    put_file("v.h", "#define V 1\n");
    struct test_job job = {.text = kernel_storing("#include \"v.h\"", "V"),
                           .options = {"-lineinfo"}};
    miss(job);
    ck_assert_int_eq(RUN("touch", "-d", "2020-01-01", "v.h").status, 0);
    miss(job);
    assert_contains(RUN_KILN(0, "why").out, "v.h: touched, and line information holds its time");
}

TEST(a_long_diff_is_shortened_and_works_without_a_store) {
    unsetenv("KILN_CACHE_PATH");
    unsetenv("HOME");
    miss_with("#define V 1");
    miss_with(format("#define V 1%s// the end", repeat('\n', 100)));
    struct run run = RUN_KILN(0, "why");
    assert_contains(run.out, "more, which --full shows");
    assert_contains(run.err, "warning: new results stay in memory");
    ck_assert_ptr_null(strstr(run.out, "the end"));
    assert_contains(RUN_KILN(0, "why", "--full").out, "+// the end\n");
    assert_contains(json_text(item_of(KILN_JSON(0, "why"), "differences", 0), "diff"),
                    "+// the end\n");
}
