/* LTO IR from several working directories. The reference is NVRTC's own IR for the real directory,
 * and the two are compared by what they link to. */
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/direct_nvrtc.h"
#include "tests/support/host_programs.h"
#include "tests/system/cache_helpers.h"

#define HEADER(value) "static __device__ __noinline__ int get(int x) { return x * " #value "; }\n"
#define SOURCE                                   \
    "#include \"beside.h\"\n"                    \
    "#include <up.h>\n"                          \
    "namespace { __device__ int hidden; }\n"     \
    "extern \"C\" __global__ void k(int *p) {\n" \
    "    int idle;\n"                            \
    "    assert(*p);\n"                          \
    "    *p = get(hidden++) + UP;\n"             \
    "}\n"

static void enter(const char *name, const char *header) {
    const char *dir = format("%s/%s", test_dir(), name);
    put_file(format("%s/beside.h", dir), header);
    put_file(format("%s/../up/up.h", dir), "#define UP 1\n");
    ck_assert_int_eq(chdir(dir), 0);
    setenv("PWD", dir, 1);
}

static struct slice ir_of(const kiln_result *result) {
    struct slice ir;
    ir.at = kiln_result_code(result, KILN_LTOIR, &ir.size);
    return ir;
}

static struct slice nvrtcs_ir(const struct test_job *job) {
    kiln_source source = source_of(job);
    struct direct_result direct = direct_compile(getenv("KILN_NVRTC"), &source, NULL, 0);
    struct slice ir = {(uint8_t *)direct.code[KILN_LTOIR].at, direct.code[KILN_LTOIR].size};
    ir.at = (const uint8_t *)keep(ir);
    direct_free(&direct);
    return ir;
}

static struct slice linked(struct slice ir, const char *option) {
    kiln_linkage linkage = {sizeof linkage,     .inputs = &(kiln_input){"ir", ir.at, ir.size},
                            .input_count = 1,   .arch = "80",
                            .options = &option, .option_count = option ? 1 : 0};
    /* Such a cubin holds its PTX, whose `callseq` comments count on from the worker's last link. */
    if (option && text_equals(getenv("KILN_NVRTC"), nvrtc_library(NVRTC_12_0))) restart_daemon();
    kiln_result *result;
    kiln_error err;
    ck_assert_msg(kiln_link(&linkage, &result, &err) == KILN_OK, "%s", err.text);
    struct slice cubin;
    cubin.at = kiln_result_code(result, KILN_CUBIN, &cubin.size);
    ck_assert_uint_gt(cubin.size, 0);
    cubin.at = (const uint8_t *)keep(cubin);
    kiln_result_free(result);
    return cubin;
}

static void assert_links_alike(const struct test_job *job, const kiln_result *result) {
    static const char *const options[] = {NULL, "-lineinfo", "-g"};
    struct slice theirs = nvrtcs_ir(job);
    for (size_t i = 0; i < COUNT_OF(options); i++)
        ck_assert(slice_equals(linked(ir_of(result), options[i]), linked(theirs, options[i])));
}

static const struct test_job lto_job = {.text = SOURCE, .options = {"-dlto", "-I../up"}};

TEST_SPLIT(another_dir_hits_and_links_to_the_same_cubin, 1, NVRTC_VERSIONS) {
    use_nvrtc(NVRTC_VERSIONS - 1 - _i);
    enter("a", HEADER(2));
    expect(&lto_job, KILN_MISS);
    enter("deeper/b", HEADER(2));
    const kiln_result *hit = expect(&lto_job, KILN_HIT);
    assert_contains(kiln_result_log(hit), "k.cu(5): warning");
    ck_assert_int_eq(daemon_count("hits"), 1);
    assert_links_alike(&lto_job, hit);
    assert_contains(RUN_KILN(0, "show", kiln_result_id(hit)).out, "from any directory");

    enter("c", HEADER(3));
    const kiln_result *miss = expect(&lto_job, KILN_MISS);
    assert_contains(kiln_result_reason(miss), "a file changed: ");
    assert_links_alike(&lto_job, miss);
}

static const char *linked_with_lines(struct slice ir) {
    struct test_job caller = {
        .name = "caller.cu",
        .text = "__device__ int op(int); __global__ void k(int *p) { *p = op(*p); }",
        .options = {"-dlto", "-lineinfo"}};
    struct slice lines = ir_of(compile(&caller));
    const kiln_input inputs[] = {{"op", ir.at, ir.size}, {"caller", lines.at, lines.size}};
    kiln_linkage linkage = {sizeof linkage,
                            .inputs = inputs,
                            .input_count = 2,
                            .arch = "80",
                            .options = ARGV("-ptx", "-lineinfo"),
                            .option_count = 2};
    kiln_result *result;
    ck_assert_int_eq(kiln_link(&linkage, &result, NULL), KILN_OK);
    const char *ptx = format("%s", (const char *)kiln_result_code(result, KILN_PTX, NULL));
    kiln_result_free(result);
    return ptx;
}

