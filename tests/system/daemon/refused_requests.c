/* A request that a daemon refuses affects no other request, and no idle connection. */
#include <glob.h>
#include <limits.h>
#include <signal.h>

#include "tests/support/host_programs.h"
#include "tests/support/service.h"
#include "tests/system/cache_helpers.h"

#define NOT_A_LINKER (TEST_BUILD "/lib/libkiln.so")

static const struct test_job cached = {.text = "__global__ void cached() {}"};
static const struct test_job fresh = {.text = "__global__ void fresh() {}"};

static const char ptx[] = ".version 8.0\n.target sm_80\n.address_size 64\n";
static const kiln_input input = {"a", ptx, sizeof ptx - 1};
static const kiln_linkage bad_link = {sizeof bad_link, .inputs = &input, .input_count = 1,
                                      .arch = "sm_80", .nvjitlink = NOT_A_LINKER};

/* Their names hold inode numbers, which a new connection would not repeat. */
static const char *open_sockets(void) {
    const char *all = "";
    glob_t fds;
    ck_assert_int_eq(glob("/proc/self/fd/*", 0, NULL, &fds), 0);
    for (size_t i = 0; i < fds.gl_pathc; i++) {
        char target[PATH_MAX] = "";
        if (readlink(fds.gl_pathv[i], target, sizeof target - 1) > 0 &&
            text_after(target, "socket:"))
            all = format("%s%s", all, target);
    }
    globfree(&fds);
    return all;
}

static int compile_within(void *job, const char *name, const char **ret_text, size_t *ret_size) {
    (void)name;
    compile(job);
    *ret_text = "";
    *ret_size = 0;
    return 1;
}

static kiln_status status_of(struct test_job job) {
    kiln_error err = {0};
    try_compile(&job, &err);
    return err.code;
}

static kiln_status open_unknown_program(void) {
    return kiln_program_open("unknown", NULL, &(kiln_program *){NULL}, NULL);
}

static kiln_status link_with_no_linker(void) {
    return kiln_link(&bad_link, &(kiln_result *){NULL}, NULL);
}

static kiln_status read_huge_header(void) {
    put_file("huge.h", "");
    ck_assert_int_eq(truncate("huge.h", 65 * MIB), 0);
    return status_of((struct test_job){.text = "#include \"huge.h\"\n"});
}

static kiln_status crash(void) {
    allow_crashes();
    setenv("KILN_NVRTC", FAKE_NVRTC, 1);
    return status_of((struct test_job){.text = "exit"});
}

static kiln_status hang(void) {
    setenv("KILN_NVRTC", FAKE_NVRTC, 1);
    return status_of((struct test_job){.text = "hang"});
}

static const struct {
    kiln_status (*call)(void);
    kiln_status status;
} refusals[] = {
    {open_unknown_program, KILN_ENOTFOUND},
    {link_with_no_linker, KILN_ENOCOMPILER},
    {read_huge_header, KILN_ELIMIT},
    {crash, KILN_ECRASH},
    {hang, KILN_ETIMEOUT},
};

TEST_EACH(an_error_reply_closes_no_connection_and_leaves_the_cache_on, COUNT_OF(refusals)) {
    expect(&cached, KILN_MISS);
    if (refusals[_i].status == KILN_ETIMEOUT) {
        restart_daemon();
        setenv("KILN_TIMEOUT", "2", 1);
    }
    /* A compile within a callback needs a second connection. */
    compile(&(struct test_job){
        .text = "#include <h.h>\n", .find_header = compile_within, .context = (void *)&cached});
    const char *sockets = open_sockets();
    ck_assert_uint_ge(count_of_text(sockets, "socket:"), 2);

    ck_assert_int_eq(refusals[_i].call(), refusals[_i].status);
    ck_assert_str_eq(open_sockets(), sockets);
    use_nvrtc(NVRTC_DEFAULT);
    expect(&cached, KILN_HIT);
    ck_assert_str_eq(open_sockets(), sockets);
    kiln_disconnect();
}

/* Runs a request in a batch with `cached`, which must hit, and `fresh`. If the connection ends,
 * `fresh` is sent again, and may then hit too. */
static kiln_status batch_with(kiln_request odd, size_t place) {
    kiln_source sources[] = {source_of(&cached), source_of(&fresh)};
    kiln_request requests[3];
    kiln_result *results[3];
    kiln_error errors[3];
    requests[place] = odd;
    for (size_t i = 0; i < 2; i++)
        requests[(place + 1 + i) % 3] = (kiln_request){sizeof odd, .source = &sources[i]};
    kiln_compile_batch(requests, 3, results, errors);
    for (size_t i = 0; i < 3; i++)
        ck_assert_msg(i == place || errors[i].code == KILN_OK, "%s", errors[i].text);
    ck_assert_int_eq(kiln_result_outcome(results[(place + 1) % 3]), KILN_HIT);
    for (size_t i = 0; i < 3; i++) kiln_result_free(results[i]);
    return errors[place].code;
}

static void assert_cache_is_on(void) {
    expect(&cached, KILN_HIT);
    kiln_disconnect();
    expect(&fresh, KILN_HIT);
}

