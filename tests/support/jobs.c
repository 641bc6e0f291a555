/* The rig's requests, and their comparison with NVRTC's own answers. */
#include "tests/support/direct.h"
#include "tests/support/rig.h"

static const kiln_result *volatile results[4096];
static size_t result_count;

static size_t count_of(const char *const *texts, size_t most) {
    size_t count = 0;
    while (count < most && texts[count]) count++;
    return count;
}

static size_t expression_count(const struct job *job) {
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

kiln_source source_of(const struct job *job) {
    kiln_source source = KILN_SOURCE_INIT;
    source.flags = job->toolkit_headers ? 0 : KILN_NO_TOOLKIT_HEADERS;
    source.name = job->name ? job->name : "k.cu";
    source.text = job->text;
    source.arch = !job->arch ? "sm_80" : *job->arch ? job->arch : NULL;
    source.options = job->options;
    source.option_count = count_of(job->options, COUNT_OF(job->options));
    source.headers = job->headers;
    while (source.header_count < COUNT_OF(job->headers) && job->headers[source.header_count].name)
        source.header_count++;
    source.find_header = job->find_header;
    source.context = job->context;
    return source;
}

const kiln_result *try_compile(const struct job *job, kiln_error *ret_err) {
    kiln_source source = source_of(job);
    kiln_result *result;
    *ret_err = (kiln_error){KILN_OK};
    kiln_status status =
        kiln_compile(&source, job->expressions, expression_count(job), &result, ret_err);
    ck_assert_int_eq(status, ret_err->code);
    ck_assert_uint_lt(result_count, COUNT_OF(results));
    return results[result_count++] = result;
}

const kiln_result *compile(const struct job *job) {
    kiln_error err;
    const kiln_result *result = try_compile(job, &err);
    ck_assert_msg(result, "%s", err.text);
    return result;
}

const kiln_result *expect_at(const struct job *job, kiln_outcome outcome, const char *file,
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

/* Equal for PTX that differs only in the order of its globals. */
static uint64_t hash_of_ptx(struct slice ptx) {
    uint64_t globals = 0, rest = TEXT_HASH_START;
    for (char *text = (char *)keep(ptx), *line; *text && (line = strsep(&text, "\n")) && text;) {
        if (*line == '.' && strstr(line, ".global "))
            globals += text_hash(TEXT_HASH_START, line);
        else
            rest = text_hash(rest, line);
    }
    return globals ^ rest;
}

static void assert_code_equals(const struct direct_result *direct, const kiln_result *result) {
    struct slice theirs[KILN_OPTIXIR + 1], ptx = code_of(result, KILN_PTX);
    for (int kind = KILN_CUBIN; kind <= KILN_OPTIXIR; kind++)
        theirs[kind] = (struct slice){(uint8_t *)direct->code[kind].at, direct->code[kind].size};
    bool reordered =
        kiln_result_pch(result) != KILN_PCH_NONE && !slice_equals(ptx, theirs[KILN_PTX]);
    if (reordered) {
        ck_assert_msg(hash_of_ptx(ptx) == hash_of_ptx(theirs[KILN_PTX]), "the PTX differs");
        ck_assert_uint_eq(code_of(result, KILN_CUBIN).size, theirs[KILN_CUBIN].size);
    }
    for (int kind = KILN_CUBIN; !reordered && kind <= KILN_OPTIXIR; kind++)
        ck_assert_msg(slice_equals(code_of(result, kind), theirs[kind]), "code of kind %d differs",
                      kind);
}

void assert_equals_nvrtc(const struct job *job, const kiln_result *result) {
    kiln_source source = source_of(job);
    for (const char *rest = job->toolkit_headers ? RUN(KILN, "--version").out : "";
         (rest = strstr(rest, "headers: "));) {
        static const char *options[16];
        memmove(options, source.options, source.option_count * sizeof *options);
        rest += strlen("headers: ");
        options[source.option_count++] = format("-I%.*s", (int)strcspn(rest, "\n"), rest);
        source.options = options;
    }
    struct direct_result direct =
        direct_compile(getenv("KILN_NVRTC"), &source, job->expressions, expression_count(job));
    ck_assert_int_eq(kiln_result_nvrtc_status(result), direct.status);
    ck_assert_msg(text_equals(kiln_result_log(result), direct.log), "Kiln: %.900s\nNVRTC: %.900s",
                  kiln_result_log(result), direct.log);
    for (size_t i = 0; i < DIRECT_EXPRESSIONS; i++) {
        const char *ours = kiln_result_lowered(result, i), *theirs = direct.lowered[i];
        ck_assert_msg(ours && theirs ? text_equals(ours, theirs) : ours == theirs, "name %zu", i);
    }
    assert_code_equals(&direct, result);
    direct_free(&direct);
}

void assert_same_results(const kiln_result *a, const kiln_result *b) {
    ck_assert_int_eq(kiln_result_nvrtc_status(a), kiln_result_nvrtc_status(b));
    ck_assert(text_equals(kiln_result_log(a), kiln_result_log(b)));
    ck_assert_str_eq(kiln_result_id(a), kiln_result_id(b));
    for (size_t i = 0; kiln_result_lowered(a, i) || kiln_result_lowered(b, i); i++)
        ck_assert(text_equals(kiln_result_lowered(a, i), kiln_result_lowered(b, i)));
    for (int kind = KILN_CUBIN; kind <= KILN_OPTIXIR; kind++)
        ck_assert(slice_equals(code_of(a, kind), code_of(b, kind)));
}
