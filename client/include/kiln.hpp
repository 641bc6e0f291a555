/* Kiln from C++17: handles that free themselves, exceptions, and template arguments that are
 * spelled from host types and values. Each call is one call of <kiln.h>, and follows its rules.
 *
 *     kiln::program program(source);
 *     kiln::result axpy = program.kernel<float, 4>("axpy");   // compiles "axpy<float, 4>"
 *
 * The header uses no inline function of the standard library, such as those of std::string, since a
 * shared library would export it in spite of -fvisibility=hidden. See docs/reference/cpp-api.md. */
#ifndef KILN_HPP
#define KILN_HPP

#if __cplusplus < 201703L
#error "<kiln.hpp> needs C++17; <kiln.h> works with any C++"
#endif

#include <kiln.h>
#include <stdexcept>
#include <stdlib.h>
#include <type_traits>

namespace kiln {

/* A call that failed. what() is the sentence of its kiln_error. */
class error : public std::runtime_error {
  public:
    error(const kiln_error &err, const char *compiler_log)
        : std::runtime_error(err.text), code_(err.code), log_(compiler_log) {
    }
    kiln_status code() const noexcept {
        return code_;
    }
    /* The compiler's or the linker's log, or "". */
    const char *log() const noexcept {
        return log_.what();
    }

  private:
    kiln_status code_;
    std::runtime_error log_; /* a string whose copy cannot throw */
};

/* Throws unless `status` is KILN_OK. For your own calls of <kiln.h> and <kiln_gpu.h>. */
inline void check(kiln_status status, const kiln_error &err, const kiln_result *answer = nullptr) {
    if (status != KILN_OK) throw error(err, kiln_result_log(answer));
}

/* A value where a type is needed, and a type as a function's argument:
 * kernel<kiln::value<4>>("f") and kernel("f", size, kiln::type<float>{}). */
template <auto V> struct value {};
template <class T> struct type {};

/* Specialise this for a type that has another name on the device. Give it one of these members:
 *
 *     static constexpr const char *name = "__half";
 *     static constexpr const char *template_name = "cuda::std::complex";   // arguments follow */
template <class T> struct device_name {};

/* A list of template parameters cannot take both types and values, so there is an overload for each
 * order of four. X gets the kinds, the parameters, their names, and each as a kiln::type. */
#define KILN_LIST_(...) __VA_ARGS__
#define KILN_TAG_(name) ::kiln::detail::tag<name>()
#define KILN_ORDER1_(X, a) X((a...), (a A, a... Z), (A, Z...), (KILN_TAG_(A), KILN_TAG_(Z)...))
#define KILN_ORDER2_(X, a, b) \
    X((a, b...), (a A, b B, b... Z), (A, B, Z...), (KILN_TAG_(A), KILN_TAG_(B), KILN_TAG_(Z)...))
#define KILN_ORDER3_(X, a, b, c)                              \
    X((a, b, c...), (a A, b B, c C, c... Z), (A, B, C, Z...), \
      (KILN_TAG_(A), KILN_TAG_(B), KILN_TAG_(C), KILN_TAG_(Z)...))
#define KILN_ORDER4_(X, a, b, c, d)                                      \
    X((a, b, c, d...), (a A, b B, c C, d D, d... Z), (A, B, C, D, Z...), \
      (KILN_TAG_(A), KILN_TAG_(B), KILN_TAG_(C), KILN_TAG_(D), KILN_TAG_(Z)...))
#define KILN_ORDERS_ENDING_(X, before, last)    \
    KILN_ORDER1_(X, last)                       \
    KILN_ORDER2_(X, before, last)               \
    KILN_ORDER3_(X, class, before, last)        \
    KILN_ORDER3_(X, auto, before, last)         \
    KILN_ORDER4_(X, class, class, before, last) \
    KILN_ORDER4_(X, class, auto, before, last)  \
    KILN_ORDER4_(X, auto, class, before, last)  \
    KILN_ORDER4_(X, auto, auto, before, last)
#define KILN_ORDERS_(X) KILN_ORDERS_ENDING_(X, class, auto) KILN_ORDERS_ENDING_(X, auto, class)

namespace detail {

template <class T> constexpr type<T> tag() {
    return {};
}
template <auto V> constexpr type<value<V>> tag() {
    return {};
}

struct span {
    const char *at;
    size_t size;
};

/* With no `out` it only counts, which gives the size of the array for a second pass. */
struct writer {
    char *out = nullptr;
    size_t size = 0;
    char last = 0;

