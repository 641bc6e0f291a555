/* file://, in a directory that others use too, on a file system that falters. */
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "proto/limits.h"
#include "tests/system/remote/backend_helpers.h"

#define FLAKY TEST_BUILD "/tests/fakes/flaky-fs.so"
#define ABANDONED ".kiln-0123456789abcdef"

static const char *path_of(unsigned number) {
    return format("shared/%s", object_name(number));
}

static void set_age(const char *path, long hours) {
    struct timespec then = {.tv_sec = time(NULL) - hours * 3600};
    ck_assert_int_eq(utimensat(AT_FDCWD, path, (struct timespec[]){then, then}, 0), 0);
}

static struct stat status_of(const char *path) {
    struct stat status;
    ck_assert_msg(lstat(path, &status) == 0, "%s is gone", path);
    return status;
}

static size_t count_files(const char *pattern) {
    glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

TEST(what_is_made_has_the_roots_mode_whatever_the_umask) {
    umask(077);
    ck_assert(mkdir("shared", 0) == 0 && chmod("shared", 02775) == 0);
    struct remote *remote = open_remote(format("file://%s/", dir_url()));
    store(remote, object_name(1), "one");
    lease(remote, object_name(1), "a", HOUR_MS);
    ck_assert_uint_eq(status_of("shared/01").st_mode & 07777, 02775);
    ck_assert_uint_eq(status_of(path_of(1)).st_mode & 07777, 0664);
    ck_assert_uint_eq(status_of(format("%s-lease", path_of(1))).st_mode & 07777, 0664);
}

TEST(a_missing_root_is_an_error_only_to_a_reader) {
    ck_assert_str_eq(fetch(open_remote(dir_url()), object_name(1)), "(none)");
    assert_contains(
        fetch_error(open_remote_with(dir_url(), (struct remote_options){.is_read_only = true})),
        "No such file");
    ck_assert_int_eq(access("shared", F_OK), -1);
}

TEST(no_name_or_link_leads_out_of_the_dir) {
    struct remote *remote = open_remote(dir_url());
    struct error err;
    for (const char *const *name = ARGV("", "../x", "a/../../x", "/x", "a//b", "a/"); *name; name++)
        assert_fails(remote_put(remote, *name, slice_of_text("x"), &err), "cannot have that name");

    put_file("outside/private", "private");
    put_link(path_of(1), "../../outside/private");
    ck_assert_int_eq(mkfifo(path_of(4), 0600), 0);
    for (unsigned number = 1; number <= 4; number += 3) {
        ck_assert_str_eq(fetch(remote, object_name(number)), "(none)");
        store(remote, object_name(number), "mine");
        ck_assert_str_eq(fetch(remote, object_name(number)), "mine");
    }
    put_link("shared/02", "../outside");
    put_file(path_of(2), "private");
    assert_fails(remote_put(remote, object_name(2), slice_of_text("x"), &err), "cannot write");
    ck_assert_uint_eq(sweep(remote, 0, 0, false).removed, 2);
    ck_assert_str_eq(get_file(path_of(2)), get_file("outside/private"));
}

TEST(a_huge_file_is_not_read) {
    put_file(path_of(1), "");
    ck_assert_int_eq(truncate(path_of(1), LIMIT_RESULT + 1), 0);
    assert_contains(fetch_error(open_remote(dir_url())), "too large");
}

TEST(a_sweep_counts_and_removes_only_kilns_objects) {
    check_sweeps(dir_url(), 30);
}

TEST(a_read_counts_as_a_use_unless_the_site_is_read_only) {
    struct remote *remote = open_remote(dir_url());
    for (unsigned number = 1; number <= 4; number++) {
        store(remote, object_name(number), "text");
        set_age(path_of(number), 100L * number);
    }
    fetch(remote, object_name(4));
    fetch(open_remote_with(dir_url(), (struct remote_options){.is_read_only = true}),
          object_name(3));
    ck_assert_uint_eq(sweep(remote, 250 * HOUR_MS, UINT64_MAX, false).removed, 1);
    ck_assert_uint_eq(sweep(remote, UINT64_MAX, 8, false).removed, 1);
    for (unsigned number = 1; number <= 4; number++)
        ck_assert_str_eq(fetch(remote, object_name(number)), number % 3 == 1 ? "text" : "(none)");
}

TEST(a_sweep_tidies_up_after_the_dead_and_nobody_else) {
    struct remote *remote = open_remote(dir_url());
    const char *lapsed = format("%s-lease", path_of(2));
    lease(remote, object_name(1), "a", HOUR_MS);
    lease(remote, object_name(2), "dead", HOUR_MS);
    const char *const *gone = ARGV(lapsed, "shared/01/" ABANDONED, "shared/" ABANDONED);
    const char *const *kept = ARGV("shared/02/" ABANDONED, "shared/.kiln-notes");
    ck_assert_int_eq(mkdir(gone[2], 0700), 0);
    for (const char *const *path = ARGV(gone[1], kept[0], kept[1]); *path; path++)
        put_file(*path, "");
    for (const char *const *path = gone; *path; path++) set_age(*path, 24);
    set_age(kept[1], 24);
    for (int is_dry = 1; is_dry >= 0; is_dry--) {
        sweep(remote, 0, 0, is_dry);
        for (const char *const *path = gone; *path; path++)
            ck_assert_msg((access(*path, F_OK) == 0) == is_dry, "%s", *path);
    }
    for (; *kept; kept++) status_of(*kept);
    ck_assert_str_eq(lease(remote, object_name(1), NULL, 0), "a");
}

TEST(a_lease_that_is_damaged_or_from_the_future_is_taken_over) {
    struct remote *remote = open_remote(dir_url());
    const char *const *texts = ARGV("", "dead 1", "dead 1 99999999999\n", "dead 1 20\n");
    for (unsigned number = 0; texts[number]; number++) {
        const char *path = format("%s-lease", path_of(number));
        put_file(path, texts[number]);
        set_age(path, -1000);
        while (!text_equals(lease(remote, object_name(number), "a", HOUR_MS), "a"))
            clock_sleep_ms(5);
    }
    ck_assert_uint_eq(count_files("shared/*/*"), 4);
}

/* Node b claims an expired lease, and stops before it renames the claim. In the second round, b is
 * taking over a dead node's claim on that lease. Taking the lease and reading it must name the same
 * holder, since a waiting daemon stops waiting when the name changes. */
TEST_EACH(a_node_that_is_taking_a_lease_over_counts_as_its_holder, 2) {
    struct remote *remote = open_remote(dir_url());
    const char *name = object_name(1), *path = format("%s-lease", path_of(1));
    for (int token = 1; token <= 1 + _i; token++) {
        put_file(path, format("dead %d 1000\n", token));
        set_age(path, 24);
        path = format("%s-lease-%016d", path_of(1), token);
    }
    put_file(path, "b 9 3600000\n");
    ck_assert_str_eq(lease(remote, name, "a", HOUR_MS), "b");
    ck_assert_str_eq(lease(remote, name, NULL, 0), "b");
    set_age(path, 24);
    ck_assert_str_eq(lease(remote, name, NULL, 0), "");
    ck_assert_str_eq(lease(remote, name, "a", HOUR_MS), "a");
}
END_TEST

/* Runs the test again in a process that has the faults preloaded, and is true in that one. */
#define has_faults(test) preloaded_for(#test)

static bool preloaded_for(const char *test) {
    const char *preloaded = getenv("LD_PRELOAD");
    if (preloaded && text_equals(preloaded, FLAKY)) {
        unsetenv("LD_PRELOAD");
        setenv("FLAKY_FOLDER", dir_url(), 1);
        setenv("FLAKY_LOG", "faults", 1);
        return true;
    }
    struct run run = RUN("env", "LD_PRELOAD=" FLAKY, format("CK_RUN_CASE=%s", test),
                         format("ASAN_OPTIONS=%s:verify_asan_link_order=0", getenv("ASAN_OPTIONS")),
                         TEST_BUILD "/tests/system");
    ck_assert_msg(run.status == 0, "%.1500s%.1500s", run.out, run.err);
    return false;
}

static void inject(const char *errors, const char *calls, int percent) {
    setenv("FLAKY_ERRORS", errors, 1);
    setenv("FLAKY_CALLS", calls, 1);
    setenv("FLAKY_PERCENT", format("%d", percent), 1);
}

#define ALL_CALLS "open read write fsync link rename unlink mkdir"

TEST(errors_that_pass_are_waited_out) {
    if (!has_faults(errors_that_pass_are_waited_out)) return;
    struct remote *a = open_remote(dir_url()), *b = open_remote(dir_url());
    inject("ESTALE EBUSY", ALL_CALLS, 2);
    for (unsigned number = 0; number < 200; number++) {
        const char *name = object_name(number);
        if (number == 100) setenv("FLAKY_LATE", "1", 1);
        ck_assert_str_eq(lease(a, name, "a", HOUR_MS), "a");
        ck_assert_str_eq(lease(a, name, "a", HOUR_MS), "a");
        ck_assert_str_eq(lease(b, name, "b", HOUR_MS), "a");
        store(a, name, name);
        release(a, name, "a");
        ck_assert_str_eq(lease(b, name, NULL, 0), "");
        ck_assert_str_eq(fetch(b, name), name);
    }
    ck_assert_uint_eq(sweep(a, 0, 0, false).removed, 200);
    for (const char *const *call = ARGV("open", "read", "write", "\nlink", "rename"); *call; call++)
        assert_contains(get_file("faults"), *call);
    ck_assert_uint_eq(count_files("shared/*/*") + count_files("shared/*/.kiln-*"), 0);
}

TEST(a_name_that_only_seems_absent_gives_no_second_holder) {
    if (!has_faults(a_name_that_only_seems_absent_gives_no_second_holder)) return;
    struct remote *a = open_remote(dir_url()), *b = open_remote(dir_url());
    inject("ENOENT", ALL_CALLS, 3);
    for (unsigned number = 0; number < 200; number++) {
        const char *name = object_name(number);
        ck_assert_str_eq(lease(a, name, "a", HOUR_MS), "a");
        ck_assert_str_eq(lease(b, name, "b", HOUR_MS), "a");
        store(a, name, name);
        ck_assert_str_eq(fetch(a, name), name);
    }
    assert_contains(get_file("faults"), "open ENOENT");
}

TEST(a_write_that_fails_leaves_the_old_object_and_no_litter) {
    if (!has_faults(a_write_that_fails_leaves_the_old_object_and_no_litter)) return;
    static const char *const faults[][3] = {{"ENOSPC", "write", "No space"},
                                            {"EDQUOT", "fsync", "quota"},
                                            {"EIO", "rename", "Input/output"},
                                            {"ESTALE", "open", "Stale"}};
    struct remote *remote = open_remote(dir_url());
    struct error err;
    store(remote, object_name(1), "old");
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        inject(faults[i][0], faults[i][1], 100);
        assert_fails(remote_put(remote, object_name(1), slice_of_text("new"), &err), faults[i][2]);
        inject("EIO", "read", 100);
        assert_contains(fetch_error(remote), format("cannot read %s/01/", dir_url()));
        unsetenv("FLAKY_ERRORS");
        ck_assert_str_eq(fetch(remote, object_name(1)), "old");
        ck_assert_uint_eq(count_files("shared/01/.kiln-*"), 0);
    }
}

