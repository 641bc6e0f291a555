/* Tile kernels, whose code is Tile IR. */
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/host_programs.h"
#include "tests/system/cache_helpers.h"

#define KERNELS                                                        \
    "#include \"value.h\"\n"                                           \
    "extern \"C\" __tile_global__ void tile(int *p) { *p = VALUE; }\n" \
    "extern \"C\" __global__ void simt(int *p) { *p = VALUE; }\n"

static struct slice tile_ir_of(const kiln_result *result) {
    struct slice ir;
    ir.at = kiln_result_code(result, KILN_TILEIR, &ir.size);
    return ir;
}

static const struct {
    const char *options[3];
    bool has_tile_ir;
} modes[] = {{{"--enable-tile"}, true},
             {{"--tile-only", "--tile-preview=simt"}, true},
             {{"--simt-only"}, false},
             {{"--enable-tile", "-default-tile", "-diagnose-implicit-tile-var"}, true},
             {{"--enable-tile", "-dlto"}, true},
             {{"--enable-tile", "-G", "--pch"}, true}};

TEST_SPLIT(each_mode_gives_nvrtcs_result_and_then_hits, 3, COUNT_OF(modes)) {
    use_nvrtc(NVRTC_13_5);
    put_file("value.h", "#define VALUE 1\n");
    const char *const *options = modes[_i].options;
    struct test_job job = {.text = KERNELS, .options = {options[0], options[1], options[2]}};
    const kiln_result *result = expect(&job, KILN_MISS);
    ck_assert_int_eq(kiln_result_nvrtc_status(result), 0);
    ck_assert_int_eq(slice_contains(tile_ir_of(result), "TileIR"), modes[_i].has_tile_ir);
    ck_assert_int_eq(kiln_result_pch(result), KILN_PCH_NONE);
    assert_contains(kiln_result_pch_reason(result), "could give another result");
    /* Given --pch, NVRTC would write a file and say so in its log. */
    if (options[2] && text_equals(options[2], "--pch")) job.options[2] = NULL;
    assert_equals_nvrtc(&job, result);
    job.options[2] = options[2];
    restart_daemon();
    assert_same_results(result, expect(&job, KILN_HIT));
}

TEST(tile_ir_follows_its_headers_and_its_working_directory) {
    use_nvrtc(NVRTC_13_5);
    put_file("value.h", "#define VALUE 1\n");
    put_file("other/value.h", "#define VALUE 2\n");
    struct test_job job = {.text = KERNELS, .options = {"--tile-only"}};
    struct slice first = tile_ir_of(expect(&job, KILN_MISS));

    put_file("value.h", "#define VALUE 2\n");
    const kiln_result *edited = expect(&job, KILN_MISS);
    ck_assert(!slice_equals(first, tile_ir_of(edited)));
    assert_equals_nvrtc(&job, edited);

    ck_assert_int_eq(chdir("other"), 0);
    const kiln_result *moved = expect(&job, KILN_MISS);
    ck_assert(slice_contains(tile_ir_of(moved), format("%s/other", test_dir())));
    assert_equals_nvrtc(&job, moved);
}

/* NVRTC has this header built in, and a worker can open no file. */
TEST_SPLIT(a_kernel_may_use_the_tile_library, 0, 1) {
    use_nvrtc(NVRTC_13_5);
    struct test_job job = {.text = "#include <cuda_tile.h>\n"
                                   "namespace ct = cuda::tiles;\n"
                                   "extern \"C\" __tile_global__ void k(int *p) {\n"
                                   "    auto i = ct::iota<ct::tile<int, ct::shape<8>>>();\n"
                                   "    ct::store(p + i, i + i);\n"
                                   "}\n",
                           .options = {"--enable-tile", "-std=c++20"}};
    const kiln_result *result = expect(&job, KILN_MISS);
    ck_assert_msg(kiln_result_nvrtc_status(result) == 0, "%s", kiln_result_log(result));
    assert_equals_nvrtc(&job, result);
    expect(&job, KILN_HIT);
}

TEST(the_commands_write_and_verify_tile_ir) {
    use_nvrtc(NVRTC_13_5);
    put_file("value.h", "#define VALUE 1\n");
    put_file("k.cu", KERNELS);
    const char *id =
        json_text(KILN_JSON(0, "compile", "k.cu", "--arch", "sm_80", "-o", "k.tileir"), "id");
    struct test_job job = {.text = KERNELS, .options = {"--enable-tile"}, .toolkit_headers = true};
    struct slice ir = tile_ir_of(expect(&job, KILN_HIT));
    put_bytes("wanted", ir);
    ck_assert_int_eq(RUN("cmp", "wanted", "k.tileir").status, 0);
    RUN_KILN(0, "show", id, "--emit", "tileir", "-o", "shown");
    ck_assert_int_eq(RUN("cmp", "wanted", "shown").status, 0);
    assert_contains(RUN_KILN(0, "verify", "--recompile").out, "1 identical");
}

TEST_EACH(the_dropin_serves_tile_ir, 2) {
    build_nvrtc_caller(nvrtc_library(NVRTC_13_5));
    setenv("USER_GETTER", "nvrtcGetTileIRSize", 1);
    const char *source = kernel_storing("extern \"C\" __tile_global__ void t() {}", "1");
    const char *const *tile = USER("k.cu", source, _i ? "--tile-only" : "--enable-tile");
    const char *alone = run_program(tile).out;
    assert_contains(alone, "further size ");
    ck_assert_ptr_null(strstr(alone, "further size 0"));
    expect_outcomes(run_with_and_without_kiln(tile), "miss");
    expect_outcomes(run_with_and_without_kiln(tile), "hit");
}