/* The first two rounds have the user's own daemon, and the others the service. */
TEST_EACH(a_bad_job_fails_alone_in_a_batch, 4) {
    if (_i >= 2) start_service("");
    expect(&cached, KILN_MISS);
    kiln_request bad = {sizeof bad, .linkage = &bad_link};
    ck_assert_int_eq(batch_with(bad, (size_t)_i % 2), KILN_ENOCOMPILER);
    assert_cache_is_on();
    if (_i >= 2) stop_service();
}

TEST(a_job_whose_compiler_the_service_lacks_takes_no_other_to_the_users_daemon) {
    start_service("");
    expect(&cached, KILN_MISS);
    kiln_source other = source_of(&cached);
    other.nvrtc = nvrtc_library(NVRTC_12_0);
    ck_assert_int_eq(batch_with((kiln_request){sizeof(kiln_request), .source = &other}, 0),
                     KILN_OK);
    assert_cache_is_on();
    stop_service();
}

/* The service ends the connection over such a frame. It is the request in even rounds, and else a
 * header. The last two rounds use a batch. */
TEST_EACH(a_request_over_the_services_cap_goes_to_the_users_daemon_alone, 4) {
    pid_t service = start_service("user_bytes = 1M");
    expect(&cached, KILN_MISS);
    const char *comment = format("//%s\n", repeat('x', 2 * MIB));
    put_file("large.h", comment);
    struct test_job large = {.text = _i % 2 ? "#include \"large.h\"\n" : comment};
    kiln_source source = source_of(&large);
    if (_i >= 2) {
        ck_assert_int_eq(batch_with((kiln_request){sizeof(kiln_request), .source = &source}, 1),
                         KILN_OK);
    } else {
        expect(&large, KILN_MISS);
        expect(&fresh, KILN_MISS);
    }
    ck_assert_int_eq(daemon_count("pid"), service);
    assert_cache_is_on();
    expect(&large, KILN_HIT);
    stop_service();
}

TEST_EACH(a_refused_job_does_not_wait_for_the_others_in_its_queue, 2) {
    setenv("KILN_NVRTC", FAKE_NVRTC, 1);
    kiln_queue *queue;
    kiln_job *endless, *bad;
    kiln_source source = source_of(&(struct test_job){.text = "hang"});
    ck_assert_int_eq(kiln_queue_create(_i ? KILN_NO_THREAD : 0, &queue, NULL), KILN_OK);
    kiln_submit(queue, &(kiln_request){sizeof(kiln_request), .source = &source}, &endless, NULL);
    const char *sockets = NULL;
    for (int i = 0; i < 2; i++) {
        kiln_submit(queue, &(kiln_request){sizeof(kiln_request), .linkage = &bad_link}, &bad, NULL);
        ck_assert_int_eq(kiln_wait(bad, -1, NULL, NULL), KILN_ENOCOMPILER);
        if (!sockets) sockets = open_sockets();
    }
    ck_assert_str_eq(open_sockets(), sockets);
    ck_assert_int_eq(kiln_wait(endless, 0, NULL, NULL), KILN_EPENDING);
    ck_assert_int_eq(daemon_count("in_flight"), 1);
    kiln_queue_free(queue);
    allow_crashes();
    kill(daemon_worker(), SIGKILL);
    kiln_disconnect();
}

/* Starts a daemon that has `cached`, and whose workers cannot be run. */
static void start_daemon_without_workers(void) {
    restart_daemon();
    copy_file(KILND, "opt/bin/kilnd");
    put_file("opt/lib/kiln/kiln-worker", "not a program");
    ck_assert_int_eq(RUN("opt/bin/kilnd", "--detach").status, 0);
}

TEST(refused_requests_share_a_private_daemon_which_is_replaced_if_it_dies) {
    expect(&cached, KILN_MISS);
    start_daemon_without_workers();
    expect(&fresh, KILN_MISS);
    expect(&cached, KILN_HIT);
    expect(&fresh, KILN_HIT);

    pid_t child = (pid_t)strtol(get_file("/proc/thread-self/children"), NULL, 10);
    ck_assert_int_gt(child, 0);
    kill(child, SIGKILL);
    expect(&(struct test_job){.text = "// after the kill\n"}, KILN_MISS);
    kiln_disconnect();
}

TEST(an_unmodified_program_still_gets_hits_after_a_refusal) {
    build_nvrtc_caller(nvrtc_library(NVRTC_DEFAULT));
    build_host("user.so", "nvrtc_caller", "-shared -fPIC -DFROM=library");
    build_host("old.so", "nvrtc_caller",
               format("-shared -fPIC -Wl,-Bsymbolic %s", linked_to(NVRTC_12_0)));
    build_host("host", "plugin_host", "");
    const char *kernel = kernel_storing("", "7");
    expect_outcomes(run_under_kiln(ARGV("./host", kernel, "local:./user.so", "call:./user.so")).err,
                    "miss");
    start_daemon_without_workers();
    struct run run = run_under_kiln(ARGV("./host", kernel, "local:./old.so", "call:./old.so",
                                         "local:./user.so", "call:./user.so"));
    expect_outcomes(run.err, "direct hit");
}
