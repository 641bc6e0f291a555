/* Compiles test jobs through Kiln, and compares the results with NVRTC's own. */
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/settings.h"
#include "client/cli/equivalence/ptx.h"
#include "tests/support/direct_nvrtc.h"
#include "tests/support/harness.h"

const kiln_settings always_in_process = {sizeof(kiln_settings), .flags = KILN_ALWAYS_IN_PROCESS};
const kiln_settings never_in_process = {sizeof(kiln_settings), .flags = KILN_NEVER_IN_PROCESS};

static const kiln_result *volatile results[4096];
static size_t result_count;

static size_t count_of(const char *const *texts, size_t max) {
    size_t count = 0;
    while (count < max && texts[count]) count++;
    return count;
}

static size_t expression_count(const struct test_job *job) {
    return count_of(job->expressions, COUNT_OF(job->expressions));
}

const char *kernel_storing(const char *preamble, const char *value) {
    return format("%s\nextern \"C\" { __device__ long long stored = %s; }\n"
                  "__global__ void k(long long *out) { *out = stored; }\n",
                  preamble, value);
}

long stored_value(const kiln_result *result) {
    const char *ptx = kiln_result_code(result, KILN_PTX, NULL);
    ck_assert_msg(ptx, "no PTX: %.1000s", kiln_result_log(result));
    const char *value = strstr(ptx, " stored = ");
    return value ? strtol(value + strlen(" stored = "), NULL, 10) : 0;
}

kiln_source source_of(const struct test_job *job) {
    kiln_source source = KILN_SOURCE_INIT;
    source.flags = job->flags | (job->toolkit_headers ? 0 : KILN_NO_TOOLKIT_HEADERS);
    source.settings = job->settings;
    source.name = job->name ? job->name : "k.cu";
    source.text = job->text;
    source.arch = job->arch ? job->arch : "sm_80";
    if (!*source.arch) source.arch = NULL;
    source.options = job->options;
    source.option_count = count_of(job->options, COUNT_OF(job->options));
    source.headers = job->headers;
    while (source.header_count < COUNT_OF(job->headers) && job->headers[source.header_count].name)
        source.header_count++;
    source.find_header = job->find_header;
    source.context = job->context;
    return source;
}

const kiln_result *try_compile(const struct test_job *job, kiln_error *ret_err) {
    kiln_source source = source_of(job);
    kiln_result *result;
    *ret_err = (kiln_error){KILN_OK};
    kiln_status status =
        kiln_compile(&source, job->expressions, expression_count(job), &result, ret_err);
    ck_assert_int_eq(status, ret_err->code);
    ck_assert_uint_lt(result_count, COUNT_OF(results));
    return results[result_count++] = result;
}

const kiln_result *compile(const struct test_job *job) {
    kiln_error err;
    const kiln_result *result = try_compile(job, &err);
    ck_assert_msg(result, "%s", err.text);
    return result;
}

const kiln_result *expect_at(const struct test_job *job, kiln_outcome outcome, const char *file,
                             int line) {
    const kiln_result *result = compile(job);
    ck_assert_msg(kiln_result_outcome(result) == outcome, "%s:%d: wanted %s, got %s (%s)", file,
                  line, kiln_outcome_name(outcome), kiln_outcome_name(kiln_result_outcome(result)),
                  kiln_result_reason(result));
    return result;
}

static struct slice code_of(const kiln_result *result, int kind) {
    struct slice code;
    code.at = kiln_result_code(result, (kiln_code)kind, &code.size);
    return code;
}

/* A source with no external definition has the process id in its internal names. */
static const char *without_process_id(const char *text) {
    struct buffer blanked = BUFFER_UP_TO(GIB);
    internal_names_blank(&blanked, text);
    text = keep(buffer_slice(&blanked));
    buffer_free(&blanked);
    return text;
}

/* The hash is the same for two PTX texts that differ only in the order of their globals, and in the
 * value of a process id. */
static uint64_t hash_of_ptx(struct slice ptx) {
    uint64_t globals = 0, rest = TEXT_HASH_START;
    for (char *text = (char *)without_process_id(keep(ptx)), *line;
         *text && (line = strsep(&text, "\n")) && text;) {
        bool declares = *line == '.' && (strstr(line, ".global ") || strstr(line, ".const "));
        if (declares || text_ends_with(line, " has been demoted"))
            globals += text_hash(TEXT_HASH_START, line);
        else
            rest = text_hash(rest, line);
    }
    return globals ^ rest;
}

/* Shows both texts from the first line that differs. */
static const char *text_difference(const char *what, const char *ours, const char *theirs) {
    size_t same = 0, line = 0;
    for (; ours[same] && ours[same] == theirs[same]; same++)
        if (ours[same] == '\n') line = same + 1;
    return format("%s differs\nKiln: %.600s\nNVRTC: %.600s", what, ours + line, theirs + line);
}

static uint64_t hash_when_linked(struct slice ir) {
    kiln_linkage linkage = KILN_LINKAGE_INIT;
    linkage.inputs = &(kiln_input){"ir", ir.at, ir.size};
    linkage.options = ARGV("-ptx", "-lineinfo");
    bool is_oldest = text_equals(getenv("KILN_NVRTC"), nvrtc_library(NVRTC_12_0));
    linkage.arch = is_oldest ? "sm_90" : "sm_120";
    linkage.input_count = 1;
    linkage.option_count = 2;
    kiln_result *linked;
    kiln_error err;
    ck_assert_msg(kiln_link(&linkage, &linked, &err) == KILN_OK, "%s", err.text);
    ck_assert_uint_gt(code_of(linked, KILN_PTX).size, 0);
    uint64_t hash = hash_of_ptx(code_of(linked, KILN_PTX));
    kiln_result_free(linked);
    return hash;
}

