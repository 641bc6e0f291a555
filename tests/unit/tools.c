/* The table of tools, and how a request names its tool. */
#include "base/text.h"
#include "cache/key.h"
#include "proto/tools/tool.h"
#include "tests/support/test.h"

static struct compile_request request_for(enum tool_id tool) {
    return (struct compile_request){
        .tool = tool, .compiler = {"", "", "", ""}, .name = "", .cwd = "", .pwd = "", .source = ""};
}

TEST_EACH(a_requests_tool_travels_in_its_flags, TOOL_COUNT) {
    static const uint32_t wire_flags[TOOL_COUNT] = {[TOOL_NVRTC] = 0, [TOOL_NVJITLINK] = 64};
    struct compile_request request = request_for((enum tool_id)_i), decoded;
    struct buffer payload = BUFFER_UP_TO(KIB);
    request_encode(&payload, &request);
    struct reader in = reader_of(buffer_slice(&payload));
    ck_assert_uint_eq(reader_u32(&in), wire_flags[_i]);
    ck_assert(request_decode(buffer_slice(&payload), &decoded));
    ck_assert_int_eq(decoded.tool, request.tool);
    buffer_free(&payload);
}

TEST_EACH(a_library_is_known_by_its_file_name, TOOL_COUNT) {
    char path[PATH_MAX];
    text_format(path, sizeof path, "/nvJitLink/lib%s.so.13", tools[_i]->stem);
    ck_assert_ptr_eq(tool_of_library(path), tools[_i]);
}

TEST(each_tool_reads_options_by_its_own_table) {
    struct list_builder options = LIST_BUILDER_UP_TO(KIB);
    const char *const texts[] = {"-maxrregcount", "-first", "-second", "-third", "-lto"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) list_add(&options, texts[i]);
    struct compile_request request = request_for(TOOL_NVRTC);
    request.options = list_built(&options);
    struct tool_option option;
    ck_assert(tool_find_uncacheable_option(&request, &option));
    ck_assert_str_eq(option.text, "-lto");
    request.tool = TOOL_NVJITLINK;
    ck_assert(tool_find_uncacheable_option(&request, &option));
    ck_assert_str_eq(option.text, "-first");
    list_builder_free(&options);
}

TEST(an_option_that_prevents_caching_has_a_reason_of_its_kind) {
    static const struct {
        enum tool_id tool;
        enum reason reason;
        const char *option;
    } cases[] = {
        {TOOL_NVRTC, REASON_REPORT, "--enable-cache-trace"},
        {TOOL_NVRTC, REASON_REPORT, "-Xptxas=--help"},
        {TOOL_NVRTC, REASON_OPAQUE_OPTION, "-Xptxas=--apply-controls=f"},
        {TOOL_NVRTC, REASON_OPAQUE_OPTION, "-Xnvvm=-x"},
        {TOOL_NVRTC, REASON_UNKNOWN_OPTION, "-Xptxas=--new"},
        {TOOL_NVJITLINK, REASON_REPORT, "-time"},
        {TOOL_NVJITLINK, REASON_OPAQUE_OPTION, "-uidx=f"},
        {TOOL_NVJITLINK, REASON_OPAQUE_OPTION, "-Xptxas=-optf=f"},
        {TOOL_NVJITLINK, REASON_UNKNOWN_OPTION, "-new"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct list_builder options = LIST_BUILDER_UP_TO(KIB);
        list_add(&options, cases[i].option);
        struct compile_request request = request_for(cases[i].tool);
        request.options = list_built(&options);
        struct explanation why;
        ck_assert(key_bypass(&request, &why));
        ck_assert_str_eq(reason_name(why.reason), reason_name(cases[i].reason));
        assert_contains(why.text, cases[i].option);
        list_builder_free(&options);
    }
}
