/* Checks how <kiln.hpp> spells types and values. It passes if it compiles. */
#include <kiln.h>

/* The header must not find a program's own functions through the types of <kiln.h>. */
void check(kiln_status status, const kiln_error &err);

#include <kiln.hpp>

#include <limits.h>
#include <stdint.h>
#include <string>

#include "tests/support/programs/cpp_types.hpp"

namespace cuda::std {
inline namespace __4 { // NOLINT(bugprone-reserved-identifier): libcu++ has this name
template <class A, class B> struct pair {};
enum rounding { nearest };
} // namespace __4
} // namespace cuda::std

namespace {
struct host_half {};
struct host_pointer {};
template <class T> struct host_complex {};
enum class host_op { sum, max };
} // namespace

template <> struct kiln::device_name<host_half> { static constexpr const char *name = "__half"; };
template <> struct kiln::device_name<host_pointer> { static constexpr const char *name = "void*"; };
template <> struct kiln::device_name<host_op> { static constexpr const char *name = "lib::op"; };
template <class T> struct kiln::device_name<host_complex<T>> {
    static constexpr const char *template_name = "cuda::std::complex";
};

constexpr bool equals(const char *a, const char *b) {
    for (; *a && *a == *b; a++) b++;
    return *a == *b;
}

#define TYPE(text, ...) static_assert(equals(kiln::spelling<__VA_ARGS__>, text), text)
#define VALUE(text, ...) TYPE(text, kiln::value<__VA_ARGS__>)

TYPE("void", void);
TYPE("bool", bool);
TYPE("char", char);
TYPE("signed char", int8_t);
TYPE("unsigned short", uint16_t);
TYPE("unsigned int", unsigned);
TYPE("long", int64_t);
TYPE("unsigned long", size_t);
TYPE("unsigned long long", unsigned long long);
TYPE("unsigned __int128", __uint128_t);
TYPE("long double", long double);
TYPE("decltype(nullptr)", decltype(nullptr));

TYPE("const float*", float const *);
TYPE("float* const", float *const);
TYPE("const volatile int* volatile*", int volatile const *volatile *);
TYPE("const long&", const long &);
TYPE("int&&", int &&);
TYPE("const short[2][3]", const short[2][3]);
TYPE("int*[]", int *[]);

TYPE("plain", plain);
TYPE("from_c", from_c);
TYPE("lib::point", lib::point);
TYPE("lib::point::part", lib::point::part);
TYPE("lib::op", lib::op);
TYPE("lib::box<lib::box<const unsigned long*>>", lib::box<lib::box<const size_t *>>);
TYPE("lib::vec<unsigned int, 4>", lib::vec<unsigned, 4>);
TYPE("lib::tile<8, 2, float>", lib::tile<8>);
TYPE("lib::reduce<lib::op::max, long, true, '>'>", lib::reduce<lib::op::max, long, true, '>'>);
TYPE("lib::list<int, short, plain>", lib::list<int, short, plain>);
TYPE("lib::list<>", lib::list<>);
TYPE("lib::shape<int, 1, -2, 3>", lib::shape<int, 1, -2, 3>);
TYPE("cuda::std::pair<int, long>", cuda::std::pair<int, long>);

TYPE("const __half*", const host_half *);
TYPE("void* const", const host_pointer);
TYPE("lib::vec<__half, 2>", lib::vec<host_half, 2>);
TYPE("cuda::std::complex<__half>", host_complex<host_half>);

VALUE("0", 0);
VALUE("4", 4U);
VALUE("10", size_t{10});
VALUE("-3", int8_t{-3});
VALUE("200", uint8_t{200});
VALUE("-2147483648", INT_MIN);
VALUE("4294967295", UINT_MAX);
VALUE("9223372036854775807", LLONG_MAX);
VALUE("-9223372036854775807 - 1", LLONG_MIN);
VALUE("9223372036854775808u", 1ULL << 63);
VALUE("18446744073709551615u", ULLONG_MAX);
VALUE("true", true);
VALUE("false", false);
VALUE("'a'", 'a');
VALUE("'\\''", '\'');
VALUE("'\\\\'", '\\');
VALUE("'\\x0a'", '\n');
VALUE("'\\xff'", '\xff');
VALUE("nullptr", nullptr);

VALUE("lib::op::max", lib::op::max);
VALUE("lib::op(-7)", static_cast<lib::op>(-7));
VALUE("lib::green", lib::green);
VALUE("lib::colour(3)", static_cast<lib::colour>(3));
VALUE("cuda::std::nearest", cuda::std::nearest);
VALUE("256", BLOCK);
VALUE("lib::op::max", host_op::max);

/* Each order of four types and values has an overload, and so does a longer run at the end. */
#define TWO_MORE(...)                                 \
    program.kernel<__VA_ARGS__>(name);                \
    program.kernel<__VA_ARGS__, int>(name);           \
    program.kernel<__VA_ARGS__, 1>(name);             \
    program.kernel<__VA_ARGS__, int, 1>(name);        \
    program.kernel<__VA_ARGS__, 1, int>(name);        \
    program.kernel<__VA_ARGS__, int, int, int>(name); \
    program.kernel<__VA_ARGS__, 1, 1, 1>(name)

void every_order(const kiln::program &program, const std::string &name) {
    program.kernel<int>(name, name);
    program.kernel<1>(name, name);
    TWO_MORE(int, int);
    TWO_MORE(int, 1);
    TWO_MORE(1, int);
    TWO_MORE(1, 1);
}

static_assert(std::is_nothrow_copy_constructible_v<kiln::error>);
static_assert(std::is_nothrow_move_constructible_v<kiln::program>);
static_assert(!std::is_copy_constructible_v<kiln::result>);
