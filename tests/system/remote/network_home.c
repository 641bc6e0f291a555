/* A cache directory that several machines see, with nothing configured. */
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cache/store/lock.h"
#include "proto/endpoint.h"
#include "tests/system/remote/nodes.h"

#define NFS "6969"

static const char *own_path(const char *name) {
    return format("%s/%s", test_dir(), name);
}

static void put_home_on(const char *type) {
    ck_assert_int_eq(mkdir("home", 0700), 0);
    unsetenv("KILN_CACHE_PATH");
    setenv("KILN_REMOTE_TIMEOUT", "60", 1);
    preload("network-fs.so");
    setenv("NETWORK_FOLDER", own_path("home"), 1);
    setenv("NETWORK_TYPE", type, 1);
}

/* A machine has its own disk and its own sockets. */
static void log_in_to(const char *host) {
    kiln_disconnect();
    mkdir(host, 0700);
    setenv("XDG_RUNTIME_DIR", own_path(host), 1);
    setenv("KILN_LOCAL_PATH", own_path(format("%s/disk", host)), 1);
}

TEST_EACH(on_a_network_file_system_the_store_is_local_and_the_dir_is_the_remote_cache, 3) {
    put_home_on((const char *[]){NFS, "0bd00bd0", "47504653"}[_i]);
    struct test_job job = job_storing(1);
    log_in_to("a");
    expect_value(&job, KILN_MISS, 1);
    await_count("remote_uploads", 1);
    const char *store = daemon_text("store_path");
    assert_contains(store, own_path("a/disk/kiln-"));
    struct stat status;
    ck_assert(stat(format("%s/..", store), &status) == 0 && (status.st_mode & 077) == 0);
    assert_contains(RUN_KILN(0, "stats").out,
                    "since the cache directory is on a network file system");
    assert_contains(RUN_KILN(0, "doctor").out, "the store is in");

    log_in_to("b");
    expect_value(&job, KILN_REMOTE, 1);
    restart_daemon();
    expect_value(&job, KILN_HIT, 1);
    RUN_KILN(0, "verify");
    restart_daemon();
    log_in_to("a");
    ck_assert_str_eq(RUN("ls", "-A", "home/.cache/kiln").out, "shared\n");
}

TEST(clear_empties_the_home_too) {
    put_home_on(NFS);
    log_in_to("a");
    expect_miss_for(1, "new");
    await_count("remote_uploads", 1);
    assert_contains(RUN_KILN(0, "clear", "--dry-run").out, "shared with other machines");
    ck_assert_uint_eq(count_objects("home/.cache/kiln/shared"), 1);
    RUN_KILN(0, "clear");
    ck_assert_uint_eq(count_objects("home/.cache/kiln/shared"), 0);
    struct test_job job = job_storing(1);
    expect_value(&job, KILN_MISS, 1);
}

TEST(a_remote_cache_that_is_set_takes_the_dirs_place) {
    put_home_on(NFS);
    use_remote(start_redis(NULL).url);
    struct test_job job = job_storing(1);
    for (int host = 0; host < 2; host++) {
        log_in_to(format("host%d", host));
        expect_value(&job, host ? KILN_REMOTE : KILN_MISS, 1);
        restart_daemon();
    }
    ck_assert_int_ne(access("home/.cache/kiln/shared", F_OK), 0);
}

TEST(remote_off_shares_nothing) {
    put_home_on(NFS);
    use_remote("off");
    log_in_to("a");
    expect_miss_for(1, "new");
    ck_assert_str_eq(remote_text("state"), "none");
    restart_daemon();
    ck_assert_int_ne(access("home/.cache/kiln/shared", F_OK), 0);
}

TEST(a_local_dir_that_is_open_to_others_is_passed_over) {
    put_home_on(NFS);
    log_in_to("a");
    const char *open_dir = format("a/disk/kiln-%u", geteuid());
    ck_assert(mkdir("a/disk", 0700) == 0 && symlink(own_path("a"), open_dir) == 0);
    expect_miss_for(1, "new");
    const char *store = daemon_text("store_path");
    restart_daemon();
    ck_assert_ptr_null(strstr(store, own_path("a/")));
    ck_assert_int_eq(access(format("%s/" STORE_FILE_NAME, store), R_OK), 0);
    remove_tree(store);
}

TEST(a_dir_that_an_older_release_holds_from_another_container_is_shared_through_its_subdir) {
    setenv("KILN_REMOTE_TIMEOUT", "60", 1);
    struct test_job job = job_storing(2);
    /* That daemon takes no turns, and its socket and its process are not to be seen. */
    int lock = -1;
    ck_assert_int_eq(mkdir("cache", 0700), 0);
    ck_assert_int_eq(lock_take("cache/" STORE_LOCK_NAME, "", &lock, &(struct error){0}),
                     LOCK_TAKEN);
    ck_assert_int_eq(ftruncate(lock, 0) + lseek(lock, 0, SEEK_SET), 0);
    ck_assert_int_gt(dprintf(lock, "%s\nanother-boot 1 2 3\n", own_path("unseen.sock")), 0);

    log_in_to("b");
    expect_value(&job, KILN_MISS, 2);
    assert_contains(daemon_text("store_moved"), "another host or container");
    restart_daemon();
    expect_value(&job, KILN_HIT, 2);
    restart_daemon();

    close(lock);
    log_in_to("a");
    expect_value(&job, KILN_REMOTE, 2);
    ck_assert_str_eq(daemon_text("store_path"), own_path("cache"));
    RUN_KILN(0, "verify");
}
