/* A cache directory that fills, turns read-only or is deleted under a live daemon. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fs.h"
#include "tests/system/cache_helpers.h"

#define DISK_SIZE (2 * MIB)

/* Round 0 has a small file system. Round 1, and round 0 where mounts are not allowed, has a limit
 * on the size of the daemon's files, which fails a write as a quota does. */
enum { SMALL_MOUNT, SIZE_LIMIT, DISK_KINDS };
static bool is_mounted;

static void limit_daemon(rlim_t size) {
    pid_t daemon = (pid_t)daemon_count("pid");
    struct rlimit limit;
    ck_assert_int_eq(prlimit(daemon, RLIMIT_FSIZE, NULL, &limit), 0);
    limit.rlim_cur = size;
    ck_assert_int_eq(prlimit(daemon, RLIMIT_FSIZE, &limit, NULL), 0);
}

static void begin_disk(int kind) {
    ck_assert_int_eq(mkdir("cache", 0700), 0);
    is_mounted = kind == SMALL_MOUNT && may_mount_small_disk();
    if (is_mounted)
        ck_assert(mount_small_disk(DISK_SIZE));
    else
        limit_daemon(DISK_SIZE);
}

/* As another program would, to the last byte. */
static void fill_disk(void) {
    if (!is_mounted) {
        limit_daemon(size_of_file(STORE));
        return;
    }
    int fd = open("cache/ballast", O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    ck_assert(!fd_write_all(fd, slice_of_text(repeat('x', DISK_SIZE))) && errno == ENOSPC);
    fd_close(&fd);
}

static void end_disk(void) {
    RUN_KILN(0, "verify");
    ck_assert_int_lt(access(STORE ".damaged", F_OK), 0);
    restart_daemon();
    if (is_mounted) ck_assert_int_eq(umount2("cache", MNT_DETACH), 0);
}

static const char *add_bulky(int value) {
    struct test_job job = bulky_job(value);
    const kiln_result *result = expect(&job, KILN_MISS);
    ck_assert_int_eq(stored_value(result), value);
    return kiln_result_id(result);
}

static bool is_stored(const char *id) {
    return RUN(KILN, "show", id).status == 0;
}

TEST_EACH(a_store_that_outgrows_its_disk_evicts_and_goes_on, DISK_KINDS) {
    begin_disk(_i);
    struct test_job favourite = bulky_job(100);
    const char *pinned = add_bulky(101), *first = add_bulky(1), *liked = add_bulky(100);
    RUN_KILN(0, "pin", pinned);
    for (int value = 2; value <= 30; value++) {
        ck_assert_msg(is_stored(add_bulky(value)), "%d: %s", value, daemon_text("store_note"));
        expect(&favourite, KILN_HIT);
    }
    ck_assert(is_stored(pinned) && is_stored(liked) && !is_stored(first));
    ck_assert_int_ge(daemon_count("entries"), 10);
    struct test_job again = bulky_job(1);
    assert_contains(kiln_result_reason(expect(&again, KILN_MISS)), "evicted: the disk was full");
    end_disk();
}

/* The later rounds fill it while no daemon runs, so that there is not even a log. */
TEST_EACH(compiles_go_on_when_another_program_fills_the_disk, 2 * DISK_KINDS) {
    begin_disk(_i % DISK_KINDS);
    for (int value = 1; value <= 7; value++) add_bulky(value);
    if (_i >= DISK_KINDS) restart_daemon();
    fill_disk();
    ck_assert_msg(is_stored(add_bulky(8)), "%s", daemon_text("store_note"));
    ck_assert_int_ge(daemon_count("entries"), 4);

    fill_disk();
    put_file("k.cu", AXPY);
    RUN_KILN(0, "register", "blas", "k.cu");
    fill_disk();
    RUN_KILN(0, "clear");
    ck_assert_int_eq(daemon_count("entries"), 0);
    ck_assert_int_eq(daemon_count("programs"), 1);
    end_disk();
}

TEST_EACH(a_result_that_cannot_fit_is_returned_and_evicts_nothing, DISK_KINDS) {
    begin_disk(_i);
    for (int value = 1; value <= 3; value++) add_bulky(value);
    const char *text = bulky_job(15).text;
    for (int i = 0; i < 25; i++) text = format("#if 0\n%s#endif\n%s", bulky_job(20 + i).text, text);
    expect_value(&(struct test_job){.text = text}, KILN_MISS, 15);
    expect_value(&(struct test_job){.text = text}, KILN_HIT, 15);
    assert_contains(daemon_text("store_note"), "the disk is full");
    ck_assert_int_eq(daemon_count("entries"), 3);
    ck_assert(is_stored(add_bulky(4)));
    end_disk();
}

TEST_EACH(a_store_that_turns_read_only_is_left_alone_until_it_turns_back, 3) {
    static const char *const changes[] = {"chmod -R %s cache", "chmod %s cache", "chmod %s " STORE};
    obey_file_modes();
    setenv("KILN_MEMORY_SIZE", "1K", 1);
    struct test_job warm = {.text = kernel_storing("", "1")},
                    cold = {.text = kernel_storing("", "2")};
    expect(&warm, KILN_MISS);
    ck_assert_int_eq(RUN("sh", "-c", format(changes[_i], "a-w")).status, 0);
    expect_value(&warm, KILN_HIT, 1);
    ck_assert_str_eq(daemon_text("store"), "read-only");
    copy_file(STORE, "before");
    expect_value(&cold, KILN_MISS, 2);
    assert_contains(RUN_KILN(3, "gc").err, "the store cannot be changed");
    RUN_KILN(0, "export", "-o", "saved.kiln");
    RUN_KILN(0, "verify");
    ck_assert_int_eq(RUN("cmp", STORE, "before").status, 0);

    ck_assert_int_eq(RUN("sh", "-c", format(changes[_i], "u+w")).status, 0);
    expect_value(&cold, KILN_MISS, 2);
    restart_daemon();
    expect_value(&warm, KILN_HIT, 1);
    expect_value(&cold, KILN_HIT, 2);
    RUN_KILN(0, "verify");
}

/* Each deletion comes when a job has just ended, and others are at every stage. */
TEST(the_dir_is_deleted_again_and_again_while_requests_run) {
    enum { JOBS = 24 };
    put_file("v.h", format("// %s\n#define V 1000\n", repeat('x', 100 * KIB)));
    kiln_queue *queue;
    kiln_error err;
    ck_assert_int_eq(kiln_queue_create(0, &queue, &err), KILN_OK);
    long values[JOBS];
    for (int i = 0; i < JOBS; i++) {
        values[i] = 1000 + i;
        struct test_job job = {.text = kernel_storing("#include \"v.h\"", format("V + %d", i))};
        kiln_source source = source_of(&job);
        kiln_request request = {sizeof request, .source = &source, .tag = &values[i]};
        ck_assert_int_eq(kiln_submit(queue, &request, NULL, &err), KILN_OK);
    }
    for (int i = 0; i < JOBS; i++) {
        kiln_job *job;
        kiln_result *result;
        ck_assert_int_eq(kiln_wait_any(queue, -1, &job, &err), KILN_OK);
        long wanted = *(long *)kiln_job_tag(job);
        ck_assert_msg(kiln_wait(job, -1, &result, &err) == KILN_OK, "%s", err.text);
        ck_assert_int_eq(stored_value(result), wanted);
        kiln_result_free(result);
        remove_tree("cache");
    }
    kiln_queue_free(queue);
    struct test_job last = {.text = kernel_storing("#include \"v.h\"", "V - 1")};
    expect(&last, KILN_MISS);
    RUN_KILN(0, "verify");
    restart_daemon();
    expect_value(&last, KILN_HIT, 999);
}
