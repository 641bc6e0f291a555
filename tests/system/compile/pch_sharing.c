/* Precompiled headers outlive the worker that made them, and a bad one costs only time. */
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fs.h"
#include "tests/system/compile/pch_helpers.h"

#define HEADER "#pragma once\n#undef V\n#define V 1\n__device__ inline void f() { int idle; }\n"

/* Returns the file's path. */
static const char *make_one(void) {
    const char *path;
    put_file("v.h", HEADER);
    expect_pch(PLAIN, INCLUDE_V, "V", KILN_PCH_MADE);
    ck_assert_uint_eq(find_pchs(&path, 1), 1);
    return path;
}

static const char *find_probe_file(const char *suffix) {
    glob_t files = {0};
    bool exists = glob(format("cache/pch/probe-*-%s", suffix), 0, NULL, &files) == 0;
    const char *path = exists ? format("%s", files.gl_pathv[0]) : NULL;
    globfree(&files);
    return path;
}

/* Counts private and unfinished files too. */
static void assert_dir_has(size_t count) {
    const char *listing = RUN("ls", "-A", "-I", "probe-*", "cache/pch").out;
    size_t found = 0;
    for (const char *at = listing; (at = strchr(at, '\n')); at++) found++;
    ck_assert_msg(found == count, "%s", listing);
}

TEST_SPLIT(a_new_daemon_uses_it_with_copies_of_the_headers, 1, NVRTC_VERSIONS - NVRTC_12_9) {
    use_nvrtc(NVRTC_12_9 + _i);
    make_one();
    ck_assert_ptr_null(find_probe_file("passed"));
    restart_daemon();
    put_file("copy.h", HEADER);
    ck_assert_int_eq(rename("copy.h", "v.h"), 0);
    const char *again = INCLUDE_V "\nstruct S;\n#undef V\n#define V 2\n" INCLUDE_V;
    expect_pch(PLAIN, again, "V", KILN_PCH_USED);
    ck_assert(find_probe_file("passed") && !find_probe_file("image-*"));

    restart_daemon();
    put_file("v.h",
             "#pragma once\n#undef V\n#define V 3\n__device__ inline void f() { int idle; }\n");
    expect_pch(PLAIN, INCLUDE_V, "V", KILN_PCH_MADE);
}

static void assert_is_private(void) {
    put_file("v.h", HEADER);
    expect_pch(PLAIN, INCLUDE_V, "V", KILN_PCH_MADE);
    expect_pch(PLAIN, INCLUDE_V, "V", KILN_PCH_USED);
    restart_daemon();
    assert_dir_has(0);
    expect_pch(PLAIN, INCLUDE_V, "V", KILN_PCH_MADE);
}

TEST(with_sharing_off_it_goes_with_its_worker) {
    setenv("KILN_PCH_SHARE", "off", 1);
    assert_is_private();
}

/* The limit leaves no way to put NVRTC at its address. */
TEST_WITHOUT_SANITIZERS(without_its_addresses_it_goes_with_its_worker) {
    ck_assert_int_eq(setrlimit(RLIMIT_AS, &(struct rlimit){64 * GIB, 64 * GIB}), 0);
    assert_is_private();
}

TEST(a_probe_that_was_cancelled_is_tried_again) {
    make_one();
    restart_daemon();
    const char *image = find_probe_file("image-*");
    put_file(format("%.*stried", (int)(strstr(image, "image-") - image), image), "");
    expect_pch(PLAIN, INCLUDE_V, "V", KILN_PCH_USED);
}

TEST(after_a_failed_probe_it_goes_with_its_worker) {
    const char *path = make_one(), *image = find_probe_file("image-*");
    restart_daemon();
    put_file(format("%.*stried", (int)(strstr(image, "image-") - image), image), "");
    ck_assert_int_eq(unlink(image), 0);
    expect_pch(PLAIN, INCLUDE_V, "V", KILN_PCH_MADE);
    restart_daemon();
    ck_assert_int_eq(unlink(path), 0);
    assert_is_private();
}

static void flip_byte(const char *path, uint64_t offset) {
    int fd = open(path, O_RDWR | O_CLOEXEC);
    uint8_t byte;
    ck_assert_int_eq(pread(fd, &byte, 1, (off_t)offset), 1);
    byte ^= 1;
    ck_assert_int_eq(pwrite(fd, &byte, 1, (off_t)offset), 1);
    fd_close(&fd);
}

