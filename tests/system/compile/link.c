/* Linking, against nvJitLink called in the test's own process. */
#include <dlfcn.h>
#include <unistd.h>

#include "base/log.h"
#include "tests/support/link_files.h"

static kiln_error err;

static kiln_input part(const char *name, const char *text, kiln_code kind) {
    struct test_job job = {.text = text, .options = {kind == KILN_LTOIR ? "-dlto" : "-rdc=true"}};
    kiln_input input = {.name = name};
    input.code = kiln_result_code(compile(&job), kind, &input.size);
    return input;
}

static kiln_input operator_adding(int value, kiln_code kind) {
    return part("op", format("__device__ int op(int x) { return x + %d; }", value), kind);
}

static kiln_linkage linkage_of(const kiln_input *inputs, size_t count) {
    return (kiln_linkage){sizeof(kiln_linkage), .inputs = inputs, .input_count = count,
                          .arch = "8.0"};
}

static struct slice expect_link(const kiln_linkage *linkage, kiln_outcome outcome, kiln_code kind) {
    kiln_result *result;
    ck_assert_msg(kiln_link(linkage, &result, &err) == KILN_OK, "%s", err.text);
    ck_assert_int_eq(kiln_result_outcome(result), outcome);
    struct slice code;
    code.at = kiln_result_code(result, kind, &code.size);
    code.at = (const uint8_t *)keep(code);
    kiln_result_free(result);
    return code;
}

static void *function(void *library, const char *name) {
    void *found = dlsym(library, format("nvJitLink%s", name));
    if (!found) found = dlsym(library, format("__nvJitLink%s_12_0", name));
    ck_assert_msg(found, "nvJitLink lacks %s", name);
    return found;
}

#define CALL(name, ...) ((int (*)(__VA_ARGS__))function(library, name))

static struct slice link_directly(const kiln_input inputs[2], const int types[2], bool lto) {
    void *library = dlopen(nvjitlink_library(), RTLD_NOW), *handle;
    ck_assert_ptr_nonnull(library);
    CALL("Create", void **, unsigned, const char *const *)
    (&handle, 1U + lto, ARGV("-arch=sm_80", "-lto"));
    for (int i = 0; i < 2; i++) CALL("AddData", void *, int, const void *, size_t, const char *)
    (handle, types[i], inputs[i].code, inputs[i].size, inputs[i].name);
    ck_assert_int_eq(CALL("Complete", void *)(handle), 0);
    struct slice cubin;
    CALL("GetLinkedCubinSize", void *, size_t *)(handle, &cubin.size);
    cubin.at = (const uint8_t *)repeat(0, cubin.size);
    CALL("GetLinkedCubin", void *, const void *)(handle, cubin.at);
    CALL("Destroy", void **)(&handle);
    return cubin;
}

static const kiln_code mixes[][2] = {
    {KILN_CUBIN, KILN_PTX}, {KILN_LTOIR, KILN_LTOIR}, {KILN_LTOIR, KILN_CUBIN}};

TEST_EACH(a_link_equals_nvjitlinks_and_is_cached, NVRTC_VERSIONS) {
    use_nvrtc(_i);
    for (size_t i = 0; i < COUNT_OF(mixes); i++) {
        kiln_input inputs[] = {part("kernel", LINK_KERNEL, mixes[i][0]),
                               operator_adding(1, mixes[i][1])};
        kiln_linkage linkage = linkage_of(inputs, 2);
        struct slice cubin = expect_link(&linkage, KILN_MISS, KILN_CUBIN);
        const int types[] = {(int)mixes[i][0] + 1, (int)mixes[i][1] + 1};
        ck_assert(slice_equals(cubin, link_directly(inputs, types, mixes[i][0] == KILN_LTOIR)));
        if (i == 0) restart_daemon();
        ck_assert(slice_equals(cubin, expect_link(&linkage, KILN_HIT, KILN_CUBIN)));
    }
}
END_TEST

