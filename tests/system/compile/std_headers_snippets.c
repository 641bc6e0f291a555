#include "tests/system/compile/std_headers_snippets.h"

#include "base/common.h"

#define PLAIN(names, ...) \
    { .kind = SNIPPET_PLAIN, .headers = names, .body = __VA_ARGS__ }
#define LIBCUDACXX(names, ...) \
    { .kind = SNIPPET_LIBCUDACXX, .headers = names, .body = __VA_ARGS__ }
#define RARE(names, ...) \
    { .kind = SNIPPET_RARE, .headers = names, .body = __VA_ARGS__ }

/* Snippets are also compiled together, so no two declare the same name. */
const struct snippet snippets[] = {
    PLAIN("stdint.h", "static_assert(sizeof(int_fast8_t) && UINT_LEAST16_MAX == 65535 && SIZE_MAX "
                      "> INTPTR_MAX, \"\");"),
    PLAIN("cstdint", "static_assert(sizeof(std::uint64_t) == 8 && INT32_MIN < 0 && UINT64_C(1) << "
                     "63 == UINT64_MAX / 2 + 1, \"\");"),
    PLAIN("stddef.h",
          "struct s { char a; max_align_t b; }; static_assert(offsetof(s, b) > 1, \"\");"),
    PLAIN("cstddef", "std::size_t a = sizeof(std::ptrdiff_t); *p = a;"),
    PLAIN("stdbool.h", "static_assert(__bool_true_false_are_defined, \"\");"),
    PLAIN("cstdbool", "static_assert(__bool_true_false_are_defined, \"\");"),
    PLAIN("stdalign.h", "static_assert(alignof(double) == 8, \"\");"),
    PLAIN("limits.h", "static_assert(INT_MAX == 2147483647 && CHAR_BIT == 8, \"\");"),
    PLAIN("climits", "static_assert(LLONG_MIN < 0 && ULONG_MAX == ~0UL, \"\");"),
    PLAIN("float.h", "static_assert(FLT_MAX == 3.40282347e38f && FLT_MIN == 1.17549435e-38f && "
                     "FLT_EPSILON == 1.0f / (1 << 23), \"\");"),
    PLAIN("cfloat", "static_assert(DBL_MAX == 1.7976931348623158e308 && DBL_MIN == "
                    "2.2250738585072014e-308 && DBL_EPSILON == 1.0 / (1LL << 52), \"\");"),
    PLAIN("math.h", "*p = sqrtf(*p) + isnan(*p) + fpclassify(*p) + M_PI + HUGE_VAL + NAN + sqrt(2) "
                    "+ pow(*p, 0.5); static_assert(INFINITY > 1e38f, \"\");"),
    PLAIN("cmath", "*p = std::sqrt(*p) + std::floor(*p) + std::fma(*p, *p, *p) + std::abs(*p) + "
                   "std::round(3) + std::fmod(*p, 2.0) + std::nan(\"\");"),
    PLAIN("assert.h", "assert(p);"),
    PLAIN("cassert", "assert(p);"),
    PLAIN("stdio.h", "printf(\"%d\", EOF);", "struct log_file { FILE *file; };"),
    PLAIN("cstdio", "std::printf(\"%f\", *p);"),
    PLAIN("string.h", "memcpy(p, p + 1, sizeof *p); memset(p + 1, 0, sizeof *p);"),
    PLAIN("cstring", "std::memcpy(p, p + 1, std::size_t(4)); std::memset(p + 1, 0, 4);"),
    PLAIN("memory.h", "memset(p, 0, 4);"),
    PLAIN("stdlib.h", "void *m = malloc(4); *p = abs(-1) + labs(2L) + RAND_MAX + EXIT_FAILURE + "
                      "sizeof(div_t); free(m);"),
    PLAIN("cstdlib",
          "std::free(std::malloc(4)); *p = std::abs(int(*p)) + std::abs(*p) + std::llabs(1);"),
    PLAIN("stdarg.h", "*p = first_of(1, 2);",
          "__device__ int first_of(int n, ...) { va_list a; va_start(a, n); n = va_arg(a, int); "
          "va_end(a); return n; }"),
    PLAIN("cstdarg", "*p = sizeof(std::va_list);"),
    PLAIN(
        "inttypes.h",
        "printf(\"%\" PRId64 \"%\" PRIu32 \"%\" PRIxPTR, int64_t(1), uint32_t(2), uintptr_t(p));"),
    PLAIN("cinttypes", "printf(\"%\" PRIdMAX, std::intmax_t(sizeof(std::imaxdiv_t)));"),
    PLAIN("errno.h", "static_assert(EINVAL == 22 && ENOMEM == 12, \"\");"),
    PLAIN("cerrno", "static_assert(EDOM == 33 && ERANGE == 34, \"\");"),
    PLAIN("time.h",
          "clock_t c = clock(); timespec t = {time_t(c), 0}; *p = t.tv_sec / CLOCKS_PER_SEC;"),
    PLAIN("ctime", "*p = std::clock() + sizeof(std::time_t) + sizeof(std::tm);"),
    PLAIN("sys/time.h", "timeval t = {1, 2}; *p = t.tv_usec;"),
    PLAIN("sys/types.h", "static_assert(ssize_t(-1) < 0 && sizeof(off_t) == 8, \"\");"),
    PLAIN("ctype.h cctype", "*p = sizeof(std::isdigit(0) + tolower(0));"),
    PLAIN("new", "new (p) float(1);"),
    PLAIN("initializer_list", "for (int x : std::initializer_list<int>{1, 2}) *p += x;"),
    PLAIN("cuda.h", "*p = CUDA_VERSION + sizeof(CUtensorMap) + sizeof(cuuint64_t);"),
    PLAIN("cmath cstdlib cstring cstdint",
          "using namespace std; memcpy(p, p + 1, size_t(4)); *p = sqrt(*p) + sqrt(2.0) + sqrt(2) + "
          "pow(*p, 2.0) + pow(2, 3) + floor(*p) + sinf(*p) + min(1, 2) + int64_t(1);"),
    PLAIN("stdlib.h", "*p = sizeof(settings);",
          "struct settings { int n; settings() : n(1) {} };\nextern settings defaults;\nint "
          "load(const char *path);\ninline int twice() { return 2 * defaults.n; }"),

    /* Headers for the host, which shared code includes. */
    PLAIN("iostream istream ostream sstream fstream iomanip ios iosfwd streambuf", "",
          "struct streams { std::ostream *out; std::istringstream *in; std::ofstream *file; };"),
    PLAIN("string vector", "", "struct names { const std::vector<std::string> *all; };"),
    PLAIN("map set unordered_map unordered_set deque list forward_list queue stack", "",
          "struct tables { std::map<int, int> *a; std::unordered_set<int> *b; std::stack<int> *c; "
          "};"),
    PLAIN("mutex thread condition_variable random", "", "struct locked { std::mutex *lock; };"),
    PLAIN("exception stdexcept typeinfo cxxabi.h", "",
          "struct failure { std::runtime_error *error; };"),

    LIBCUDACXX("limits",
               "static_assert(std::numeric_limits<short>::max() == 32767 && "
               "std::numeric_limits<float>::round_style == std::round_to_nearest, \"\");"),
    LIBCUDACXX("type_traits",
               "static_assert(std::is_same<std::make_unsigned_t<int>, unsigned>::value, \"\");"),
    LIBCUDACXX("utility",
               "auto [a, b] = std::make_pair(1, 2); std::swap(a, b); *p = std::move(a);"),
    LIBCUDACXX("tuple", "auto [a, b] = std::tuple<int, float>(1, 2); *p = a + b + "
                        "std::tuple_size<std::tuple<>>::value;"),
    LIBCUDACXX("array",
               "constexpr std::array<int, 2> a{1, 2}; static_assert(std::get<1>(a) == 2, \"\");"),
    LIBCUDACXX("complex", "constexpr std::complex<float> z(1, 2); *p = (z * z).real() + "
                          "std::norm(z) + std::conj(z).imag();"),
    LIBCUDACXX(
        "limits",
        "static_assert(std::numeric_limits<const q15>::digits == 15 && "
        "std::numeric_limits<q7>::digits == 7, \"\"); using namespace std; "
        "static_assert(numeric_limits<q_bits<3>>::digits == 3 && numeric_limits<int>::digits == "
        "31, \"\");",
        "struct q15; struct q7; template <int> struct q_bits;\nnamespace std {\ntemplate <> class "
        "numeric_limits<q15> { public: static constexpr int digits = 15; };\ntemplate <int N> "
        "struct numeric_limits<q_bits<N>> { static constexpr int digits = N; };\n}\ntemplate <> "
        "struct std::numeric_limits<q7> { static constexpr int digits = 7; };"),

    RARE("utility",
         "auto [a] = box{1}; const auto [b] = box{2}; const auto [x, y] = make_int2(3, 4); *p = a "
         "+ b + x + y; static_assert(std::tuple_size_v<box> == 1 && sizeof(std::tuple_element_t<0, "
         "box>) == 2, \"\");",
         "struct box { int n; template <size_t> __device__ short get() const { return n; } "
         "};\nnamespace std {\ntemplate <> struct tuple_size<box> : integral_constant<size_t, 1> "
         "{};\ntemplate <size_t I> struct tuple_element<I, box> { using type = short; };\n}"),
    RARE("cmath cstdlib", "using namespace std; *p = abs(*p) + abs(long(*p)) + fabs(1) + fmax(*p, "
                          "1.0) + isnan(*p) + isnormal(*p) + log(*p) + labs(1);"),
    RARE("algorithm cmath complex tuple",
         "using namespace std; float a[2] = {}; move(p, p + 2, a); *p = sqrt(move(*p)) + "
         "forward<float>(*a) + min(*p, *a) + max<double>(1, *p) + max({1, 2, 3}) + abs(*p) + "
         "exp(*p) + pow(*p, 2) + tuple_size<tuple<int>>::value;"),
    RARE("algorithm", "*p = std::min(p[1], p[2]) + std::clamp(*p, 0.0f, 1.0f) + "
                      "*std::lower_bound(p, p + 4, 1.0f); std::fill_n(p, 2, 0);"),
    RARE("functional",
         "*p = std::plus<float>()(p[1], p[2]) + std::invoke(std::less<>(), 1, 2) + "
         "std::hash<key>::seed;",
         "struct key; namespace std { template <> struct hash<key> { static constexpr int seed = "
         "1; }; }"),
    RARE("iterator", "std::iterator_traits<float *>::value_type a[2] = {}; *p = std::distance(p, "
                     "std::next(p)) + *std::rbegin(a) + std::size(a);"),
    RARE("memory", "*p = *std::addressof(p[1]) + *std::launder(p) + sizeof(std::unique_ptr<int>);"),
    RARE("numeric",
         "std::iota(p, p + 4, 0); *p = std::accumulate(p, p + 4, 0.0f) + std::gcd(4, 6);"),
    RARE("atomic", "static_assert(sizeof(std::atomic<int>) == 4 && sizeof(std::atomic_uint) == 4 "
                   "&& std::memory_order_relaxed != std::memory_order_acquire, \"\");"),
    RARE("optional",
         "std::optional<int> o = std::nullopt; *p = o.value_or(1) + *std::make_optional(2);"),
    RARE("variant", "std::variant<int, float> v = *p; *p = std::holds_alternative<int>(v) + "
                    "*std::get_if<1>(&v);"),
    RARE("bit", "*p = std::bit_cast<int>(*p); static_assert(std::popcount(7u) == 3 && "
                "std::bit_ceil(5u) == 8, \"\");"),
    RARE("span", "std::span<float> s(p, 4); *p = s.subspan(1)[0];"),
    RARE("bitset", "constexpr std::bitset<8> b(5); static_assert(b[2], \"\");"),
    RARE("chrono ratio", "static_assert(std::chrono::milliseconds(std::chrono::seconds(2)).count() "
                         "== 2 * std::kilo::num, \"\");"),
    RARE("concepts ranges",
         "static_assert(std::integral<int> && std::ranges::range<int[2]>, \"\");"),
    RARE("barrier latch semaphore source_location",
         "*p = sizeof(std::barrier<>) + sizeof(std::latch) + sizeof(std::binary_semaphore) + "
         "sizeof(std::source_location);"),
    RARE("thrust/complex.h", "thrust::complex<float> z(p[0], p[1]); *p = "
                             "thrust::abs(thrust::exp(z) * thrust::sqrt(z) + 1.0f);"),
};

const size_t snippet_count = COUNT_OF(snippets);
