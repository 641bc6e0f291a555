/* The library, short of memory or with writes that fail, before a real daemon. Each call gives the
 * right result or an error, and the same call then works. */
#include <limits.h>
#include <unistd.h>

#include "tests/support/harness.h"
#include "tests/sweeps/sweep.h"

#define SUM "ON_DISK + IN_MEMORY + CALLED_BACK"
#define PREAMBLE                                                          \
    "#include \"disk.h\"\n#include \"memory.h\"\n#include <callback.h>\n" \
    "template <int N> __global__ void fill(int *p) { *p = N; }"
#define LOWERED "_Z4fillILi7EEvPi"

static const char *const expressions[] = {"fill<7>"};
static struct test_job job;
static kiln_source source;
static long value;
static const kiln_settings *settings = &never_in_process;

/* Makes calls, and returns the status of the first that failed. The function must not assert, since
 * Check would then write.
 */
static kiln_status (*make_calls)(kiln_error *err);
static bool was_wrong;

static int offer(void *context, const char *name, const char **ret_text, size_t *ret_size) {
    (void)context;
    *ret_text = "#define CALLED_BACK 100\n";
    *ret_size = strlen(*ret_text);
    return text_equals(name, "callback.h");
}

static void choose_kernel(int number) {
    job = (struct test_job){.text = kernel_storing(PREAMBLE, format(SUM " + 1000 * %d", number)),
                            .headers = {{"memory.h", "#define IN_MEMORY 10\n"}},
                            .find_header = offer,
                            .settings = settings};
    source = source_of(&job);
    source.flags |= KILN_CLEAN_TEXT | KILN_LIST_FILES;
    value = 111 + 1000L * number;
}

/* Frees the result, and returns the status. */
static kiln_status check_result(kiln_status status, kiln_result *result) {
    const char *ptx = kiln_result_code(result, KILN_PTX, NULL);
    const char *lowered = kiln_result_lowered(result, 0);
    char wanted[64];
    text_format(wanted, sizeof wanted, " stored = %ld;", value);
    if (status == KILN_OK || result)
        was_wrong |= !ptx || !strstr(ptx, wanted) || !lowered || !text_equals(lowered, LOWERED);
    kiln_result_free(result);
    return status;
}

static enum fault_kind fault_kind;
static bool always_misses;

static void trial(void) {
    if (always_misses) choose_kernel(trial_number());
    kiln_error err = {KILN_OK};
    /* Loading NVRTC makes an allocation for each of its thousands of destructors. */
    if (settings == &always_in_process) make_calls(&err);
    faults_begin();
    kiln_status status = make_calls(&err);
    bool met_fault = faults_end();
    bool is_expected_error = fault_kind == NO_MEMORY ? status == KILN_ENOMEM
                                                     : status == KILN_EDAEMON || status == KILN_EIO;
    ck_assert_msg(status == KILN_OK ||
                      (met_fault && is_expected_error && err.code == status && *err.text),
                  "%s: %s", kiln_status_name(status), err.text);
    ck_assert_msg(make_calls(&err) == KILN_OK, "the next call failed: %s", err.text);
    ck_assert(!was_wrong);
    kiln_disconnect();
}

/* The test's own process never looks for NVRTC, so each trial does. */
static void sweep_library(kiln_status (*calls)(kiln_error *err), int round) {
    put_file("disk.h", "\xef\xbb\xbf#define ON_DISK 1\r\n");
    choose_kernel(0);
    make_calls = calls;
    fault_kind = FAULT_KIND_OF(round);
    long daemon = daemon_count("pid");
    kiln_disconnect();
    sweep_run((struct fault_sweep){.trial = trial}, round);
    ck_assert_int_eq(daemon_count("pid"), daemon);
    ck_assert_int_eq(RUN(KILN, "verify").status, 0);
}

#define ROUNDS ROUNDS_THROUGH(BAD_WRITE)

static kiln_status compile_once(kiln_error *err) {
    kiln_result *result;
    kiln_status status = kiln_compile(&source, expressions, 1, &result, err);
    return check_result(status, result);
}

TEST_EACH(a_compile_with_headers_misses, ROUNDS) {
    always_misses = true;
    sweep_library(compile_once, _i);
}

TEST_EACH(a_compile_with_headers_hits, ROUNDS) {
    sweep_library(compile_once, _i);
}

TEST_SPLIT(a_compile_with_headers_runs_in_process, 0, ROUNDS_THROUGH(NO_MEMORY)) {
    settings = &always_in_process;
    sweep_library(compile_once, _i);
}

static kiln_status compile_with_report(kiln_error *err) {
    job.options[0] = "--fdevice-time-trace=trace";
    source.option_count = 1;
    unlink("trace.json");
    kiln_status status = compile_once(err);
    was_wrong |= (status == KILN_OK) != (size_of_file("trace.json") > 0);
    return status;
}

TEST_EACH(a_report_is_written_whole_or_not_at_all, 2) {
    use_nvrtc(NVRTC_12_9);
    sweep_library(compile_with_report, 2 * BAD_WRITE + _i);
    ck_assert_str_eq(RUN("find", ".", "-name", ".kiln-*").out, "");
}

static kiln_status ask_for_kernel(kiln_program *program, kiln_error *err) {
    kiln_result *result;
    kiln_status status = kiln_program_kernel(program, "fill", ARGV("7"), 1, &result, err);
    return check_result(status, result);
}