    constexpr void put(char letter) {
        if (out) out[size] = letter;
        size++;
        last = letter;
    }
    constexpr void put(const char *letters) {
        while (*letters) put(*letters++);
    }
    constexpr void put(span letters) {
        for (size_t i = 0; i < letters.size; i++) put(letters.at[i]);
    }
};

template <size_t Capacity> struct chars {
    char letters[Capacity + 1];

    constexpr const char *c_str() const {
        return letters;
    }
};

/* Both compilers end a function's name with "[... T = argument]". */
constexpr span argument_in(const char *function) {
    while (*function++ != '=') {
    }
    span argument{function + 1, 0};
    while (argument.at[argument.size + 1]) argument.size++;
    return argument;
}
template <class T> constexpr auto printed() {
    return argument_in(__PRETTY_FUNCTION__);
}
template <auto V> constexpr auto printed() {
    return argument_in(__PRETTY_FUNCTION__);
}

constexpr bool is_digit(char letter) {
    return letter >= '0' && letter <= '9';
}

constexpr bool is_in_identifier(char letter) {
    return is_digit(letter) || (letter >= 'a' && letter <= 'z') ||
           (letter >= 'A' && letter <= 'Z') || letter == '_' || (letter & 0x80);
}

/* False for how compilers print lambdas, anonymous namespaces and members of templates. */
constexpr bool is_qualified_name(span name) {
    for (size_t i = 0; i < name.size; i++)
        if (!is_in_identifier(name.at[i]) && name.at[i] != ':') return false;
    return name.size > 0;
}

constexpr span last_identifier(span name) {
    size_t start = name.size;
    while (start && is_in_identifier(name.at[start - 1])) start--;
    return {name.at + start, name.size - start};
}

/* "a::b" of "a::b<...>", and nothing of "a<...>::b<...>". */
constexpr span template_of(span name) {
    size_t start = 0, depth = 0;
    while (start < name.size && name.at[start] != '<') start++;
    for (size_t i = start; start && i + 1 < name.size; i++) {
        if (name.at[i - 1] == '\'' && name.at[i + 1] == '\'') continue;
        if (name.at[i] == '<') depth++;
        if (name.at[i] == '>' && !--depth) return {name.at, 0};
    }
    return {name.at, start};
}

/* Only g++ prints the inline namespaces of standard libraries, as in cuda::std::__4::pair. */
constexpr void put_name(writer &to, span name) {
    const char *last = last_identifier(name).at;
    for (const char *at = name.at; at < name.at + name.size; at++) {
        if (at < last && at - name.at >= 5 && !__builtin_strncmp(at - 5, "std::__", 7)) {
            while (*at != ':') at++;
            at++;
        } else {
            to.put(*at);
        }
    }
}

template <class T, class = void> inline constexpr bool has_name = false;
template <class T> inline constexpr bool has_name<T, decltype(void(device_name<T>::name))> = true;
template <class T, class = void> inline constexpr bool has_template_name = false;
template <class T>
inline constexpr bool has_template_name<T, decltype(void(device_name<T>::template_name))> = true;

/* The compilers print these differently, as in "long unsigned int". */
template <class T> constexpr const char *fundamental_name() {
#define KILN_NAME_(T) \
    if (std::is_same_v<type<T>, asked>) return #T
    using asked = type<T>;
    KILN_NAME_(void);
    KILN_NAME_(bool);
    KILN_NAME_(char);
    KILN_NAME_(signed char);
    KILN_NAME_(unsigned char);
    KILN_NAME_(wchar_t);
    KILN_NAME_(char16_t);
    KILN_NAME_(char32_t);
    KILN_NAME_(short);
    KILN_NAME_(unsigned short);
    KILN_NAME_(int);
    KILN_NAME_(unsigned int);
    KILN_NAME_(long);
    KILN_NAME_(unsigned long);
    KILN_NAME_(long long);
    KILN_NAME_(unsigned long long);
    KILN_NAME_(float);
    KILN_NAME_(double);
    KILN_NAME_(long double);
    KILN_NAME_(decltype(nullptr));
#ifdef __cpp_char8_t
    KILN_NAME_(char8_t);
#endif
#undef KILN_NAME_
#ifdef __SIZEOF_INT128__
    if (std::is_same_v<T, __int128_t>) return "__int128";
    if (std::is_same_v<T, __uint128_t>) return "unsigned __int128";
#endif
    return "";
}

constexpr void put_digits(writer &to, unsigned long long number) {
    unsigned long long unit = 1;
    while (number / unit >= 10) unit *= 10;
    for (; unit; unit /= 10) to.put(static_cast<char>('0' + number / unit % 10));
}

/* Without a suffix, a number suits each integer parameter that can hold it. */
template <class T> constexpr void put_number(writer &to, T number) {
    static_assert(sizeof(T) <= 8, "kiln: a template argument must be an integer of up to 64 bits");
    constexpr unsigned long long sign = 1ULL << 63;
    auto bits = static_cast<unsigned long long>(+number);
    if (bits < sign) {
        put_digits(to, bits);
    } else if (std::is_unsigned_v<T>) {
        put_digits(to, bits);
        to.put('u');
    } else if (bits == sign) {
        to.put("-9223372036854775807 - 1"); /* no signed literal is large enough */
    } else {
        to.put('-');
        put_digits(to, 0 - bits);
    }
}

constexpr void put_character(writer &to, char letter) {
    auto byte = static_cast<unsigned char>(letter);
    to.put('\'');
    if (byte < ' ' || byte > '~') {
        to.put("\\x");
        to.put("0123456789abcdef"[byte / 16]);
        to.put("0123456789abcdef"[byte % 16]);
    } else {
        if (letter == '\'' || letter == '\\') to.put('\\');
        to.put(letter);
    }
    to.put('\'');
}

template <class T> constexpr void put_argument(writer &to, type<T>);
template <auto V> constexpr void put_argument(writer &to, type<value<V>>);

template <class T> inline constexpr bool is_unscoped = std::is_convertible_v<T, long long>;

/* Such as the type of `enum { BLOCK = 256 }`, whose values can only be meant as numbers. */
template <class T> constexpr bool is_nameless_enum() {
    return is_unscoped<T> && !has_name<T> && !is_qualified_name(printed<T>());
}

template <class T> constexpr void put_value(writer &to, T given) {
    if constexpr (std::is_same_v<T, bool>) {
        to.put(given ? "true" : "false");
    } else if constexpr (std::is_same_v<T, char>) {
        put_character(to, given);
    } else if constexpr (std::is_integral_v<T>) {
        put_number(to, given);
    } else if constexpr (!std::is_enum_v<T>) {
        static_assert(std::is_enum_v<T>,
                      "kiln: a template argument must be a type, an integer of up to 64 bits, a "
                      "bool, a char, an enum, or a string that ends in a NUL");
    } else if constexpr (is_nameless_enum<T>()) {
        put_number(to, static_cast<std::underlying_type_t<T>>(given));
    } else {
        put_argument(to, type<T>{});
        to.put('(');
        put_number(to, static_cast<std::underlying_type_t<T>>(given));
        to.put(')');
    }
}

template <auto V> constexpr void put_argument(writer &to, type<value<V>>) {
    using T = std::remove_cv_t<decltype(V)>;
    if constexpr (std::is_null_pointer_v<T>) {
        to.put("nullptr");
    } else if constexpr (std::is_enum_v<T>) {
        /* A value that has no enumerator is printed as a number. */
        constexpr span enumerator = last_identifier(printed<V>());
        if constexpr (is_nameless_enum<T>() || !enumerator.size || is_digit(*enumerator.at)) {
            put_value(to, V);
        } else if constexpr (is_unscoped<T> && !has_name<T>) {
            span scope = printed<T>();
            scope.size -= last_identifier(scope).size;
            put_name(to, scope);
            to.put(enumerator);
        } else {
            put_argument(to, type<T>{});
            to.put("::");
            to.put(enumerator);
        }
    } else {
        put_value(to, V);
    }
}

template <class T, class... Tags> constexpr void put_instance(writer &to, Tags... arguments) {
    if constexpr (has_template_name<T>) {
        to.put(device_name<T>::template_name);
    } else {
        static_assert(is_qualified_name(template_of(printed<T>())),
                      "kiln: device code cannot name this template; specialise kiln::device_name");
        put_name(to, template_of(printed<T>()));
    }
    [[maybe_unused]] const char *separator = "";
    to.put('<');
    ((to.put(separator), put_argument(to, arguments), separator = ", "), ...);
    to.put('>');
}

/* A template's arguments are spelled one by one, so that they follow the same rules. */
#define KILN_PUT_INSTANCE_(kinds, parameters, names, tags)                       \
    template <template <KILN_LIST_ kinds> class Template, KILN_LIST_ parameters> \
    constexpr void put_class(writer &to, type<Template<KILN_LIST_ names>>) {     \
        put_instance<Template<KILN_LIST_ names>>(to, KILN_LIST_ tags);           \
    }
KILN_ORDERS_(KILN_PUT_INSTANCE_)
#undef KILN_PUT_INSTANCE_

template <class T> constexpr bool has_empty_arguments() {
    return template_of(printed<T>()).size + 2 == printed<T>().size;
}

template <class T> constexpr void put_class(writer &to, type<T>) {
    if constexpr (has_empty_arguments<T>()) {
        put_instance<T>(to);
    } else {
        static_assert(
            is_qualified_name(printed<T>()),
            "kiln: device code cannot name this type, which may be a lambda, local, in an "
            "anonymous namespace or a member of a template; specialise kiln::device_name");
        put_name(to, printed<T>());
    }
}

template <class T> constexpr void put_extents(writer &to) {
    if constexpr (std::is_array_v<T>) {
        to.put('[');
        if (std::extent_v<T> != 0) put_digits(to, std::extent_v<T>);
        to.put(']');
        put_extents<std::remove_extent_t<T>>(to);
    }
}

template <class T> constexpr void put_argument(writer &to, type<T>) {
    if constexpr (has_name<T>) {
        to.put(device_name<T>::name);
    } else if constexpr (std::is_array_v<T>) {
        put_argument(to, type<std::remove_all_extents_t<T>>{});
        put_extents<T>(to);
    } else if constexpr (std::is_const_v<T> || std::is_volatile_v<T>) {
        const char *qualifiers = std::is_const_v<T> ? "const" : "volatile";
        if (std::is_const_v<T> && std::is_volatile_v<T>) qualifiers = "const volatile";
        writer plain;
        put_argument(plain, type<std::remove_cv_t<T>>{});
        if (plain.last != '*') {
            to.put(qualifiers);
            to.put(' ');
        }
        put_argument(to, type<std::remove_cv_t<T>>{});
        if (plain.last == '*') {
            to.put(' ');
            to.put(qualifiers);
        }
    } else if constexpr (std::is_pointer_v<T> || std::is_reference_v<T>) {
        using target = std::conditional_t<std::is_pointer_v<T>, std::remove_pointer_t<T>,
                                          std::remove_reference_t<T>>;
        static_assert(!std::is_array_v<target> && !std::is_function_v<target>,
                      "kiln: specialise kiln::device_name for a pointer or a reference to an array "
                      "or a function");
        put_argument(to, type<target>{});
        to.put(std::is_pointer_v<T> ? '*' : '&');
        if (std::is_rvalue_reference_v<T>) to.put('&');
    } else if constexpr (std::is_class_v<T> || std::is_union_v<T> || std::is_enum_v<T>) {
        put_class(to, type<T>{});
    } else {
        static_assert(*fundamental_name<T>() != 0,
                      "kiln: there is no spelling for this type; specialise kiln::device_name");
        to.put(fundamental_name<T>());
    }
}

template <class T> constexpr size_t size_of_spelling() {
    writer counter;
    put_argument(counter, type<T>{});
    return counter.size;
}

template <class T> constexpr auto spell() {
    chars<size_of_spelling<T>()> out{};
    writer to{out.letters};
    put_argument(to, type<T>{});
    return out;
}

template <class T> inline constexpr auto spelled = spell<T>();

/* Borrows a C string, or anything that has c_str(). */
class text {
  public:
    text(const char *letters) noexcept : letters_(letters) {
    }
    template <class String, class = decltype(&String::c_str)>
    text(const String &string) : letters_(string.c_str()) {
    }
    const char *c_str() const noexcept {
        return letters_;
    }

