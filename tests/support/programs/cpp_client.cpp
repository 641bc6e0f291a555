/* Uses all of <kiln.hpp> with a real daemon, and exits with 1 at the first wrong answer. It is
 * built with AddressSanitizer, which finds leaks and counts allocations. It uses nothing else of
 * the C++ library, so that any symbol that it exports comes from the header. */
#include <kiln.hpp>

#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/programs/cpp_types.hpp"

/* NOLINTNEXTLINE(bugprone-reserved-identifier): g++ has the function, but no header for it */
extern "C" int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void *, size_t),
                                                         void (*)(const volatile void *));

namespace {

void require(bool is_true, int line, const char *got = "") {
    if (is_true) return;
    fprintf(stderr, "cpp_client.cpp:%d: failed, with \"%s\"\n", line, got ? got : "(null)");
    _exit(1);
}

void require_text(const char *got, const char *wanted, int line) {
    require(got && strcmp(got, wanted) == 0, line, got);
}

void require_error(const kiln::error &thrown, kiln_status code, const char *words,
                   const char *in_log, int line) {
    require(thrown.code() == code && strstr(thrown.what(), words), line, thrown.what());
    require(*in_log ? !!strstr(thrown.log(), in_log) : !*thrown.log(), line, thrown.log());
}

#define REQUIRE(...) require(__VA_ARGS__, __LINE__)
#define EQUALS(wanted, ...) require_text(__VA_ARGS__, wanted, __LINE__)
#define THROWS(code, words, in_log, ...)                      \
    try {                                                     \
        __VA_ARGS__;                                          \
        require(false, __LINE__, "no exception");             \
    } catch (const kiln::error &thrown) {                     \
        require_error(thrown, code, words, in_log, __LINE__); \
    }

kiln_source source_of(const char *text) {
    kiln_source source = KILN_SOURCE_INIT;
    source.name = "k.cu";
    source.text = text;
    source.arch = "sm_80";
    source.flags = KILN_NO_TOOLKIT_HEADERS;
    return source;
}

const char *const AXPY = "template <class T, int N> __global__ void axpy() {}";
const char *const AXPY_FLOAT_4 = "_Z4axpyIfLi4EEvv";

struct own_string {
    const char *c_str() const {
        return "float";
    }
};

void ask_in_every_form(const kiln::program &program, int size, const kiln_result *wanted) {
    REQUIRE(program.kernel<float>("axpy", size).get() == wanted);
    REQUIRE(program.kernel<float, 4>("axpy").get() == wanted);
    REQUIRE(program.kernel<float, size_t{4}>("axpy").get() == wanted);
    REQUIRE(program.kernel<float, kiln::value<4>>("axpy").get() == wanted);
    REQUIRE(program.kernel("axpy", "float", kiln::value<4>{}).get() == wanted);
    REQUIRE(program.kernel("axpy", own_string{}, size).get() == wanted);
    REQUIRE(program.kernel("axpy", kiln::type<float>{}, size).get() == wanted);
    REQUIRE(program.kernel("axpy<float, 4>").get() == wanted);
}

size_t allocations;

/* The wait status of a child in which a system call is fatal, and an allocation gives code 3. */
int ask_without_system_calls(const kiln::program &program, int size, const kiln_result *wanted) {
    pid_t child = fork();
    if (child == 0) {
        sock_filter rules[] = {
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        };
        sock_fprog filter = {sizeof rules / sizeof *rules, rules};
        REQUIRE(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
        REQUIRE(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter));
        allocations = 0;
        ask_in_every_form(program, size, wanted);
        syscall(SYS_exit_group, allocations ? 3 : 0);
    }
    int status = -1;
    REQUIRE(waitpid(child, &status, 0) == child);
    return status;
}

void a_repeat_makes_no_system_call_and_no_allocation() {
    __sanitizer_install_malloc_and_free_hooks([](const volatile void *, size_t) { allocations++; },
                                              [](const volatile void *) {});
    kiln::program program(source_of(AXPY));
    REQUIRE(allocations > 0);
    kiln::result first = program.kernel<float, 4>("axpy");
    EQUALS(AXPY_FLOAT_4, first.lowered());
    ask_in_every_form(program, 4, first.get());
    REQUIRE(ask_without_system_calls(program, 4, first.get()) == 0);
    /* A new kernel does make calls, which shows that the trap works. */
    REQUIRE(WTERMSIG(ask_without_system_calls(program, 5, first.get())) == SIGSYS);
}

void the_name_is_the_one_that_people_type() {
    kiln::result typed = kiln::compile(source_of(AXPY), {"axpy<float, 4>"});
    REQUIRE(typed.outcome() == KILN_HIT && !*typed.reason() && *typed.id() && !*typed.log());
    REQUIRE(typed.code().size > 4 && memcmp(typed.code().data, "\177ELF", 4) == 0);
    REQUIRE(!typed.code(KILN_LTOIR).data && !typed.lowered(1) && !typed.file(0));
    REQUIRE(typed.pch() == KILN_PCH_NONE);
    EQUALS(kiln_result_pch_reason(typed.get()), typed.pch_reason());
}

void arguments_come_in_any_order() {
    kiln::program program(source_of(
        "#include \"cpp_types.hpp\"\n"
        "template <int, class, bool, class, class> __global__ void mixed() {}\n"
        "template <lib::op, char, bool, long long, unsigned long, int> __global__ void late() {}"));
    EQUALS("_Z5mixedILin1EfLb1EidEvv",
           program.kernel<-1, float, true, int, double>("mixed").lowered());
    EQUALS(
        "_Z4lateILN3lib2opE1ELc39ELb0ELxn9223372036854775808ELm18446744073709551615ELi256EEvv",
        program.kernel("late", lib::op::max, '\'', false, LLONG_MIN, ULONG_MAX, BLOCK).lowered());
}

template <auto V> constexpr const char *spelled = kiln::spelling<kiln::value<V>>;

/* The symbols show which specialisation NVRTC took. */
void nvrtc_reads_each_spelling_as_it_was_meant() {
    const struct {
        const char *kernel, *argument, *mangled;
    } cases[] = {
        {"t", kiln::spelling<size_t>, "m"},
        {"t", kiln::spelling<int64_t>, "l"},
        {"t", kiln::spelling<const volatile char *const *>, "PKPVKc"},
        {"t", kiln::spelling<short[2][3]>, "A2_A3_s"},
        {"t", kiln::spelling<decltype(nullptr)>, "Dn"},
        {"t", kiln::spelling<lib::point::part>, "N3lib5point4partE"},
        {"t", kiln::spelling<lib::box<lib::tile<8>>>, "N3lib3boxINS0_4tileILm8ELi2EfEEEE"},
        {"i", spelled<INT_MIN>, "Lin2147483648E"},
        {"i", spelled<size_t{4}>, "Li4E"},
        {"u", spelled<UINT_MAX>, "Lj4294967295E"},
        {"u", spelled<4>, "Lj4E"},
        {"z", spelled<SIZE_MAX>, "Lm18446744073709551615E"},
        {"b", spelled<true>, "Lb1E"},
        {"c", spelled<'>'>, "Lc62E"},
        {"c", spelled<'\n'>, "Lc10E"},
        {"c", spelled<'\\'>, "Lc92E"},
        {"c", spelled<'"'>, "Lc34E"},
        {"e", spelled<lib::op::max>, "LN3lib2opE1E"},
        {"e", spelled<static_cast<lib::op>(-7)>, "LN3lib2opEn7E"},
        {"a", spelled<lib::green>, "LN3lib6colourE1E"},
        {"a", spelled<'a'>, "Lc97E"},
        {"a", spelled<4U>, "Li4E"},
        {"a", spelled<1LL << 40>, "Ll1099511627776E"},
        {"a", "4u", "Lj4E"},
    };
    constexpr size_t count = sizeof cases / sizeof *cases;
    char names[count][100], wanted[100];
    const char *expressions[count];
    for (size_t i = 0; i < count; i++) {
        snprintf(names[i], sizeof names[i], "%s<%s>", cases[i].kernel, cases[i].argument);
        expressions[i] = names[i];
    }
    kiln::result result = kiln::compile(
        source_of("#include \"cpp_types.hpp\"\n"
                  "#define K(name, kind) template <kind> __global__ void name() {}\n"
                  "K(t, class) K(i, int) K(u, unsigned) K(z, size_t) K(b, bool) K(c, char)\n"
                  "K(e, lib::op) K(a, auto)"),
        expressions);
    for (size_t i = 0; i < count; i++) {
        snprintf(wanted, sizeof wanted, "_Z1%sI%sEvv", cases[i].kernel, cases[i].mangled);
        EQUALS(wanted, result.lowered(i));
    }
}

void handles_move_and_results_outlive_them() {
    kiln::program program(source_of(AXPY));
    kiln::result result = program.copy().kernel<float, 4>("axpy");
    kiln::program moved(static_cast<kiln::program &&>(program));
    REQUIRE(!program && moved);
    moved = moved.copy("sm_90");
    moved = static_cast<kiln::program &&>(moved);
    EQUALS("sm_90", moved.arch());
    kiln::result adopted(result.release());
    REQUIRE(!result && !result.lowered() && !result.code().data);
    EQUALS(AXPY_FLOAT_4, adopted.lowered());
}

void wrong_calls_throw_a_code_a_sentence_and_the_log() {
    kiln::program program(source_of(AXPY));
    THROWS(KILN_ECOMPILE, "cannot compile k.cu", "\"nothing\" is undefined",
           program.kernel("axpy", "nothing", 4));
    THROWS(KILN_EINVAL, "a template argument is NULL", "", program.kernel("axpy", nullptr));
    THROWS(KILN_ECOMPILE, "cannot compile", "axpy<float, 4294967296>",
           program.kernel<float, 1LL << 32>("axpy"));
    THROWS(KILN_EINVAL, "needs a program", "", kiln::program().kernel<float, 4>("axpy"));
    THROWS(KILN_EINVAL, "a name", "", program.kernel<float, 4>(nullptr));
    THROWS(KILN_EINVAL, "text", "", kiln::program{source_of(nullptr)});
    THROWS(KILN_EINVAL, "nothing to link", "", kiln::link(KILN_LINKAGE_INIT));
    THROWS(KILN_EINVAL, "queue", "", kiln::queue().wait_any());
    THROWS(KILN_EINVAL, "job", "", kiln::wait(nullptr));
}

void a_registered_program_opens_by_name() {
    kiln::register_program("blas", source_of(AXPY));
    EQUALS(AXPY_FLOAT_4, kiln::program::open("blas").kernel<float, 4>("axpy").lowered());
    kiln_source additions = KILN_SOURCE_INIT;
    additions.arch = "sm_90";
    EQUALS("sm_90", kiln::program::open("blas", additions).arch());
    kiln::unregister_program("blas");
    THROWS(KILN_ENOTFOUND, "blas", "", kiln::program::open("blas"));
}

void code_links() {
    const char *option = "-rdc=true";
    kiln_source source = source_of("__global__ void k() {}");
    source.options = &option;
    source.option_count = 1;
    kiln::result part = kiln::compile(source);
    kiln_input input = {"k", part.code().data, part.code().size}, inputs[] = {input, input};
    kiln_linkage linkage = KILN_LINKAGE_INIT;
    linkage.arch = "sm_80";
    linkage.inputs = inputs;
    linkage.input_count = 1;
    REQUIRE(kiln::link(linkage).code().size > 0);
    linkage.input_count = 2;
    THROWS(KILN_ELINK, "cannot link", "_Z1kv", kiln::link(linkage));
}

void a_queue_runs_jobs_and_frees_those_that_are_left() {
    kiln::queue queue = kiln::queue::create(KILN_NO_THREAD);
    kiln_source good = source_of(AXPY), bad = source_of("#error unfinished");
    kiln_request request = KILN_REQUEST_INIT;
    request.source = &good;
    REQUIRE(queue.fd() >= 0 && !queue.wait_any());
    kiln_job *job = queue.submit(request);
    REQUIRE(queue.wait_any() == job);
    REQUIRE(kiln::wait(job).code().size > 0);
    request.source = &bad;
    THROWS(KILN_ECOMPILE, "cannot compile", "unfinished", kiln::wait(queue.submit(request)));
    REQUIRE(queue.submit(request) != nullptr);
}

void the_statistics_are_json() {
    REQUIRE(strstr(kiln::stats().get(), "\"compiles\":") != nullptr);
}

} // namespace

int main() try {
    a_repeat_makes_no_system_call_and_no_allocation();
    the_name_is_the_one_that_people_type();
    arguments_come_in_any_order();
    nvrtc_reads_each_spelling_as_it_was_meant();
    handles_move_and_results_outlive_them();
    wrong_calls_throw_a_code_a_sentence_and_the_log();
    a_registered_program_opens_by_name();
    code_links();
    a_queue_runs_jobs_and_frees_those_that_are_left();
    the_statistics_are_json();
    puts("passed");
} catch (const kiln::error &thrown) {
    fprintf(stderr, "%s\n%s", thrown.what(), thrown.log());
    return 1;
}
