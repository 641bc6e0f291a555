/* Outputs that are fatbins. Of the tested releases, only 13.5 has nvFatbin beside it. */
#include <dlfcn.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/log.h"
#include "tests/system/cache_helpers.h"

#define FATBIN_MAGIC "\x50\xed\x55\xba"

/* The kinds of a fatbin's entries. */
enum { ENTRY_PTX = 1, ENTRY_CUBIN = 2, ENTRY_LTOIR = 8, ENTRY_TILEIR = 128 };

static const char *beside_13_5(const char *name) {
    char path[PATH_MAX];
    ck_assert(path_beside(nvrtc_library(NVRTC_13_5), name, path));
    return format("%s", path);
}

static void put_sources(void) {
    use_nvrtc(NVRTC_13_5);
    put_file("op.cu", "__device__ int op(int x) { return x + __CUDA_ARCH__; }\n");
    put_file("k.cu", "__device__ int op(int); __global__ void k(int *p) { *p = op(*p); }\n");
}

/* The entries in order, as in "cubin 80, ptx 90". */
static const char *entries_of(const char *path) {
    enum { HEADER_SIZE = 16 };
    struct {
        uint16_t kind, version;
        uint32_t header_size;
        uint64_t code_size;
        uint32_t other[3], arch;
    } entry;
    const char *bytes = get_file(path), *list = "";
    ck_assert_msg(text_after(bytes, FATBIN_MAGIC), "%s is not a fatbin", path);
    for (size_t at = HEADER_SIZE; at + sizeof entry <= size_of_file(path);
         at += entry.header_size + entry.code_size) {
        memcpy(&entry, bytes + at, sizeof entry);
        const char *name = format("kind %u", entry.kind);
        if (entry.kind == ENTRY_PTX) name = format("ptx %u", entry.arch);
        if (entry.kind == ENTRY_CUBIN) name = format("cubin %u", entry.arch);
        if (entry.kind == ENTRY_LTOIR) name = format("ltoir %u", entry.arch);
        if (entry.kind == ENTRY_TILEIR) name = "tileir";
        list = format("%s%s%s", list, *list ? ", " : "", name);
    }
    return list;
}

#define CALL(name, ...) ((int (*)(__VA_ARGS__))must(dlsym(library, "nvJitLink" name)))

/* Links k.fatbin and op.fatbin with nvJitLink itself. */
static const char *linked_ptx(const char *arch_option) {
    void *library = must(dlopen(beside_13_5("libnvJitLink.so.13"), RTLD_NOW)), *link;
    enum { INPUT_FATBIN = 4 };
    int status = CALL("Create", void **, uint32_t,
                      const char *const *)(&link, 3, ARGV(arch_option, "-lto", "-ptx"));
    status |= CALL("AddFile", void *, int, const char *)(link, INPUT_FATBIN, "out/k.fatbin");
    status |= CALL("AddFile", void *, int, const char *)(link, INPUT_FATBIN, "out/op.fatbin");
    status |= CALL("Complete", void *)(link);
    size_t size = 0;
    status |= CALL("GetLinkedPtxSize", void *, size_t *)(link, &size);
    char *ptx = (char *)repeat(' ', size + 1);
    status |= CALL("GetLinkedPtx", void *, char *)(link, ptx);
    ck_assert_int_eq(status, 0);
    CALL("Destroy", void **)(&link);
    return ptx;
}

TEST(one_fatbin_holds_every_architecture) {
    put_sources();
    const cJSON *json =
        KILN_JSON(0, "compile", "op.cu", "--arch", "80,90a,compute_90", "-o", "op.fatbin");
    ck_assert_str_eq(entries_of("op.fatbin"), "cubin 80, cubin 90, ptx 90");
    ck_assert_str_eq(column_of(json, "results", "output"), "op.fatbin | op.fatbin | op.fatbin");
    const char *script = "$0 compile op.cu --arch 80,90a,compute_90 --emit fatbin -o - >piped";
    ck_assert_int_eq(RUN("sh", "-c", script, KILN).status, 0);
    ck_assert_int_eq(RUN("cmp", "piped", "op.fatbin").status, 0);

    /* The name makes it a fatbin, and --emit chooses the code in it. */
    RUN_KILN(0, "compile", "op.cu", "--arch", "80", "--emit", "ptx", "-o", "op.fatbin");
    ck_assert_str_eq(entries_of("op.fatbin"), "ptx 80");
    ck_assert_int_eq(daemon_count("compiles"), 3);
}

TEST(nvjitlink_takes_the_code_for_its_architecture) {
    put_sources();
    RUN_KILN(0, "compile", "k.cu", "op.cu", "--arch", "80,90", "--emit", "fatbin", "-o", "out",
             "--", "-dlto");
    ck_assert_str_eq(RUN("ls", "out").out, "k.fatbin\nop.fatbin\n");
    ck_assert_str_eq(entries_of("out/op.fatbin"), "ltoir 80, ltoir 90");
    assert_contains(linked_ptx("-arch=sm_80"), ", 800;");
    assert_contains(linked_ptx("-arch=sm_90"), ", 900;");
}

