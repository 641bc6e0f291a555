#include "tests/support/link_files.h"

#include <unistd.h>

#include "base/fs.h"

const char *nvjitlink_library(void) {
    const char *path = strstr(RUN(KILN, "--version").out, "nvJitLink: ") + strlen("nvJitLink: ");
    return format("%.*s", (int)strcspn(path, "\n"), path);
}

static void put_code(const char *path, const kiln_result *result, kiln_code kind) {
    struct slice code;
    code.at = kiln_result_code(result, kind, &code.size);
    ck_assert_uint_gt(code.size, 1);
    if (kind == KILN_PTX) code.size--;
    put_bytes(path, code);
}

void put_link_inputs(const char *stem, const char *text) {
    const kiln_result *result = compile(&(struct test_job){.text = text, .options = {"-rdc=true"}});
    put_code(format("%s.cubin", stem), result, KILN_CUBIN);
    put_code(format("%s.ptx", stem), result, KILN_PTX);
    result = compile(&(struct test_job){.text = text, .options = {"-dlto"}});
    put_code(format("%s.ltoir", stem), result, KILN_LTOIR);
}

/* A fatbin with one entry, which is not compressed. */
static void put_fatbin(const char *path, const char *code_path, kiln_code kind) {
    static const uint32_t entry_kinds[] = {[KILN_PTX] = 1, [KILN_CUBIN] = 2, [KILN_LTOIR] = 8};
    enum { HEADER_SIZE = 16, OPTIONS_AT = 64, ENTRY_HEADER_SIZE = 80, FOR_64_BIT_LINUX = 0x11 };
    struct buffer code = BUFFER_UP_TO(MIB), out = BUFFER_UP_TO(2 * MIB);
    ck_assert(file_read(code_path, &code, &(struct error){0}));
    if (kind == KILN_PTX) buffer_append(&code, "", 1);
    while (code.size % 8) buffer_append(&code, "", 1);
    buffer_u32(&out, 0xba55ed50);
    buffer_u32(&out, HEADER_SIZE << 16 | 1);
    buffer_u64(&out, ENTRY_HEADER_SIZE + code.size);
    buffer_u32(&out, 0x0101 << 16 | entry_kinds[kind]);
    buffer_u32(&out, ENTRY_HEADER_SIZE);
    buffer_u64(&out, code.size);
    buffer_u32(&out, 0);
    buffer_u32(&out, OPTIONS_AT);
    buffer_u32(&out, 1 << 16 | 7); /* the code's version */
    buffer_u32(&out, 80);          /* its architecture */
    buffer_u64(&out, 0);
    buffer_u64(&out, FOR_64_BIT_LINUX);
    buffer_u64(&out, 0);
    buffer_u64(&out, 0);
    buffer_u64(&out, OPTIONS_AT + 8); /* where the compiler's options are, and a length of 0 */
    buffer_u64(&out, 0);
    buffer_append(&out, code.at, code.size);
    put_bytes(path, buffer_slice(&out));
    buffer_free(&out);
    buffer_free(&code);
}

void put_link_containers(const char *code, kiln_code kind) {
    put_fatbin("op.fatbin", code, kind);
    put_file("op.s", ".section __nv_relfatbin,\"a\"\n.balign 8\n.incbin \"op.fatbin\"\n"
                     ".section .nvFatBinSegment,\"a\"\n");
    ck_assert_int_eq(RUN("as", "op.s", "-o", "op.o").status, 0);
    unlink("op.a");
    ck_assert_int_eq(RUN("ar", "rc", "op.a", "op.o").status, 0);
}

void put_link_files(int value) {
    put_link_inputs("k", LINK_KERNEL);
    put_link_inputs("op", format("__device__ int op(int x) { return x + %d; }", value));
    put_link_containers("op.cubin", KILN_CUBIN);
}
