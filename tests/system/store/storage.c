/* The store under a real daemon: damage, missing directories and the size cap. */
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/system/cache_helpers.h"

static const char *const row_damage[] = {
    "UPDATE blobs SET data = substr(data, 1, length(data) / 2)" PART(0),
    "UPDATE blobs SET data = x''" PART(0),
    "UPDATE blobs SET size = size + 1" PART(0),
    "UPDATE blobs SET data = zeroblob(length(data))" PART(1),
    "DELETE FROM blobs" PART(0),
    "DELETE FROM parts WHERE role = 1",
    "UPDATE parts SET blob = (SELECT blob FROM parts WHERE role = 3) WHERE role = 0",
    "UPDATE entries SET checksum = zeroblob(32)",
    "UPDATE entries SET pch = 0",
    "DROP TABLE parts",
};

static void damage_file(size_t kind) {
    size_t size = size_of_file(STORE);
    char *bytes = (char *)get_file(STORE);
    if (kind == 0) size /= 2;
    if (kind == 1) bytes[3] ^= 1;
    /* A bit in each compressed blob, which all start with zstd's magic number. */
    for (char *at = bytes;
         kind == 2 && (at = memmem(at, size - (size_t)(at - bytes), "\x28\xb5\x2f\xfd", 4));)
        *(at += 12) ^= 4;
    put_bytes(STORE, (struct slice){(uint8_t *)bytes, kind == 3 ? 0 : size});
}

TEST_EACH(damage_is_a_miss_and_is_repaired, COUNT_OF(row_damage) + 4) {
    put_file("v.h", "#define V 10\n");
    struct test_job job = {.text = kernel_storing("#include \"v.h\"", "V")};
    const kiln_result *first = expect(&job, KILN_MISS);
    restart_daemon();
    size_t kind = (size_t)_i;
    if (kind < COUNT_OF(row_damage))
        run_sql(row_damage[kind]);
    else
        damage_file(kind - COUNT_OF(row_damage));
    bool emptied = size_of_file(STORE) == 0;

    const kiln_result *again = expect(&job, KILN_MISS);
    assert_same_results(again, first);
    if (!emptied) assert_contains(kiln_result_reason(again), "damaged");
    restart_daemon();
    assert_same_results(expect(&job, KILN_HIT), first);
}

TEST_EACH(without_a_usable_home_kiln_caches_in_memory, 3) {
    obey_file_modes();
    unsetenv("KILN_CACHE_PATH");
    if (_i == 0) unsetenv("HOME");
    if (_i == 1) setenv("HOME", "/proc/no-such-home", 1);
    if (_i == 2) ck_assert_int_eq(mkdir("home", 0500), 0);
    put_file("k.cu", kernel_storing("", "14"));
    for (int round = 0; round < 2; round++) {
        struct run run = RUN(KILN, "compile", "k.cu", "--arch", "sm_80", "--json");
        ck_assert_int_eq(run.status, 0);
        ck_assert_str_eq(json_text(parse_json(run.out), "cache"), round ? "hit" : "miss");
    }
    ck_assert_str_eq(daemon_text("store"), "none");
    assert_contains(daemon_text("store_note"), _i == 0 ? "set HOME" : "cannot make");
}

/* Round 1 kills the daemon, as the end of a container build step does. */
TEST_EACH(a_read_only_warm_cache_still_hits, 2) {
    obey_file_modes();
    const char *dir = format("%s/odd ?#%%41 name", test_dir());
    setenv("KILN_CACHE_PATH", dir, 1);
    struct test_job warm = {.text = kernel_storing("", "1")},
                    cold = {.text = kernel_storing("", "2")};
    expect(&warm, KILN_MISS);
    pid_t daemon = (pid_t)daemon_count("pid");
    kill(daemon, _i ? SIGKILL : SIGTERM);
    await_exit(daemon);
    ck_assert_int_eq(RUN("chmod", "-R", "a-w", dir).status, 0);

    expect_value(&warm, KILN_HIT, 1);
    expect_value(&cold, KILN_MISS, 2);
    expect_value(&cold, KILN_HIT, 2);
    ck_assert_str_eq(daemon_text("store"), "read-only");
}

