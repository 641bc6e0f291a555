/* <kiln.hpp>, in programs that each C++ compiler builds. */
#include "tests/support/harness.h"

#define PROGRAMS TEST_SOURCE "/tests/support/programs/"
#define CLIENT (PROGRAMS "cpp_client.cpp")

static const struct {
    const char *compiler, *standard;
} builds[] = {{"g++", "-std=c++17"},
              {"clang++", "-std=c++17"},
              {"g++", "-std=c++20"},
              {"clang++", "-std=c++20"}};

#define CXX(build, ...)                                                                   \
    RUN(builds[build].compiler, builds[build].standard, "-fno-rtti", "-Wall", "-Wextra",  \
        "-Wconversion", "-Wshadow", "-pedantic", "-Werror", "-iquote", TEST_SOURCE, "-I", \
        (TEST_SOURCE "/client/include"), __VA_ARGS__)

static const char *output_of(struct run run) {
    ck_assert_msg(run.status == 0, "status %d: %.2000s", run.status, run.err);
    return run.out;
}

TEST_SPLIT(each_compiler_spells_names_as_documented, 1, COUNT_OF(builds)) {
    output_of(CXX(_i, "-fsyntax-only", (PROGRAMS "cpp_names.cpp")));
}
END_TEST

TEST_SPLIT(a_program_gets_its_kernels_and_leaks_nothing, 1, COUNT_OF(builds)) {
    const char *sanitizers = IS_SANITIZED ? "-fsanitize=address,undefined" : "-fsanitize=address";
    output_of(CXX(_i, sanitizers, is_long_run() ? "-O2" : "-O0", CLIENT, "-o", "client",
                  (TEST_BUILD "/lib/libkiln.so"), ("-Wl,-rpath," TEST_BUILD "/lib")));
    copy_file(PROGRAMS "cpp_types.hpp", "cpp_types.hpp");
    ck_assert_str_eq(output_of(RUN("./client")), "passed\n");
}
END_TEST

/* Without optimisation, each inline function that the library uses has a symbol. */
static const char *exports_of_library(int build, const char *rtti) {
    output_of(
        CXX(build, rtti, "-shared", "-fPIC", "-fvisibility=hidden", CLIENT, "-o", "client.so"));
    assert_contains(output_of(RUN("nm", "-j", "client.so")), "_ZNK4kiln7program6kernel");
    return output_of(RUN("nm", "-j", "--defined-only", "--dynamic", "client.so"));
}

TEST_SPLIT(a_shared_library_exports_nothing_of_the_header, 1, COUNT_OF(builds)) {
    setenv("LC_ALL", "C", 1);
    ck_assert_str_eq(exports_of_library(_i, "-frtti"), "");
    /* Without RTTI, any code that throws a std::runtime_error gets copies of the C++ library's own
     * type information. */
    ck_assert_str_eq(exports_of_library(_i, "-fno-rtti"),
                     "_ZTISt13runtime_error\n_ZTISt9exception\n"
                     "_ZTSSt13runtime_error\n_ZTSSt9exception\n");
}
END_TEST

#define NO_NAME "device code cannot name this"
#define NO_ARGUMENT "a template argument must be"

static const struct {
    const char *call, *message;
} refusals[] = {
    {"kernel<decltype(lambda)>(name)", NO_NAME},
    {"kernel<const hidden *>(name)", NO_NAME},
    {"kernel<box<hidden>>(name)", NO_NAME},
    {"kernel<hidden_box<int>>(name)", NO_NAME},
    {"kernel<hidden_op::sum>(name)", NO_NAME},
    {"kernel<box<int>::member>(name)", NO_NAME},
    {"kernel<box<int>::member_box<int>>(name)", NO_NAME},
    {"kernel<int (*)(int)>(name)", "to an array or a function"},
    {"kernel<int box<int>::*>(name)", "no spelling for this type"},
    {"kernel<&lambda>(name)", NO_ARGUMENT},
    {"kernel(name, 0.5)", NO_ARGUMENT},
    {"kernel(name, std::string_view(name))", NO_ARGUMENT},
    {"kernel(name, __int128_t{1})", "an integer of up to 64 bits"},
};

TEST_SPLIT(what_has_no_name_on_the_device_does_not_compile, 1, 2 * COUNT_OF(refusals)) {
    put_file("wrong.cpp", format("#include <kiln.hpp>\n"
                                 "#include <string_view>\n"
                                 "auto lambda = [] {};\n"
                                 "namespace {\n"
                                 "struct hidden {};\n"
                                 "template <class> struct hidden_box {};\n"
                                 "enum class hidden_op { sum };\n"
                                 "}\n"
                                 "template <class> struct box {\n"
                                 "    struct member {};\n"
                                 "    template <class> struct member_box {};\n"
                                 "};\n"
                                 "void f(kiln::program &p, const char *name) { p.%s; }\n",
                                 refusals[_i / 2].call));
    struct run run = CXX(_i % 2, "-fsyntax-only", "wrong.cpp");
    ck_assert_int_ne(run.status, 0);
    assert_contains(run.err, refusals[_i / 2].message);
}
END_TEST