TEST(the_users_operator_is_inlined_and_part_of_the_key) {
    kiln_input inputs[] = {part("kernel", LINK_KERNEL, KILN_LTOIR),
                           operator_adding(1234, KILN_LTOIR)};
    kiln_linkage linkage = linkage_of(inputs, 2);
    linkage.options = ARGV("-ptx", "-time");
    linkage.option_count = 1;
    const char *ptx = (const char *)expect_link(&linkage, KILN_MISS, KILN_PTX).at;
    assert_contains(strstr(ptx, ".entry k"), ", 1234;");
    inputs[1] = operator_adding(4321, KILN_LTOIR);
    assert_contains((const char *)expect_link(&linkage, KILN_MISS, KILN_PTX).at, ", 4321;");
    linkage.option_count = 2;
    expect_link(&linkage, KILN_BYPASS, KILN_PTX);
}
END_TEST

TEST(equal_links_in_flight_are_joined) {
    kiln_input inputs[] = {part("kernel", LINK_KERNEL, KILN_LTOIR), operator_adding(1, KILN_LTOIR)};
    kiln_linkage linkage = linkage_of(inputs, 2);
    kiln_request requests[8];
    kiln_result *results[COUNT_OF(requests)];
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        requests[i] = (kiln_request){sizeof *requests, .linkage = &linkage};
    ck_assert_int_eq(kiln_compile_batch(requests, COUNT_OF(requests), results, NULL), KILN_OK);
    ck_assert_int_eq(daemon_count("compiles"), 3);
    for (size_t i = COUNT_OF(requests); i--;) {
        assert_same_results(results[0], results[i]);
        kiln_result_free(results[i]);
    }
}
END_TEST

static void expect_refusal(const kiln_linkage *linkage, kiln_status status,
                           const char *part_of_text) {
    kiln_result *result;
    ck_assert_int_eq(kiln_link(linkage, &result, &err), status);
    assert_contains(err.text, part_of_text);
    ck_assert_ptr_null(kiln_result_code(result, KILN_CUBIN, NULL));
    kiln_result_free(result);
}

TEST_EACH(inputs_that_do_not_link_name_the_symbol, NVRTC_VERSIONS) {
    use_nvrtc(_i);
    kiln_input inputs[] = {part("kernel", LINK_KERNEL, KILN_CUBIN), operator_adding(1, KILN_CUBIN),
                           operator_adding(2, KILN_PTX)};
    kiln_linkage linkage = linkage_of(inputs, 1);
    expect_refusal(&linkage, KILN_ELINK, "Undefined reference to '_Z2opi'");
    linkage.input_count = 3;
    expect_refusal(&linkage, KILN_ELINK, "Multiple definition of '_Z2opi'");
    inputs[2] = operator_adding(2, KILN_CUBIN);
    expect_refusal(&linkage, KILN_ELINK, "Multiple definition of '_Z2opi'");
    linkage.input_count = 2;
    linkage.arch = "sm_90";
    expect_refusal(&linkage, KILN_ELINK, "kernel was refused");
    inputs[1].size = 600;
    expect_refusal(&linkage, KILN_ELINK, "op is cut short");
    inputs[1].code = kiln_result_code(compile(&(struct test_job){.text = kernel_storing("", "1")}),
                                      KILN_CUBIN, &inputs[1].size);
    expect_refusal(&linkage, KILN_ELINK, "-rdc=true");
}
END_TEST

TEST(a_failed_link_does_not_show_in_the_log_of_the_next) {
    kiln_input inputs[] = {part("kernel", LINK_KERNEL, KILN_PTX), {.name = "bad"}};
    inputs[1].code = format("%s bogus;", (const char *)inputs[0].code);
    inputs[1].size = strlen(inputs[1].code);
    kiln_linkage linkage = linkage_of(inputs, 2);
    expect_refusal(&linkage, KILN_ELINK, "bad was refused");
    linkage.input_count = 1;
    expect_refusal(&linkage, KILN_ELINK, "Undefined reference");
    struct run verified = RUN(KILN, "verify", "--recompile", "link");
    ck_assert_msg(verified.status == 0, "%s%s", verified.out, verified.err);
}
END_TEST