  private:
    const char *letters_;
};

/* Each returns something that has c_str(), and allocates nothing. */
template <class T> text argument(type<T>) {
    return spelled<T>.letters;
}
template <auto V> text argument(value<V>) {
    return spelled<value<V>>.letters;
}
template <class T> auto argument(const T &given) {
    if constexpr (std::is_convertible_v<const T &, text>) {
        return text(given);
    } else {
        constexpr size_t size_with_zero = [] {
            writer counter;
            put_value(counter, std::remove_cv_t<T>{});
            return counter.size;
        }();
        chars<size_with_zero + sizeof "-9223372036854775807 - 1"> out{};
        writer to{out.letters};
        put_value(to, given);
        return out;
    }
}

/* Owns a pointer from the C library. It can be moved, and not copied. */
template <class T, void Free(T *)> class handle {
  public:
    handle() noexcept = default;
    explicit handle(T *owned) noexcept : pointer_(owned) {
    }
    handle(handle &&other) noexcept : pointer_(other.release()) {
    }
    handle &operator=(handle &&other) noexcept {
        T *taken = other.release();
        Free(pointer_);
        pointer_ = taken;
        return *this;
    }
    ~handle() {
        Free(pointer_);
    }

    T *get() const noexcept {
        return pointer_;
    }
    /* The caller must free what this returns. */
    [[nodiscard]] T *release() noexcept {
        T *owned = pointer_;
        pointer_ = nullptr;
        return owned;
    }
    explicit operator bool() const noexcept {
        return pointer_ != nullptr;
    }

  private:
    T *pointer_ = nullptr;
};

/* Makes a call that ends in `T **, kiln_error *`, and frees what it gave if it failed. */
template <class Handle, class Function, class... Arguments>
Handle make(Function function, Arguments... arguments) {
    decltype(Handle().get()) given = nullptr;
    kiln_error err;
    kiln_status status = function(arguments..., &given, &err);
    Handle owner(given);
    if constexpr (std::is_same_v<decltype(given), kiln_result *>)
        kiln::check(status, err, given);
    else
        kiln::check(status, err);
    return owner;
}

inline void free_text(char *letters) {
    free(letters);
}

} // namespace detail

/* How a type or a kiln::value is written in a kernel's name, such as "unsigned long". */
template <class T> inline constexpr const char *spelling = detail::spelled<T>.letters;

struct bytes {
    const void *data; /* nullptr if the options make no such code */
    size_t size;
};

/* Each member is the kiln_result_ call of its name. What it returns lasts as long as the result. */
class result : public detail::handle<kiln_result, kiln_result_free> {
  public:
    using handle::handle;

