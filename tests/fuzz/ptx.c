/* PTX from a bundle, as `kiln verify --recompile` and `kiln warm` compare it. */
#include "client/cli/equivalence/ptx.h"
#include "tests/fuzz/fuzz.h"

static void ptx_seeds(void) {
    SEED_TEXTS(".version 8.0\n.global .b8 $str$1[1] = {0};\n"
               ".entry _ZN42_GLOBAL__N__00000000_4_a_cu_e51bca4d_230951kEv() {\n"
               "$L__BB0_1: mov.u64 %rd1, $str$1; prototype_0 : .callprototype ()_ ();\n"
               "bra $L__BB0_1; // comment\n}\n.file 1 \"a.cu\"\n",
               ".section .debug_abbrev {\n.b8 1,17,1,3,8,0,0,2,52,0,73,19,2,10,0,0,0\n}\n"
               ".section .debug_info {\n.b32 26\n.b8 2,0\n.b32 .debug_abbrev\n.b8 8,1,97,0,2\n"
               ".b32 11\n.b8 9,3\n.b64 $str\n.b8 0\n}\n"
               ".section .debug_str {\n$L__info_string0:\n.b8 97,0\n}\n");
}

FUZZ(ptx, 20000) {
    struct buffer *normal = temp_buffer(), *commented = temp_buffer(), *again = temp_buffer();
    const char *ptx = take_text(&input, '\0');
    ptx_normalize(normal, ptx);
    text_append(commented, "// comment\n%s", ptx);
    ptx_normalize(again, buffer_string(commented));
    REQUIRE(!normal->error && slice_equals(buffer_slice(normal), buffer_slice(again)));
}