TEST(the_dir_comes_from_xdg_then_home_and_is_private) {
    unsetenv("KILN_CACHE_PATH");
    umask(0);
    expect(&(struct test_job){.text = ""}, KILN_MISS);
    struct run modes = RUN("stat", "-c", "%a", "home/.cache/kiln", "home/.cache/kiln/kiln.db",
                           "home/.cache/kiln/kiln.db-wal", "home/.cache/kiln/kiln.lock");
    ck_assert_str_eq(modes.out, "700\n600\n600\n600\n");
    restart_daemon();
    setenv("XDG_CACHE_HOME", format("%s/xdg", test_dir()), 1);
    ck_assert_str_eq(daemon_text("cache_path"), format("%s/xdg/kiln", test_dir()));
}

TEST(eviction_takes_the_least_recently_used_and_gives_space_back) {
    setenv("KILN_MAX_SIZE", "600K", 1);
    struct test_job favourite = bulky_job(100), first = bulky_job(1), last = bulky_job(12);
    expect(&favourite, KILN_MISS);
    for (int value = 1; value <= 12; value++) {
        struct test_job job = bulky_job(value);
        expect(&job, KILN_MISS);
        ck_assert_uint_le(size_of_cache(), 600 * KIB);
        expect(&favourite, KILN_HIT);
    }
    ck_assert_int_gt(daemon_count("evictions"), 5);
    expect(&first, KILN_MISS);
    restart_daemon();
    expect(&last, KILN_HIT);
    expect(&favourite, KILN_HIT);
    restart_daemon();

    setenv("KILN_MAX_SIZE", "200 KiB", 1);
    ck_assert_int_eq(daemon_count("entries"), 1);
    ck_assert_uint_le(size_of_cache(), 200 * KIB);
    expect(&favourite, KILN_HIT);
}

TEST(a_memory_cache_too_small_for_anything_still_hits) {
    setenv("KILN_MEMORY_SIZE", "1K", 1);
    struct test_job job = {.text = kernel_storing("", "1")};
    expect(&job, KILN_MISS);
    expect_value(&job, KILN_HIT, 1);
    ck_assert_int_eq(daemon_count("memory_bytes"), 0);
}

TEST(the_dir_is_deleted_under_a_live_daemon) {
    expect(&(struct test_job){.text = ""}, KILN_MISS);
    remove_tree("cache");
    struct test_job job = {.text = kernel_storing("", "1")};
    expect(&job, KILN_MISS);
    restart_daemon();
    expect(&job, KILN_HIT);
}

/* In round 0 the store has the headers from the first entry, and in round 1 it has lost them. */
TEST_EACH(every_entry_keeps_its_headers_however_they_came, 2) {
    const char *header = format("// %s\n", repeat('x', 100 * KIB));
    put_file("large.h", header);
    struct test_job job = {"blas.cu", "#include \"large.h\"\n" AXPY,
                           .expressions = {"axpy<int, 1>"}};
    const char *first = kiln_result_id(expect(&job, KILN_MISS));
    if (_i) remove_tree("cache");
    job.expressions[0] = "axpy<int, 2>";
    const char *second = kiln_result_id(expect(&job, KILN_MISS));
    ck_assert_int_eq(daemon_count("compiles"), 2);
    if (!_i) RUN_KILN(0, "rm", first);
    ck_assert(text_equals(RUN_KILN(0, "show", second, "--header", "large.h").out, header));
    RUN_KILN(0, "verify");
}

TEST(another_store_is_moved_in_under_a_live_daemon) {
    struct test_job shipped = {.text = kernel_storing("", "1")};
    expect(&shipped, KILN_MISS);
    restart_daemon();
    ck_assert_int_eq(rename(STORE, "shipped.db"), 0);
    expect(&(struct test_job){.text = ""}, KILN_MISS);
    ck_assert_int_eq(rename("shipped.db", STORE), 0);
    restart_daemon();
    expect(&shipped, KILN_HIT);
}