    bytes code(kiln_code kind = KILN_CUBIN) const noexcept {
        bytes found{};
        found.data = kiln_result_code(get(), kind, &found.size);
        return found;
    }
    const char *lowered(size_t index = 0) const noexcept {
        return kiln_result_lowered(get(), index);
    }
    const char *log() const noexcept {
        return kiln_result_log(get());
    }
    const char *file(size_t index) const noexcept {
        return kiln_result_file(get(), index);
    }
    kiln_outcome outcome() const noexcept {
        return kiln_result_outcome(get());
    }
    const char *reason() const noexcept {
        return kiln_result_reason(get());
    }
    const char *id() const noexcept {
        return kiln_result_id(get());
    }
    kiln_pch pch() const noexcept {
        return kiln_result_pch(get());
    }
    const char *pch_reason() const noexcept {
        return kiln_result_pch_reason(get());
    }
};

class program : public detail::handle<kiln_program, kiln_program_free> {
  public:
    using handle::handle;
    program() noexcept = default;
    explicit program(const kiln_source &source)
        : program(detail::make<program>(kiln_program_create, &source)) {
    }

    /* The program that is registered under `name`. */
    static program open(detail::text name) {
        return detail::make<program>(kiln_program_open, name.c_str(), nullptr);
    }
    static program open(detail::text name, const kiln_source &additions) {
        return detail::make<program>(kiln_program_open, name.c_str(), &additions);
    }

