/* rm, clear, gc, pin and unpin. */
#include "tests/system/cache_helpers.h"

static const char *add_bulky(int value) {
    struct test_job job = bulky_job(value);
    job.name = format("k%d.cu", value);
    return kiln_result_id(expect(&job, KILN_MISS));
}

static void expect_bulky(int value, kiln_outcome outcome) {
    struct test_job job = bulky_job(value);
    job.name = format("k%d.cu", value);
    expect(&job, outcome);
}

TEST(rm_takes_just_what_it_is_told_out_of_store_and_memory) {
    const char *id = add_bulky(1);
    add_bulky(2);
    add_bulky(3);
    ck_assert_str_eq(LABELS("rm", "k?", "--dry-run"), "k1.k | k2.k | k3.k");
    assert_contains(RUN_KILN(3, "rm", "k1", "k9").err, "no entry has the id or name 'k9'");
    ck_assert_str_eq(LABELS("rm", "--older-than", "1d"), "");
    ck_assert_int_eq(daemon_count("entries"), 3);

    assert_contains(RUN_KILN(0, "rm", format("%.6s", id), "k2").out, "removed 2 entries");
    ck_assert_uint_lt(size_of_cache(), 220 * KIB);
    expect_bulky(1, KILN_MISS);
    expect_bulky(3, KILN_HIT);
}

TEST(pinned_entries_outlast_eviction_gc_rm_and_clear) {
    setenv("KILN_MAX_SIZE", "450K", 1);
    add_bulky(1);
    ck_assert_str_eq(LABELS("pin", "k1", "--dry-run"), "k1.k");
    ck_assert_str_eq(LABELS("ls", "--pinned"), "");
    RUN_KILN(0, "pin", "k1");
    for (int value = 2; value <= 6; value++) add_bulky(value);
    ck_assert_int_ge(daemon_count("evictions"), 3);
    RUN_KILN(0, "gc", "--max-size", "0", "--older-than", "0s");
    assert_contains(RUN_KILN(3, "rm", "k1").err, "pinned; use --force");
    assert_contains(RUN_KILN(0, "clear").out, "kept 1 pinned");
    restart_daemon();
    setenv("KILN_MAX_SIZE", "1K", 1);
    expect_bulky(1, KILN_HIT);

    RUN_KILN(0, "unpin", "*");
    RUN_KILN(0, "gc");
    ck_assert_str_eq(LABELS("ls"), "");
}

TEST(a_pinned_version_of_a_header_outlasts_the_others) {
    setenv("KILN_PCH", "0", 1);
    struct test_job job = {.text = "#include \"v.h\"\n#error quickly\n"};
    for (int version = 0; version < 35; version++) {
        put_file("v.h", format("// %d\n", version));
        expect(&job, KILN_MISS);
        if (version == 0) RUN_KILN(0, "pin", "*");
    }
    ck_assert_int_eq(daemon_count("entries"), 32);
    put_file("v.h", "// 0\n");
    expect(&job, KILN_HIT);
    put_file("v.h", "// 1\n");
    assert_contains(kiln_result_reason(expect(&job, KILN_MISS)), "too many versions");

    /* More pins than a key has places keep no new entry out, and all of them hit. */
    for (int version = 35; version < 38; version++) {
        RUN_KILN(0, "pin", "*");
        put_file("v.h", format("// %d\n", version));
        expect(&job, KILN_MISS);
    }
    restart_daemon();
    ck_assert_int_eq(daemon_count("entries"), 35);
    put_file("v.h", "// 5\n");
    expect(&job, KILN_HIT);
}

TEST(gc_takes_the_least_recently_used_and_its_dry_run_agrees) {
    for (int value = 1; value <= 5; value++) add_bulky(value);
    expect_bulky(1, KILN_HIT);
    restart_daemon();
    run_sql("UPDATE entries SET used_us = used_us - 86400e6 * 3 WHERE program = 'k4'");
    ck_assert_str_eq(LABELS("gc"), "");
    ck_assert_str_eq(LABELS("gc", "--older-than", "2d", "-n"), "k4.k");
    ck_assert_str_eq(LABELS("gc", "--max-size", "0.35 MiB", "--older-than", "2d", "-n"),
                     "k4.k | k2.k | k3.k");
    ck_assert_int_eq(daemon_count("entries"), 5);
    ck_assert_str_eq(LABELS("gc", "--older-than", "2d"), "k4.k");
    ck_assert_str_eq(LABELS("gc", "--max-size", "0.35m"), "k2.k | k3.k");
    ck_assert_uint_le(size_of_cache(), 359 * KIB);
    ck_assert(json_flag(KILN_JSON(0, "verify"), "ok"));
}

TEST(clear_leaves_no_text_behind_and_keeps_programs_unless_told) {
    put_file("secret_name.cu", AXPY);
    RUN_KILN(0, "compile", "secret_name.cu", "--arch", "80");
    put_file("k.cu", AXPY);
    RUN_KILN(0, "register", "blas", "k.cu");
    assert_contains(RUN_KILN(0, "clear", "--all", "-n").out, "would remove 1 registered program");
    RUN_KILN(0, "clear");
    ck_assert_int_eq(RUN("grep", "-rq", "secret_name", "cache").status, 1);
    ck_assert_int_eq(daemon_count("memory_entries"), 0);
    ck_assert_int_eq(daemon_count("programs"), 1);
    RUN_KILN(0, "clear", "--all");
    ck_assert_int_eq(daemon_count("programs"), 0);
}

TEST(a_read_only_store_is_listed_and_not_changed) {
    obey_file_modes();
    add_bulky(1);
    restart_daemon();
    ck_assert_int_eq(RUN("chmod", "-R", "a-w", "cache").status, 0);
    add_bulky(2);
    ck_assert_str_eq(LABELS("ls"), "k1.k | k2.k");
    assert_contains(RUN_KILN(3, "rm", "k1").err, "read-only store");
    assert_contains(RUN_KILN(3, "gc").err, "cannot be changed");
    RUN_KILN(0, "rm", "k2");
    expect_bulky(2, KILN_MISS);
    RUN_KILN(0, "export", "-o", "all.kiln");
}