TEST(beside_ir_with_line_information_only_the_list_of_files_differs) {
    enter("a", "");
    struct test_job op = {.text = "__device__ int op(int x) { return x * 7; }",
                          .options = {"-dlto"}};
    char *ours = (char *)linked_with_lines(ir_of(compile(&op)));
    char *theirs = (char *)linked_with_lines(nvrtcs_ir(&op));
    assert_contains(theirs, "\t.loc\t");
    for (char *line; (line = strsep(&theirs, "\n"));) {
        const char *our_line = strsep(&ours, "\n");
        if (!text_after(line, "\t.file\t")) ck_assert_pstr_eq(our_line, line);
    }
    ck_assert_ptr_null(ours);
}

TEST(another_dir_uses_the_pch) {
    struct test_job job = {.text = kernel_storing("#include \"beside.h\"", "get(1)"),
                           .options = {"-dlto"}};
    enter("a", HEADER(2));
    expect(&job, KILN_MISS);
    enter("b", HEADER(2));
    job.text = kernel_storing("#include \"beside.h\"", "get(2)");
    ck_assert_int_eq(kiln_result_pch(expect(&job, KILN_MISS)), KILN_PCH_MADE);
    enter("c", HEADER(2));
    job.text = kernel_storing("#include \"beside.h\"", "get(3)");
    ck_assert_int_eq(kiln_result_pch(expect(&job, KILN_MISS)), KILN_PCH_USED);
}

/* An entry for exact bytes has the key that formats 1 and 2 gave to every entry of LTO IR. */
TEST(an_entry_for_the_real_dir_is_exact_and_hits_from_there) {
    setenv("KILN_PCH", "0", 1);
    for (int i = 0; i < 2; i++) {
        enter(i ? "a" : "b", HEADER(2));
        ck_assert(slice_equals(ir_of(expect(&lto_job, KILN_MISS)), nvrtcs_ir(&lto_job)));
    }
    restart_daemon();
    unsetenv("KILN_PCH");
    ck_assert(slice_equals(ir_of(expect(&lto_job, KILN_HIT)), nvrtcs_ir(&lto_job)));
    enter("c", HEADER(2));
    assert_contains(kiln_result_reason(expect(&lto_job, KILN_MISS)), "any directory (was ");
}

TEST_EACH(line_information_keeps_the_dir, 3) {
    struct test_job job = {.text = kernel_storing("", "1"), .options = {"-dlto"}};
    if (_i < 2) job.options[1] = _i ? "-G" : "-lineinfo";
    if (_i == 2) setenv("NVRTC_APPEND_FLAGS", "-lineinfo", 1);
    enter("a", "");
    expect(&job, KILN_MISS);
    enter("b", "");
    assert_contains(kiln_result_reason(expect(&job, KILN_MISS)), "the working directory");
}

TEST(a_queued_job_keeps_the_dir_that_it_was_submitted_in) {
    kiln_source source = source_of(&lto_job);
    kiln_queue *queue;
    kiln_job *job;
    kiln_result *result;
    enter("a", HEADER(2));
    ck_assert_int_eq(kiln_queue_create(0, &queue, NULL), KILN_OK);
    ck_assert_int_eq(
        kiln_submit(queue, &(kiln_request){sizeof(kiln_request), .source = &source}, &job, NULL),
        KILN_OK);
    enter("b", HEADER(3));
    ck_assert_int_eq(kiln_wait(job, -1, &result, NULL), KILN_OK);
    ck_assert_int_eq(kiln_result_outcome(result), KILN_MISS);
    kiln_result_free(result);
    kiln_queue_free(queue);
    enter("c", HEADER(2));
    expect(&lto_job, KILN_HIT);
    ck_assert_int_eq(daemon_count("requests"), 2);
}

/* The IR holds the name for the linker's warnings, where no check of Kiln's could find it. */
TEST(a_program_in_a_temporary_dir_keeps_its_name) {
    build_nvrtc_caller(nvrtc_library(NVRTC_DEFAULT));
    setenv("TMPDIR", test_dir(), 1);
    for (int i = 0; i < 2; i++) {
        const char *name = format("%s/tmp%d/k.cu", test_dir(), i);
        const char *log = run_under_kiln(USER(name, kernel_storing("", "1"), "-dlto")).err;
        assert_contains(expect_outcomes(log, "miss"), "tied to its temporary directory");
    }
    ck_assert_int_eq(daemon_count("entries"), 1);
}