    /* The same source with no kernels yet, for `new_arch` if that is given. */
    program copy(detail::text new_arch = nullptr) const {
        return detail::make<program>(kiln_program_copy, get(), new_arch.c_str());
    }
    const char *arch() const noexcept {
        return kiln_program_arch(get());
    }

    /* kernel<float, 4>("axpy"), kernel<float>("axpy", 4) and kernel("axpy", "float", 4) all give
     * "axpy<float, 4>". A repeat makes no system call and allocates nothing.
     *
     * In the angle brackets, the first four arguments may be types and values in any order. Later
     * ones must be of the fourth's kind: kiln::value<4> is a type that stands for a value. */
    template <int &...NoTemplateArguments, class... Rest>
    result kernel(detail::text name, const Rest &...rest) const {
        return instantiate(name.c_str(), detail::argument(rest).c_str()...);
    }
#define KILN_KERNEL_(kinds, parameters, names, tags)              \
    template <KILN_LIST_ parameters, class... Rest>               \
    result kernel(detail::text name, const Rest &...rest) const { \
        return kernel(name, KILN_LIST_ tags, rest...);            \
    }
    KILN_ORDERS_(KILN_KERNEL_)
#undef KILN_KERNEL_

  private:
    template <class... Texts> result instantiate(const char *name, Texts... texts) const {
        const char *const arguments[] = {texts..., nullptr};
        return detail::make<result>(kiln_program_kernel, get(), name, arguments, sizeof...(texts));
    }
};

inline result compile(const kiln_source &source, const char *const *expressions, size_t count) {
    return detail::make<result>(kiln_compile, &source, expressions, count);
}
inline result compile(const kiln_source &source) {
    return kiln::compile(source, nullptr, 0);
}
/* As in compile(source, {"fill<int>", "fill<float>"}). */
template <size_t Count>
result compile(const kiln_source &source, const char *const (&expressions)[Count]) {
    return kiln::compile(source, expressions, Count);
}

inline result link(const kiln_linkage &linkage) {
    return detail::make<result>(kiln_link, &linkage);
}

inline void register_program(detail::text name, const kiln_source &source) {
    kiln_error err;
    kiln::check(kiln_register(name.c_str(), &source, &err), err);
}
inline void unregister_program(detail::text name) {
    kiln_error err;
    kiln::check(kiln_unregister(name.c_str(), &err), err);
}

/* A queue owns its jobs, so they are plain pointers. */
class queue : public detail::handle<kiln_queue, kiln_queue_free> {
  public:
    using handle::handle;

