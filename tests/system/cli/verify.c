/* `kiln verify`. */
#include <unistd.h>

#include "tests/system/cache_helpers.h"

#define PART_OF_FIRST_ENTRY(role) \
    " WHERE id = (SELECT blob FROM parts WHERE entry = 1 AND role = " #role ")"

static const struct {
    const char *sql, *problem;
} damage[] = {
    {"UPDATE blobs SET data = x''" PART_OF_FIRST_ENTRY(0), "does not match its digest"},
    {"UPDATE blobs SET size = size - 1" PART_OF_FIRST_ENTRY(3), "does not match its digest"},
    {"UPDATE blobs SET size = 0 WHERE id IN (SELECT blob FROM headers)",
     "does not match its digest"},
    {"DELETE FROM blobs" PART_OF_FIRST_ENTRY(2), "its request is missing"},
    {"DELETE FROM blobs" PART_OF_FIRST_ENTRY(3), "its source is missing"},
    {"DELETE FROM headers", "a header that it read is not kept"},
    {"UPDATE entries SET checksum = zeroblob(32) WHERE id = 1", "does not match its checksum"},
    {"UPDATE entries SET uid = randomblob(32) WHERE id = 1", "does not match its checksum"},
    {"UPDATE entries SET arch = 'sm_90' WHERE id = 1", "does not describe"},
};

static struct test_job fill(void) {
    put_file("v.h", "#define V 10\n");
    struct test_job job = {.text = kernel_storing("#include \"v.h\"", "V")};
    expect(&job, KILN_MISS);
    add_axpy("axpy<int, 1>", NULL);
    return job;
}

TEST_EACH(damage_is_found_and_only_a_repair_removes_it, COUNT_OF(damage)) {
    struct test_job job = fill();
    restart_daemon();
    run_sql(damage[_i].sql);
    for (int round = 0; round < 2; round++) {
        const cJSON *problem = item_of(KILN_JSON(3, "verify"), "problems", 0);
        assert_contains(json_text(problem, "problem"), damage[_i].problem);
        ck_assert_str_eq(json_text(problem, "label"), "k.k");
    }
    assert_contains(RUN_KILN(3, "export", "-o", "all.kiln").err, "1 of the entries is damaged");
    ck_assert_int_ne(access("all.kiln", F_OK), 0);
    assert_contains(RUN_KILN(0, "verify", "--repair").out, "(removed)");
    assert_contains(RUN_KILN(0, "verify").out,
                    "checked 1 entry, 5 blobs and 0 programs: no problems");
    assert_contains(kiln_result_reason(expect(&job, KILN_MISS)), "damaged");
    RUN_KILN(0, "verify", "--recompile");
}

TEST(strays_and_damaged_programs_are_found) {
    put_file("k.cu", AXPY);
    RUN_KILN(0, "register", "blas", "k.cu");
    restart_daemon();
    run_sql("UPDATE programs SET definition = x'00'; INSERT INTO blobs VALUES (9, x'01', 0, x'')");
    ck_assert_str_eq(
        column_of(KILN_JSON(0, "verify", "--repair"), "problems", "problem"),
        "a blob belongs to no entry | the program \"blas\" is damaged; register it again");
    ck_assert_int_eq(count_of(KILN_JSON(0, "verify"), "problems"), 0);
}

TEST(a_repair_saves_what_a_damaged_file_still_holds) {
    struct test_job job = fill();
    put_file("k.cu", AXPY);
    RUN_KILN(0, "register", "blas", "k.cu");
    RUN_KILN(0, "pin", "k");
    restart_daemon();
    /* The index no longer agrees with its table. */
    run_sql("PRAGMA writable_schema = ON; UPDATE sqlite_master"
            " SET sql = 'CREATE INDEX entries_by_label ON entries (arch)' WHERE name = "
            "'entries_by_label'");
    assert_contains(RUN_KILN(3, "verify").out, "the file is damaged: ");
    ck_assert_int_ne(access(STORE ".damaged", F_OK), 0);
    assert_contains(RUN_KILN(0, "verify", "--repair").out, "saved 2 entries and 1 program");
    RUN_KILN(0, "verify");
    ck_assert_str_eq(LABELS("ls", "--pinned"), "k.k");
    restart_daemon();
    expect_value(&job, KILN_HIT, 10);
}