static _Noreturn void work_until_killed(unsigned seed) {
    struct remote *remote = open_remote(dir_url());
    setenv("FLAKY_FATAL", "1", 1);
    setenv("FLAKY_SEED", format("%u", seed), 1);
    inject("EIO", ALL_CALLS, 3);
    for (;;) {
        lease(remote, object_name(seed), "dead", 1);
        lease(remote, object_name(seed), "dead", 1);
        store(remote, object_name(seed), "whole");
    }
}

TEST(a_writer_that_dies_at_any_step_blocks_nobody) {
    if (!has_faults(a_writer_that_dies_at_any_step_blocks_nobody)) return;
    struct remote *remote = open_remote(dir_url());
    for (unsigned seed = 0; seed < 100; seed++) {
        pid_t pid = fork();
        if (!pid) work_until_killed(seed);
        int status;
        ck_assert(waitpid(pid, &status, 0) == pid && WTERMSIG(status) == SIGKILL);
        const char *text = fetch(remote, object_name(seed));
        ck_assert_msg(text_equals(text, "whole") || text_equals(text, "(none)"), "%s", text);
        while (text_equals(lease(remote, object_name(seed), "a", HOUR_MS), "dead"))
            clock_sleep_ms(1);
        ck_assert_str_eq(lease(remote, object_name(seed), NULL, 0), "a");
    }
    assert_contains(get_file("faults"), "rename");
}
