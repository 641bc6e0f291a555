/* Headers on a file server, which is a FUSE mount of ./server on ./m here. */
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fs.h"
#include "tests/support/harness.h"

#define TEST_EACH_WITH_SERVER(name, rounds)                                           \
    TEST_EACH_NEEDING(name, rounds, geteuid() == 0 && access("/dev/fuse", W_OK) == 0, \
                      "root and FUSE")
#define TEST_WITH_SERVER(name) TEST_EACH_WITH_SERVER(name, 1)

#define MANY 100

/* The daemon starts first, so that it is outside the test's mounts. */
static void mount_server(void) {
    daemon_stats();
    ck_assert_int_eq(unshare(CLONE_NEWNS), 0);
    ck_assert_int_eq(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), 0);
    ck_assert_int_eq(mkdir("m", 0700), 0);
    ck_assert_int_eq(RUN((TEST_BUILD "/tests/fakes/slow-fs"), "server", "m", "0", "calls").status,
                     0);
}

static void unmount_server(void) {
    ck_assert_int_eq(umount2("m", MNT_DETACH), 0);
}

static long calls_so_far(void) {
    uint64_t calls = 0;
    int fd = open("calls", O_RDONLY | O_CLOEXEC);
    ck_assert_int_eq(read(fd, &calls, sizeof calls), sizeof calls);
    fd_close(&fd);
    return (long)calls;
}

static struct test_job job_in(const char *dir) {
    return (struct test_job){.text = kernel_storing("#include <v.h>", "V"),
                             .options = {format("-I%s/%s", test_dir(), dir)}};
}

static void expect_in_new_process(const struct test_job *job, kiln_outcome outcome, int value) {
    struct run run =
        RUN(KILN, "compile", "k.cu", "--arch", "compute_80", job->options[0], "-o", "k.ptx");
    ck_assert_msg(run.status == 0, "%s", run.err);
    assert_contains(run.out, format(", %s", kiln_outcome_name(outcome)));
    assert_contains(get_file("k.ptx"), format("stored = %d;", value));
}

static const struct {
    const char *include_dir, *real_dir; /* the second is where the header is written */
    bool is_checked_once;
} places[] = {
    {"m/lib/site-packages/a", "server/lib/site-packages/a", true},
    {"m/dist-packages/a/../b", "server/dist-packages/b", true},
    {"m/conda/include", "server/conda/include", true},
    {"m/named/inc", "server/named/inc", true},
    {"m/project/include", "server/project/include", false},
    {"m/lib/site-packages/linked", "server/linked", false},
    {"m/lib/site-packages/with-link", "server/target", false},
    {"m/lib/site-packages/../../escaped", "server/escaped", false},
    {"local/site-packages/a", "local/site-packages/a", false},
};

static void write_values(int value) {
    for (size_t i = 0; i < COUNT_OF(places); i++)
        put_file(format("%s/v.h", places[i].real_dir), format("#define V %d\n", value));
}

/* The values differ in length, so that the status tells them apart however young it is. */
TEST_WITH_SERVER(only_installed_headers_on_a_server_are_checked_once_a_process) {
    write_values(1);
    put_file("server/conda/conda-meta/history", "");
    put_file("server/dist-packages/a/other.h", "");
    put_link("server/lib/site-packages/linked", "../../linked");
    put_link("server/lib/site-packages/with-link/v.h", "../../../target/v.h");
    setenv("KILN_INSTALLED_DIRS", format("/nowhere:%s/m/named/", test_dir()), 1);
    mount_server();
    wait_until_files_are_old();
    for (size_t i = 0; i < COUNT_OF(places); i++)
        expect_value((struct test_job[]){job_in(places[i].include_dir)}, KILN_MISS, 1);
    write_values(22);
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        struct test_job job = job_in(places[i].include_dir);
        long value = stored_value(compile(&job));
        ck_assert_msg(value == (places[i].is_checked_once ? 1 : 22), "%s", places[i].include_dir);
    }

    struct test_job installed = job_in(places[0].include_dir);
    put_file("k.cu", installed.text);
    expect_in_new_process(&installed, KILN_MISS, 22);
    write_values(333);
    expect_in_new_process(&installed, KILN_MISS, 333);
    setenv("KILN_INSTALLED_DIRS", "off", 1);
    expect_value(&installed, KILN_MISS, 333);
    unmount_server();
}

TEST_WITH_SERVER(a_package_that_is_installed_after_a_failed_compile_is_found) {
    struct test_job job = job_in("m/site-packages/new/include");
    put_file("server/site-packages/other.py", "");
    mount_server();
    assert_contains(kiln_result_log(expect(&job, KILN_MISS)), "v.h");
    expect(&job, KILN_HIT);
    put_file("server/site-packages/new/include/v.h", "#define V 4\n");
    expect_value(&job, KILN_MISS, 4);
    unmount_server();
}

static const char *write_many_headers(const char *dir) {
    const char *includes = "";
    for (int n = 0; n < MANY; n++) {
        put_file(format("%s/h%d.h", dir, n), format("constexpr int v%d = %d;\n", n, n));
        includes = format("%s#include <h%d.h>\n", includes, n);
    }
    return includes;
}

/* A toolkit is known by the NVRTC that the request is for. */
TEST_WITH_SERVER(later_hits_on_the_toolkits_headers_make_no_call_to_the_server) {
    const char *install = "mkdir -p server/kit/lib && cp \"$(dirname \"$0\")\"/libnvrtc*.so.12* "
                          "server/kit/lib";
    ck_assert_int_eq(RUN("sh", "-c", install, nvrtc_library(NVRTC_12_0)).status, 0);
    put_file("server/kit/include/cuda_fp16.h", "");
    struct test_job job = {.text = kernel_storing(write_many_headers("server/kit/include"), "v7"),
                           .toolkit_headers = true};
    mount_server();
    setenv("KILN_NVRTC", format("%s/m/kit", test_dir()), 1);
    wait_until_files_are_old();
    pid_t child = fork();
    if (child == 0) {
        expect_value(&job, KILN_MISS, 7);
        _exit(EXIT_SUCCESS);
    }
    ck_assert_int_eq(finish_program(child), EXIT_SUCCESS);
    expect_value(&job, KILN_HIT, 7);
    long before = calls_so_far();
    expect_value(&job, KILN_HIT, 7);
    /* NVRTC's own files are still checked. */
    ck_assert_int_lt(calls_so_far() - before, MANY / 5);
    unmount_server();
}

/* On a network mount, each open and each stat that bypasses the attribute cache is a call. */
TEST_WITHOUT_SANITIZERS(a_miss_makes_two_calls_for_each_header) {
    put_file("k.cu", kernel_storing(write_many_headers("inc"), "v7"));
    daemon_stats();
    ck_assert_int_eq(RUN("strace", "-y", "-o", "trace", "-e", "trace=statx,openat", KILN, "compile",
                         "k.cu", "--arch", "80", "-Iinc")
                         .status,
                     0);
    const char *count = "grep 'inc/h[0-9]*\\.h' trace | grep -cE 'FORCE_SYNC|^openat'";
    ck_assert_str_eq(RUN("sh", "-c", count).out, format("%d\n", 2 * MANY));
}