/* The first rounds damage the file under the worker that has checked it. That worker has no more
 * need of the manifest, which round 3 damages. */
TEST_SPLIT(a_damaged_or_copied_file_is_replaced, 4, 12) {
    const char *path = make_one();
    expect_pch(PLAIN, INCLUDE_V, "V", KILN_PCH_USED);
    if (_i >= 6 || _i == 3) restart_daemon();
    uint64_t size = size_of_file(path);
    switch (_i % 6) {
    case 0: flip_byte(path, size / 2); break;
    case 1: ck_assert_int_eq(truncate(path, (off_t)size / 2), 0); break;
    case 2:
        copy_file(path, "copy");
        ck_assert_int_eq(rename("copy", path), 0);
        break;
    case 3: flip_byte(path, size - 100); break;
    case 4: flip_byte(path, 0); break;
    default: ck_assert_int_eq(truncate(path, 0), 0);
    }
    expect_pch(PLAIN, INCLUDE_V, "V", KILN_PCH_MADE);
    ck_assert_int_ne(access(path, F_OK), 0);
    expect_pch(PLAIN, INCLUDE_V, "V", KILN_PCH_USED);
}

struct victim {
    pid_t pid;
    int signal;
};

/* NVRTC asks for the body's header after it has loaded the PCH, or written all but its manifest. */
static int signal_victim(void *context, const char *name, const char **ret_text, size_t *ret_size) {
    struct victim *victim = context;
    if (!text_equals(name, "late.h")) return 0;
    if (victim->pid) kill(victim->pid, victim->signal);
    victim->pid = 0;
    *ret_text = "";
    *ret_size = 0;
    return 1;
}

static const kiln_result *compile_and_signal(const char *start, struct victim victim) {
    struct test_job job = {.find_header = signal_victim, .context = &victim};
    job.text = kernel_storing(format("%s\nnamespace n {}\n#include <late.h>", start), "V");
    const kiln_result *result = expect(&job, KILN_MISS);
    ck_assert_int_eq(victim.pid, 0);
    ck_assert_int_eq(stored_value(result), 1);
    return result;
}

/* Round 1 kills the daemon, which leaves its file to the next daemon to remove. */
TEST_EACH(a_kill_while_one_is_written_leaves_no_part_of_it, 2) {
    allow_crashes();
    make_one();
    struct victim victim = {_i ? (pid_t)daemon_count("pid") : daemon_worker(), SIGKILL};
    const kiln_result *result = compile_and_signal("#pragma once\n" INCLUDE_V, victim);
    ck_assert_int_eq(kiln_result_pch(result), _i ? KILN_PCH_MADE : KILN_PCH_NONE);
    RUN_KILN(0, "gc");
    restart_daemon();
    assert_dir_has(_i ? 2 : 1);
}

TEST(after_a_crash_with_one_it_is_evicted) {
    allow_crashes();
    struct test_job job = {.find_header = signal_victim};
    put_file("v.h", HEADER);
    job.text = kernel_storing(INCLUDE_V, "V");
    ck_assert_int_eq(kiln_result_pch(expect(&job, KILN_MISS)), KILN_PCH_MADE);
    assert_no_pch(compile_and_signal(INCLUDE_V, (struct victim){daemon_worker(), SIGUSR1}),
                  "crashed");
    restart_daemon();
    assert_dir_has(0);
}

TEST(old_versions_of_a_header_do_not_pile_up) {
    for (int i = 0; i < 4; i++) {
        put_file("v.h", format("#define V %d\n", i));
        expect_pch(PLAIN, INCLUDE_V, "V", KILN_PCH_MADE);
        expect_pch(PLAIN, INCLUDE_V, "V", KILN_PCH_USED);
    }
    ck_assert_uint_eq(find_pchs(NULL, 0), 2);
    put_file("v.h", "#define V 2\n");
    expect_pch(PLAIN, INCLUDE_V, "V", KILN_PCH_USED);
}

TEST(one_that_is_over_the_budget_is_not_called_made) {
    setenv("KILN_PCH_SIZE", "1M", 1);
    put_file("v.h", HEADER);
    expect_no_pch(PLAIN, INCLUDE_V, "V", "KILN_PCH_SIZE");
    ck_assert_int_eq(daemon_count("pch_made"), 0);
    ck_assert_uint_eq(find_pchs(NULL, 0), 0);
}