static struct nvrtc_comparison compare_code(const struct direct_result *direct, bool may_reorder,
                                            const kiln_result *result) {
    struct slice theirs[KILN_TILEIR + 1], ptx = code_of(result, KILN_PTX);
    for (int kind = KILN_CUBIN; kind <= KILN_TILEIR; kind++)
        theirs[kind] = (struct slice){(uint8_t *)direct->code[kind].at, direct->code[kind].size};
    struct nvrtc_comparison comparison = {0};
    if (!slice_equals(ptx, theirs[KILN_PTX])) {
        bool has_process_id = !text_equals(without_process_id(keep(ptx)), keep(ptx));
        comparison.is_only_equivalent =
            (may_reorder || has_process_id) && hash_of_ptx(ptx) == hash_of_ptx(theirs[KILN_PTX]) &&
            (has_process_id || code_of(result, KILN_CUBIN).size == theirs[KILN_CUBIN].size);
        if (!comparison.is_only_equivalent)
            comparison.difference = text_difference("the PTX", keep(ptx), keep(theirs[KILN_PTX]));
        return comparison;
    }
    struct slice ir = code_of(result, KILN_LTOIR);
    if (setting_is_on(SETTING_PCH) && !slice_equals(ir, theirs[KILN_LTOIR])) {
        comparison.is_only_equivalent =
            hash_when_linked(ir) == hash_when_linked(theirs[KILN_LTOIR]);
        if (!comparison.is_only_equivalent)
            comparison.difference = "the LTO IR links to other code";
        return comparison;
    }
    for (int kind = KILN_CUBIN; kind <= KILN_TILEIR; kind++)
        if (!slice_equals(code_of(result, kind), theirs[kind]))
            comparison.difference = format("code of kind %d differs", kind);
    return comparison;
}

/* NULL if the status, log and lowered names are equal. */
static const char *compare_texts(const struct direct_result *direct, const kiln_result *result) {
    if (!text_equals(kiln_result_log(result), direct->log))
        return text_difference("the log", kiln_result_log(result), direct->log);
    if (kiln_result_nvrtc_status(result) != direct->status)
        return format("the status is %d, not %d", kiln_result_nvrtc_status(result), direct->status);
    for (size_t i = 0; i < DIRECT_EXPRESSIONS; i++) {
        const char *ours = kiln_result_lowered(result, i), *theirs = direct->lowered[i];
        if (!ours != !theirs) return format("only one has lowered name %zu", i);
        if (ours && !text_equals(without_process_id(ours), without_process_id(theirs)))
            return text_difference("a lowered name", ours, theirs);
    }
    return NULL;
}

/* With -G, the back end for sm_100 and later orders unused globals by their addresses in its heap.
 */
static bool nvrtc_orders_at_random(const struct test_job *job) {
    const char *number = job->arch ? strchr(job->arch, '_') : NULL;
    if (!number || strtol(number + 1, NULL, 10) < 100) return false;
    for (size_t i = 0; i < count_of(job->options, COUNT_OF(job->options)); i++)
        if (text_equals(job->options[i], "-G")) return true;
    return false;
}

static struct direct_result compile_directly(const struct test_job *job) {
    kiln_source source = source_of(job);
    for (const char *rest = job->toolkit_headers ? RUN(KILN, "--version").out : "";
         (rest = strstr(rest, "headers: "));) {
        static const char *options[16];
        memmove(options, source.options, source.option_count * sizeof *options);
        rest += strlen("headers: ");
        options[source.option_count++] = format("-I%.*s", (int)strcspn(rest, "\n"), rest);
        source.options = options;
    }
    return direct_compile(getenv("KILN_NVRTC"), &source, job->expressions, expression_count(job));
}

bool crashes_nvrtc(const struct test_job *job) {
    pid_t child = fork();
    if (child == 0) {
        /* A sanitizer's handler would turn the signal into an exit status. */
        signal(SIGSEGV, SIG_DFL);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        compile_directly(job);
        _exit(EXIT_SUCCESS);
    }
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    return WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV;
}

struct nvrtc_comparison compare_with_nvrtc(const struct test_job *job, const kiln_result *result) {
    struct direct_result direct = compile_directly(job);
    struct nvrtc_comparison comparison = {.difference = compare_texts(&direct, result)};
    bool may_reorder = kiln_result_pch(result) != KILN_PCH_NONE || nvrtc_orders_at_random(job);
    if (!comparison.difference) comparison = compare_code(&direct, may_reorder, result);
    direct_free(&direct);
    return comparison;
}

void assert_equals_nvrtc(const struct test_job *job, const kiln_result *result) {
    const char *difference = compare_with_nvrtc(job, result).difference;
    ck_assert_msg(!difference, "%s", difference);
}

void assert_same_outputs(const kiln_result *a, const kiln_result *b) {
    ck_assert_int_eq(kiln_result_nvrtc_status(a), kiln_result_nvrtc_status(b));
    ck_assert_msg(text_equals(kiln_result_log(a), kiln_result_log(b)), "%s",
                  text_difference("the log", kiln_result_log(a), kiln_result_log(b)));
    for (size_t i = 0; kiln_result_lowered(a, i) || kiln_result_lowered(b, i); i++)
        ck_assert(text_equals(kiln_result_lowered(a, i), kiln_result_lowered(b, i)));
    for (int kind = KILN_CUBIN; kind <= KILN_TILEIR; kind++)
        ck_assert(slice_equals(code_of(a, kind), code_of(b, kind)));
}

void assert_same_results(const kiln_result *a, const kiln_result *b) {
    assert_same_outputs(a, b);
    ck_assert_str_eq(kiln_result_id(a), kiln_result_id(b));
}