    static queue create(uint32_t flags = 0) {
        return detail::make<queue>(kiln_queue_create, flags);
    }
    int fd() const noexcept {
        return kiln_queue_fd(get());
    }
    kiln_job *submit(const kiln_request &request) const {
        kiln_job *job = nullptr;
        kiln_error err;
        kiln::check(kiln_submit(get(), &request, &job, &err), err);
        return job;
    }
    /* A finished job, or nullptr if the time ran out or no job is left. */
    kiln_job *wait_any(int timeout_ms = -1) const {
        kiln_job *job = nullptr;
        kiln_error err;
        kiln_status status = kiln_wait_any(get(), timeout_ms, &job, &err);
        if (status != KILN_EPENDING && status != KILN_ENOTFOUND) kiln::check(status, err);
        return job;
    }
};

/* Frees the job, unless the time runs out, in which case the result is empty. */
inline result wait(kiln_job *job, int timeout_ms = -1) {
    kiln_result *given = nullptr;
    kiln_error err;
    kiln_status status = kiln_wait(job, timeout_ms, &given, &err);
    result owner(given);
    if (status != KILN_EPENDING) kiln::check(status, err, given);
    return owner;
}

/* The daemon's figures. get() gives the JSON text. */
using json = detail::handle<char, detail::free_text>;
inline json stats() {
    return detail::make<json>(kiln_stats);
}

} // namespace kiln

#undef KILN_LIST_
#undef KILN_TAG_
#undef KILN_ORDER1_
#undef KILN_ORDER2_
#undef KILN_ORDER3_
#undef KILN_ORDER4_
#undef KILN_ORDERS_ENDING_
#undef KILN_ORDERS_

#endif