TEST(wrong_calls_about_links_get_a_code_and_a_sentence) {
    kiln_input input = {"text.cu", LINK_KERNEL, sizeof LINK_KERNEL};
    kiln_linkage linkage = linkage_of(&input, 1);
    ck_assert_int_eq(kiln_link(&linkage, NULL, NULL), KILN_EINVAL);
    expect_refusal(NULL, KILN_EINVAL, "NULL");
    expect_refusal(&(kiln_linkage)KILN_LINKAGE_INIT, KILN_EINVAL, "nothing to link");
    expect_refusal(&linkage, KILN_EINVAL, "text.cu is not a cubin, PTX or LTO IR");
    input = (kiln_input){.size = 4};
    expect_refusal(&linkage, KILN_EINVAL, "input 0 is empty");
    input = operator_adding(1, KILN_PTX);
    linkage.options = ARGV("-bogus");
    linkage.option_count = 1;
    expect_refusal(&linkage, KILN_EOPTION, "-bogus");
    linkage.nvjitlink = "absent.so";
    expect_refusal(&linkage, KILN_ENOCOMPILER, "KILN_NVJITLINK");
    linkage.arch = NULL;
    expect_refusal(&linkage, KILN_EOPTION, "architecture");
}
END_TEST

TEST(the_command_links_what_the_command_compiled) {
    put_file("k.cu", LINK_KERNEL);
    put_file("op.cu", "__device__ int op(int x) { return x + 77; }");
    ck_assert_int_eq(
        RUN(KILN, "compile", "k.cu", "op.cu", "--arch", "80", "--emit", "ltoir", "-o", "parts")
            .status,
        0);
    const char *const *command = ARGV(KILN, "link", "parts/k.sm_80.ltoir", "parts/op.sm_80.ltoir",
                                      "--arch", "80", "-o", "out.ptx", "--json");
    ck_assert_str_eq(json_text(parse_json(run_program(command).out), "cache"), "miss");
    ck_assert_str_eq(json_text(parse_json(run_program(command).out), "cache"), "hit");
    assert_contains(get_file("out.ptx"), ", 77;");
    ck_assert_int_eq(
        RUN(KILN, "link", "parts/k.sm_80.ltoir", "--arch", "80", "-o", "out.ptx", "--emit", "cubin")
            .status,
        1);
    assert_contains(get_file("out.ptx"), ", 77;");
    ck_assert_int_eq(RUN(KILN, "link").status, 2);
    ck_assert_int_eq(RUN(KILN, "link", "out.ptx", "-o", "out.ptx").status, 2);
    ck_assert_int_eq(RUN(KILN, "link", "absent.ptx").status, 3);
}
END_TEST

static struct run link_with_command(const char *kernel, const char *operator) {
    return RUN(KILN, "link", kernel, operator, "--arch", "80", "-o", "out.cubin");
}

static const char *linked_digest(const char *kernel, const char *operator) {
    struct run run = link_with_command(kernel, operator);
    ck_assert_msg(run.status == 0, "%s: %s", operator, run.err);
    return RUN("cksum", "out.cubin").out;
}

static const struct {
    const char *kernel, *operator;
    kiln_code kind;
} contents[] = {{"k.cubin", "op.ltoir", KILN_LTOIR},
                {"k.cubin", "op.cubin", KILN_CUBIN},
                {"k.ltoir", "op.ptx", KILN_PTX}};

/* Only the first round needs -lto for what is inside the container. */
TEST_EACH(fatbins_objects_and_archives_link_as_their_contents_do, COUNT_OF(contents)) {
    put_link_files(1);
    put_link_containers(contents[_i].operator, contents[_i].kind);
    const char *kernel = contents[_i].kernel;
    const char *expected = linked_digest(kernel, contents[_i].operator);
    for (const char *const *path = ARGV("op.fatbin", "op.o", "op.a"); *path; path++) {
        ck_assert_str_eq(linked_digest(kernel, *path), expected);
        ck_assert_int_eq(truncate(*path, (off_t)size_of_file(*path) - 100), 0);
        assert_contains(link_with_command(kernel, *path).err, format("%s is cut short", *path));
    }
}
END_TEST

TEST(a_link_for_an_lto_architecture_gives_ir_that_links_again) {
    use_nvrtc(NVRTC_13_5);
    kiln_input inputs[] = {part("kernel", LINK_KERNEL, KILN_LTOIR),
                           operator_adding(55, KILN_LTOIR)};
    kiln_linkage linkage = linkage_of(inputs, 2);
    linkage.arch = "lto_80";
    struct slice ir = expect_link(&linkage, KILN_MISS, KILN_LTOIR);
    linkage = linkage_of(&(kiln_input){"both", ir.at, ir.size}, 1);
    linkage.options = ARGV("-ptx");
    linkage.option_count = 1;
    assert_contains((const char *)expect_link(&linkage, KILN_MISS, KILN_PTX).at, ", 55;");
}
END_TEST