TEST_EACH(a_store_that_was_set_aside_stays_until_all_of_it_is_saved, 2) {
    fill();
    restart_daemon();
    char *bytes = (char *)get_file(STORE);
    bytes[_i ? 3 : 69] ^= 1; /* SQLite's mark, or Kiln's */
    put_bytes(STORE, (struct slice){(uint8_t *)bytes, size_of_file(STORE)});
    assert_contains(RUN_KILN(0, "clear").err, "a damaged store is set aside");
    assert_contains(RUN_KILN(0, "verify", "--repair").out,
                    _i ? "stays until you delete it" : "saved 2 entries");
    ck_assert_int_eq(access(STORE ".damaged", F_OK) == 0, _i);
    RUN_KILN(0, "clear", "--all");
    ck_assert_int_ne(access(STORE ".damaged", F_OK), 0);
}

static long recompiled(const cJSON *report, const char *outcome) {
    return json_number(json_member(report, "recompiled"), outcome);
}

TEST_EACH(recompiling_uses_the_stored_files_and_allows_for_chance, 2) {
    use_nvrtc(_i ? NVRTC_12_0 : NVRTC_DEFAULT);
    put_file("inc/a.h", "#pragma once\n__device__ int a;\n");
    put_link("inc/b.h", "a.h");
    const char *both = kernel_storing("#include <a.h>\n#include <b.h>", "a");
    expect(&(struct test_job){.text = both, .options = {"-Iabsent", "-Iinc", "-lineinfo"}},
           KILN_MISS);
    expect(&(struct test_job){.text = "oops"}, KILN_MISS);
    put_file("k.cu", kernel_storing("#include \"inc/crlf.h\"", "V"));
    put_file("inc/crlf.h", "\xef\xbb\xbf#define V 1\r\n");
    RUN_KILN(0, "compile", "k.cu", "--arch", "80", "-o", "k.ptx");
    RUN_KILN(0, "link", "k.ptx", "--arch", "80");
    /* Its names hold the worker's process id, and its log a time. */
    expect(
        &(struct test_job){
            .text = "namespace { template <class T> __global__ void k(T *p) { printf(\"a\"); } }",
            .options = {"-Xptxas=-v"},
            .expressions = {"k<int>"}},
        KILN_MISS);
    expect(&(struct test_job){.text = "namespace { __device__ int g; }\n"
                                      "template <class T> __global__ void t(T *p) { *p = g++; }",
                              .options = {"-G"},
                              .expressions = {"t<int>"}},
           KILN_MISS);
    remove_tree("inc");
    put_file("absent/a.h", "#error not then\n");
    restart_daemon();
    const cJSON *report = KILN_JSON(0, "verify", "--recompile");
    ck_assert_int_eq(recompiled(report, "identical"), 4);
    ck_assert_int_eq(recompiled(report, "equivalent"), 2);
    ck_assert_int_eq(daemon_count("requests"), 0);
    ck_assert_int_eq(daemon_count("entries"), 6);
}

TEST(recompiling_allows_for_precompiled_headers) {
    static const char *const kernels[] = {"sum<int>", "sum<float>"};
    struct test_job job = {.text = "#include <cub/warp/warp_reduce.cuh>\n"
                                   "extern \"C\" __global__ void anchor() { printf(\"text\"); }\n"
                                   "template <class T> __global__ void sum(T *p) {\n"
                                   "  __shared__ typename cub::WarpReduce<T>::TempStorage room;\n"
                                   "  *p = cub::WarpReduce<T>(room).Sum(p[threadIdx.x]); }\n",
                           .toolkit_headers = true};
    for (size_t i = 0; i < COUNT_OF(kernels); i++) {
        job.expressions[0] = kernels[i];
        ck_assert_int_eq(kiln_result_pch(expect(&job, KILN_MISS)),
                         i ? KILN_PCH_USED : KILN_PCH_MADE);
    }
    const cJSON *report = KILN_JSON(0, "verify", "--recompile");
    ck_assert_int_eq(recompiled(report, "identical") + recompiled(report, "equivalent"), 2);
}

/* A macro can hide the clock from Kiln, and so make an entry that a new compile contradicts. */
TEST(recompiling_finds_a_result_that_is_not_the_compilers) {
    setenv("TZ", "AAA+3", 1);
    struct test_job job = {.text =
                               kernel_storing("#define JOIN(a, b) a##b", "JOIN(__TI, ME__)[1]")};
    expect(&job, KILN_MISS);
    add_axpy("axpy<int, 1>", NULL);
    restart_daemon();
    setenv("TZ", "AAA-2", 1);
    RUN_KILN(0, "verify");
    RUN_KILN(0, "verify", "--recompile", "blas");
    assert_contains(RUN_KILN(3, "verify", "--recompile").out,
                    "k.k: compiling it again gives another PTX");
    RUN_KILN(0, "verify", "--recompile", "--repair");
    ck_assert_str_eq(LABELS("ls"), "blas.axpy<int, 1>");
}
