/* Labels, and the short form of a command. */
#include "base/command.h"
#include "cache/label.h"
#include "tests/support/test.h"

static struct label label_of(const char *name, const char *source, const char *ptx) {
    struct compile_request request = {.name = name, .source = source};
    struct outputs outputs = {.code[CODE_LTOIR] = slice_of_text("compressed")};
    if (ptx) outputs.code[CODE_PTX] = slice_of_text(ptx);
    if (text_equals(name, "link")) request.tool = TOOL_NVJITLINK;
    struct label label;
    label_make(&request, &outputs, &label);
    /* A bundle may lack the source. */
    request.source = "";
    ck_assert_msg(label_describes(label.text, label.program, "", &request, &outputs), "%s",
                  label.text);
    return label;
}

TEST(ir_is_named_by_its_source) {
    static const char *const cases[][2] = {
        {"p.a;b", "__device__ int f() { return 1; } extern \"C\" __global__ void a() { f(); }\n"
                  "namespace n { __global__ void __launch_bounds__(32) b(int (*p)[2]) {} }"},
        {"p.k", "// __global__ void no() {}\n#define X __global__ void nor() {} \\\n {\n"
                "__global__ void declared(); const char *s = \"{\"; __global__ void k() {}"},
        {"p.t", "template <class T, int N = 2> __global__ void t(T *) {}"},
        {"p.op", "__device__ int g() { return 0; } extern \"C\" __device__ int op() { return 1; }"},
        {"p.op", "extern \"C\" { static int h() { return 0; } __device__ int op() { return 1; } }"},
        {"p.run", "using F = decltype(a() + b()); DEVICE_FN void run (F::type *p) { F().go(p); };"},
        {"p.f", "__device__ int f(int) { return 0; } __device__ int f(float) noexcept(true) {}"},
        {"p", "struct __align__(4) s { int m() { return 1; } }; int v = g(2), w[] = {1};"},
        {"p", "ALIGNED(8) struct s { int i; }; auto l = [](int) { return h(1); };"},
        {"p", "__global__ void open(int"},
        {"p", "}}} ((( template <"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct label label = label_of("dir/p.cu", cases[i][1], NULL);
        ck_assert_str_eq(label.text, cases[i][0]);
    }
}
END_TEST

#define HASH "7a4a04dc7a4a04dc7a4a04dc7a4a04dc"

TEST(a_name_that_says_nothing_is_left_out_and_still_matches) {
    static const char *const names[][2] = {{"default_program", "default_program"},
                                           {"<null>", "<null>"},
                                           {"test", "test"},
                                           {"af83dad813b5e78a.cu", "af83dad813b5e78a"},
                                           {"/tmp/" HASH ".cu", "7a4a04dc7a4a"}};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *earlier = names[i][1];
        struct label label = label_of(names[i][0], "__global__ void test_k() {}", NULL);
        ck_assert_str_eq(label.text, "test_k");
        ck_assert_str_eq(label_kernels(label.text, label.program), "test_k");
        ck_assert(label_matches(label.text, label.program, earlier));
        ck_assert(label_matches(label.text, label.program, format("%s.test_k", earlier)));
        ck_assert(label_matches(label.text, label.program, format("%.3s*_k", earlier)));
        ck_assert(!label_matches(label.text, label.program, "other.test_k"));
        label = label_of(names[i][0], "", NULL);
        ck_assert_str_eq(label.text, earlier);
    }
    struct label label = label_of("test", "__global__ void test() {}", NULL);
    ck_assert_str_eq(label.text, "test.test");
}
END_TEST

TEST(a_link_is_named_by_its_templates_too) {
    static const char ptx[] =
        ".entry _ZN3cub6detail11EmptyKernelIvEEvv()\n.entry a()\n"
        ".entry _ZN3cub6detail6ReduceIfEEvv()\n.entry _ZN3cub6detail6ReduceIiEEvv()\n.entry b()";
    struct label label = label_of("link", "", ptx);
    ck_assert_str_eq(label.text, "link.a;b;Reduce<...>");
    ck_assert(label_matches(label.text, label.program, "link.a;b"));
    ck_assert(label_matches(label.text, label.program, "Reduce"));
    ck_assert(!label_matches(label.text, label.program, "a;b"));
    label = label_of("p.cu", "", ptx);
    ck_assert_str_eq(label.text, "p.a;b");
    label = label_of("p.cu", "", ".entry _Z5scaleIfEvv()");
    ck_assert_str_eq(label.text, "p.scale<...>");
}
END_TEST

TEST(the_labels_of_earlier_releases_describe_their_entries) {
    struct compile_request request = {.name = HASH ".cu", .source = ""};
    struct outputs outputs = {0};
    ck_assert(label_describes("7a4a04dc7a4a", "", "", &request, &outputs));
    ck_assert(!label_describes("7a4a04dc0000", "", "", &request, &outputs));
    request.name = "default_program";
    ck_assert(label_describes("default_program", "default_program", "", &request, &outputs));
    outputs.code[CODE_PTX] = slice_of_text(".entry k()");
    ck_assert(label_describes("default_program.k", "default_program", "", &request, &outputs));
    ck_assert(!label_describes("other", "default_program", "", &request, &outputs));
    ck_assert(!label_describes("k", "other", "", &request, &outputs));
}
END_TEST

TEST(a_text_is_cut_between_characters) {
    char out[8];
    text_shorten(out, sizeof out, "1234567");
    ck_assert_str_eq(out, "1234567");
    text_shorten(out, sizeof out, "123\xc3\xa4xyz");
    ck_assert_str_eq(out, "123...");
}
END_TEST

TEST(a_short_command_has_no_argument_but_a_script) {
    static const char *const cases[][2] = {
        {"python train.py", "/env/bin/python|-u|/home/me/train.py|--token|secret|"},
        {"python3.12 -m pytest", "python3.12|-X|dev|-Werror|-Bm|pytest|secret|"},
        {"python -m pip", "python|-mpip|secret|"},
        {"python -c", "python|-uc|key = 'secret'|"},
        {"python", "python|-|secret|"},
        {"python", "python|--option|secret|"},
        {"python", "python|cut-sh"},
        {"server", "./server|secret|a.py|"},
        {"server", "server|--key=secret.py|"},
        {"julia run.jl", "julia|src/run.jl|secret|"},
        {"kiln compile", "/bin/kiln|compile|k.cu|"},
        {"worker:", "/bin/worker: --key=a/secret|"},
        {"", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *words = (char *)format("%s", cases[i][1]);
        struct slice arguments = slice_of_text(words);
        for (char *bar = words; (bar = strchr(bar, '|'));) *bar++ = '\0';
        struct short_command command = command_shorten(arguments);
        ck_assert_str_eq(command.text, cases[i][0]);
    }
}
END_TEST
