/* Options and keys. */
#include "cache/key.h"
#include "proto/tools/options.h"
#include "tests/support/test.h"

#define LIST(...) list_of((const char *[]){__VA_ARGS__, NULL})

static struct text_list list_of(const char *const *texts) {
    struct list_builder builder = LIST_BUILDER_UP_TO(MIB);
    while (*texts) list_add(&builder, *texts++);
    struct text_list list = list_built(&builder);
    list.items.at = (const uint8_t *)keep(list.items);
    list_builder_free(&builder);
    return list;
}

TEST(options_are_known_in_every_spelling) {
    enum { DEBUG = OPTION_EMBEDS_PATHS | OPTION_EMBEDS_TIMES };
    static const struct {
        const char *texts[3];
        unsigned traits;
    } cases[] = {
        {{"-Iinc", "-I inc"}, 0},
        {{"--include-path=-G", "-DX=-G"}, OPTION_MACRO},
        {{"--undefine-macro", "X"}, OPTION_MACRO},
        {{"-I", "-G"}, 0},
        {{"-include", "x.h"}, OPTION_PRE_INCLUDE},
        {{"--std=c++17", "-std=c++17"}, 0},
        {{"-G"}, DEBUG | OPTION_DESCRIBES_TYPES},
        {{" --device-debug"}, DEBUG | OPTION_DESCRIBES_TYPES},
        {{"--generate-line-info"}, DEBUG},
        {{"-dlto"}, OPTION_EMBEDS_PATHS | OPTION_MAKES_LTO_IR},
        {{"-restrict"}, OPTION_STICKY},
        {{"--maxrregcount=32"}, OPTION_BACK_END},
        {{"-Xptxas", "-v"}, OPTION_BACK_END},
        {{"--ptxas-options=-O3,-v -maxrregcount 32"}, OPTION_BACK_END},
        {{"-Xptxas=-O1 -lineinfo"}, OPTION_BACK_END | DEBUG},
        {{"-Xptxas", "--options-file=f"}, OPTION_BACK_END | OPTION_OPAQUE},
        {{"-Xptxas=--maxntid=64,2,1", "-Xptxas=-e a,b,-m64"}, OPTION_BACK_END},
        {{"-Xptxas=-e=a,-g"}, OPTION_BACK_END | DEBUG},
        {{"-Xptxas=-e=a,-new"}, OPTION_BACK_END | OPTION_UNKNOWN},
        {{"-Xptxas=-e=a other.ptx"}, OPTION_BACK_END | OPTION_UNKNOWN},
        {{"-Xptxas=-V"}, OPTION_BACK_END | OPTION_TRACE},
        {{"-Xcudafe", "--diag_suppress=177,550"}, 0},
        {{"-Xcudafe=--list=f"}, OPTION_UNKNOWN},
        {{"--enable-tile", "-tile-only"}, OPTION_EMBEDS_PATHS | OPTION_UNFIT_FOR_PCH},
        {{"-Xptxas", "-v other.ptx"}, OPTION_BACK_END | OPTION_UNKNOWN},
        {{"-arch", "sm_90"}, OPTION_ARCH},
        {{"-time=t.csv"}, OPTION_REPORT},
        {{"--pch-dir", "d"}, OPTION_PCH},
        {{"-w", "-I"}, OPTION_LACKS_VALUE},
        {{"-Gx"}, OPTION_UNKNOWN},
        {{"--use-bundled-headers=d"}, 0},
        {{"--use-unheard-of=d"}, OPTION_UNKNOWN},
        {{""}, OPTION_UNKNOWN},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ck_assert_msg(options_traits(list_of(cases[i].texts)) == cases[i].traits, "case %zu", i);
}

TEST(only_named_reports_may_be_written) {
    struct text_list options = LIST("--time", "t.csv", "--fdevice-time-trace=out/trace", "-Ix");
    ck_assert(options_name_report(options, "t.csv") &&
              options_name_report(options, "out/trace.json"));
    ck_assert(!options_name_report(options, "x") &&
              !options_name_report(options, "out/trace/../x"));
    ck_assert(!options_name_report(LIST("--time="), ".json"));
}

TEST(a_key_covers_what_the_result_depends_on_and_no_more) {
    const struct compile_request base = {.compiler = {"lib", "builtins", "id", "13.0"},
                                         .name = "k.cu",
                                         .cwd = "/a",
                                         .pwd = "/a",
                                         .options = LIST("-DA", "-DB"),
                                         .expressions = LIST("k<a>"),
                                         .headers = LIST("h", "text"),
                                         .source = "s"};
    struct compile_request variants[15];
    for (size_t i = 0; i < COUNT_OF(variants); i++) variants[i] = base;
    variants[1].compiler.identity = "other";
    variants[2].name = "d/k.cu";
    variants[3].options = LIST("-DB", "-DA");
    variants[4].options = LIST("-DA-DB");
    variants[5].expressions = LIST("k<b>");
    variants[6].headers = LIST("ht", "ext");
    variants[7].source = "t";
    variants[8].name = "k.cus";
    variants[8].source = "";
    variants[9].options = variants[10].options = variants[11].options = LIST("-lineinfo");
    variants[10].cwd = variants[11].pwd = "/b";
    variants[13].environment = LIST("NV_NVVM_VERSION=");
    variants[14].environment = LIST("NV_NVVM_VERSION=nvvm70");
    variants[12].expressions = (struct text_list){0};
    for (size_t i = 0; i < COUNT_OF(variants); i++) {
        for (size_t j = 0; j < i; j++) {
            struct digest a = key_of(&variants[i]), b = key_of(&variants[j]);
            ck_assert_msg(!digest_equals(&a, &b), "%zu and %zu", i, j);
        }
    }
    struct compile_request moved = base;
    moved.cwd = moved.pwd = moved.compiler.library = "/elsewhere";
    moved.flags = REQUEST_PCH;
    struct digest a = key_of(&base), b = key_of(&moved);
    ck_assert(digest_equals(&a, &b));
}

TEST(a_request_cannot_give_a_worker_any_other_variable) {
    const struct text_list refused[] = {
        LIST("LD_PRELOAD=x.so"),          LIST("NV_NVVM_VERSION"),
        LIST("NV_NVVM_VERSIONS=1"),       LIST(""),
        LIST("EDG_BASE=a", "EDG_BASE=b"), LIST("NV_NVVM_VERSION=1", "EDG_BASE=a")};
    struct compile_request request = {.name = "k.cu", .source = ""};
    struct error err;
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        request.environment = refused[i];
        ck_assert_msg(!request_is_within_limits(&request, &err), "list %zu", i);
    }
    request.environment = LIST("EDG_BASE=a", "NV_NVVM_VERSION=");
    ck_assert(request_is_within_limits(&request, &err));
}