static kiln_status use_by_name(kiln_error *err) {
    kiln_source kept = source, additions = KILN_SOURCE_INIT;
    additions.settings = settings;
    kept.find_header = NULL;
    kept.options = ARGV("-I.", "-DUNUSED");
    kept.option_count = 2;
    additions.find_header = offer;
    additions.arch = "sm_90";
    additions.headers = &(kiln_header){"more.h", ""};
    additions.header_count = 1;
    kiln_program *program = NULL;
    kiln_status status = kiln_register("filler", &kept, err);
    if (!status) status = kiln_program_open("filler", &additions, &program, err);
    for (int i = 0; i < 2 && !status; i++) status = ask_for_kernel(program, err);
    kiln_program_free(program);
    return status ? status : kiln_unregister("filler", err);
}

TEST_EACH(a_program_is_used_by_name, ROUNDS) {
    sweep_library(use_by_name, _i);
}

static uint32_t queue_flags;

static kiln_status use_queue(kiln_error *err) {
    kiln_request request = {sizeof request, .source = &source, .expressions = expressions,
                            .expression_count = 1},
                 of_program = request;
    of_program.source = NULL;
    kiln_queue *queue = NULL;
    kiln_status status = kiln_program_create(&source, &of_program.program, err);
    if (!status) status = kiln_queue_create(queue_flags, &queue, err);
    if (!status) status = kiln_submit(queue, &request, NULL, err);
    if (!status) status = kiln_prefetch(queue, &of_program, &(kiln_job *){0}, err);
    for (int i = 0; i < 2 && !status; i++) {
        kiln_job *done;
        kiln_result *result = NULL;
        status = kiln_wait_any(queue, -1, &done, err);
        if (!status) status = kiln_wait(done, -1, &result, err);
        check_result(status, result);
    }
    kiln_queue_free(queue);
    kiln_program_free(of_program.program);
    return status;
}

TEST_EACH(jobs_go_through_a_queue, 2 * ROUNDS) {
    queue_flags = _i < ROUNDS ? 0 : KILN_NO_THREAD;
    sweep_library(use_queue, _i % ROUNDS);
}

/* Tied by its options, not tied, and tied by a header. */
static kiln_status compile_under_base(kiln_error *err) {
    static const char *const extras[] = {"-lineinfo", "-DSHARED", "-include=ties.h"};
    static char name[PATH_MAX], dir[PATH_MAX], text[1024];
    text_format(name, sizeof name, "%s/k.cu", test_dir());
    text_format(dir, sizeof dir, "-I%s", test_dir());
    text_format(text, sizeof text, "%s#warning with its name\n", job.text);
    source.name = name;
    source.text = text;
    source.option_count = 2;
    job.options[0] = dir;
    kiln_status status = KILN_OK;
    for (size_t i = 0; i < COUNT_OF(extras) && !status; i++) {
        job.options[1] = extras[i];
        kiln_result *result;
        status = kiln_compile(&source, expressions, 1, &result, err);
        was_wrong |=
            result && (!strstr(kiln_result_log(result), name) || !kiln_result_file(result, 0) ||
                       strstr(kiln_result_file(result, 0), "/kiln-base"));
        check_result(status, result);
    }
    return status ? status : use_queue(err);
}

TEST_EACH(paths_under_a_base_dir_are_swapped, 2) {
    setenv("KILN_BASE_DIRS", test_dir(), 1);
    put_file("ties.h", "#define WHERE __FILE__\n");
    sweep_library(compile_under_base, 2 * NO_MEMORY + _i);
}

static kiln_status use_batch(kiln_error *err) {
    kiln_request request = {sizeof request, .source = &source, .expressions = expressions,
                            .expression_count = 1};
    kiln_result *results[2];
    kiln_error errors[2];
    kiln_status status = kiln_compile_batch((kiln_request[]){request, request}, 2, results, errors);
    for (int i = 0; i < 2; i++) check_result(errors[i].code, results[i]);
    *err = errors[errors[0].code ? 0 : 1];
    return status;
}

TEST_EACH(a_batch_is_compiled, ROUNDS) {
    sweep_library(use_batch, _i);
}

static kiln_input inputs[2];
static struct slice linked;

static struct slice made_by(const char *const command[], const char *path) {
    ck_assert_int_eq(run_program(command).status, 0);
    return (struct slice){(const uint8_t *)get_file(path), size_of_file(path)};
}

static kiln_status link_once(kiln_error *err) {
    kiln_linkage linkage = {sizeof linkage, .inputs = inputs, .input_count = 2, .arch = "sm_80",
                            .settings = settings};
    kiln_result *result;
    kiln_status status = kiln_link(&linkage, &result, err);
    struct slice cubin;
    cubin.at = kiln_result_code(result, KILN_CUBIN, &cubin.size);
    was_wrong |= status == KILN_OK && !slice_equals(cubin, linked);
    kiln_result_free(result);
    return status;
}

TEST_EACH(inputs_are_linked, ROUNDS) {
    put_file("0.cu", "extern __device__ int op(int); __global__ void k(int *p) { *p = op(*p); }");
    put_file("1.cu", "__device__ int op(int x) { return x + 1; }");
    for (int i = 0; i < 2; i++) {
        const char *path = format("%d.ltoir", i);
        struct slice code =
            made_by(ARGV(KILN, "compile", format("%d.cu", i), "--arch", "80", "-o", path), path);
        inputs[i] = (kiln_input){path, code.at, code.size};
    }
    linked = made_by(ARGV(KILN, "link", "0.ltoir", "1.ltoir", "--arch", "80", "-o", "all"), "all");
    sweep_library(link_once, _i);
}