TEST(each_kernel_may_have_a_fatbin_of_its_own) {
    use_nvrtc(NVRTC_13_5);
    put_file("k.cu", AXPY);
    RUN_KILN(0, "compile", "k.cu", "--arch", "80,90", "--kernel", "axpy<int, 1>", "--kernel",
             "axpy<int, 2>", "--each", "--emit", "fatbin", "-o", "out");
    ck_assert_str_eq(RUN("ls", "out").out, "k.axpy_int_1.fatbin\nk.axpy_int_2.fatbin\n");
    ck_assert_str_eq(entries_of("out/k.axpy_int_2.fatbin"), "cubin 80, cubin 90");
    ck_assert_int_eq(RUN("grep", "-q", "_Z4axpyIiLi2E", "out/k.axpy_int_2.fatbin").status, 0);
    ck_assert_int_eq(RUN("grep", "-q", "_Z4axpyIiLi1E", "out/k.axpy_int_2.fatbin").status, 1);
}

TEST(a_fatbin_holds_tile_ir_once) {
    use_nvrtc(NVRTC_13_5);
    put_file("k.cu", "extern \"C\" __tile_global__ void k(int *p) { *p = VALUE; }\n");
    RUN_KILN(0, "compile", "k.cu", "--arch", "80,90", "-DVALUE=1", "-o", "k.fatbin", "--",
             "--enable-tile");
    ck_assert_str_eq(entries_of("k.fatbin"), "cubin 80, cubin 90, tileir");
    assert_contains(RUN_KILN(2, "compile", "k.cu", "--arch", "80,90", "-DVALUE=__CUDA_ARCH__", "-o",
                             "k.fatbin", "--", "--tile-only")
                        .err,
                    "the Tile IR for sm_90 differs from that for sm_80");
}

TEST(a_link_may_give_a_fatbin) {
    put_sources();
    RUN_KILN(0, "compile", "k.cu", "op.cu", "--arch", "80", "-o", "./", "--", "-rdc=true");
    RUN_KILN(0, "link", "k.sm_80.cubin", "op.sm_80.cubin", "--arch", "80", "-o", "k.fatbin");
    ck_assert_str_eq(entries_of("k.fatbin"), "cubin 80");
}

TEST(a_fatbin_is_written_whole_or_not_at_all) {
    put_sources();
    put_file("old.fatbin", "old");
    const cJSON *json = KILN_JSON(2, "compile", "op.cu", "--arch", "80,sm_1", "-o", "old.fatbin");
    ck_assert(cJSON_IsNull(cJSON_GetObjectItem(item_of(json, "results", 0), "output")));
    assert_contains(
        RUN_KILN(2, "compile", "op.cu", "--arch", "80", "-o", "old.fatbin", "--", "--optix-ir").err,
        "a fatbin cannot hold OptiX IR");
    assert_contains(RUN_KILN(2, "compile", "op.cu", "k.cu", "-o", "new.fatbin").err,
                    "-o must name a directory");
    assert_contains(RUN_KILN(2, "compile", "op.cu", "./op.cu", "--emit", "fatbin", "-o", "d").err,
                    "two outputs would be named");
    assert_contains(RUN_KILN(3, "compile", "op.cu", "--arch", "80", "-o", "absent/k.fatbin").err,
                    "cannot write absent/k.fatbin");
    ck_assert_str_eq(get_file("old.fatbin"), "old");
}

TEST(without_nvfatbin_the_error_says_how_to_get_it) {
    put_sources();
    use_nvrtc(NVRTC_12_0);
    const char *const advice = "pip install nvidia-nvfatbin";
    assert_contains(RUN_KILN(3, "compile", "op.cu", "--arch", "80", "-o", "k.fatbin").err, advice);
    assert_contains(RUN_KILN(3, "link", "op.cu", "--arch", "80", "-o", "k.fatbin").err, advice);
    setenv("KILN_NVFATBIN", nvrtc_library(NVRTC_12_0), 1);
    assert_contains(RUN_KILN(3, "compile", "op.cu", "--arch", "80", "-o", "k.fatbin").err,
                    "lacks nvFatbinCreate");
    ck_assert_int_ne(access("k.fatbin", F_OK), 0);

    setenv("KILN_NVFATBIN", beside_13_5("libnvfatbin.so.13"), 1);
    RUN_KILN(0, "compile", "op.cu", "--arch", "80", "-o", "k.fatbin");
    ck_assert_str_eq(entries_of("k.fatbin"), "cubin 80");
}
