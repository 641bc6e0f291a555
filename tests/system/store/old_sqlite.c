/* Daemons that load real old releases of SQLite. `make test-sqlite` runs more suites on the oldest
 * that is supported. */
#include <unistd.h>

#include "cache/db/db.h"
#include "tests/system/cache_helpers.h"

#define SQLITE_DIR(version) TEST_SOURCE "/build/sqlite/" version "/lib"
#define HAS_SQLITE(version) (access(SQLITE_DIR(version), F_OK) == 0)
#define REFUSED_SQLITE "3.33.0"

static void use_sqlite(const char *dir) {
    restart_daemon();
    setenv("LD_LIBRARY_PATH", dir, 1);
}

static void use_system_sqlite(void) {
    restart_daemon();
    unsetenv("LD_LIBRARY_PATH");
}

TEST_NEEDING(the_oldest_sqlite_shares_stores_and_bundles_with_the_system_one,
             HAS_SQLITE(DB_OLDEST_SQLITE), "the oldest SQLite that Kiln supports") {
    struct test_job first = {.text = kernel_storing("", "1")};
    struct test_job second = {.text = kernel_storing("", "2")};
    expect_value(&first, KILN_MISS, 1);

    use_sqlite(SQLITE_DIR(DB_OLDEST_SQLITE));
    ck_assert_str_eq(daemon_text("sqlite"), DB_OLDEST_SQLITE);
    expect_value(&first, KILN_HIT, 1);
    expect_value(&second, KILN_MISS, 2);
    RUN_KILN(0, "export", "-o", "old.kiln");
    ck_assert_int_eq(daemon_count("store_failures"), 0);

    use_system_sqlite();
    expect_value(&second, KILN_HIT, 2);
    ck_assert_int_eq(json_number(json_member(daemon_stats(), "total"), "misses"), 2);
    RUN_KILN(0, "verify");
    use_cache("other");
    RUN_KILN(0, "import", "old.kiln");
    expect_value(&first, KILN_HIT, 1);
    expect_value(&second, KILN_HIT, 2);
}

static void assert_tells_of_old_sqlite(const char *text) {
    assert_contains(text, "SQLite " REFUSED_SQLITE " is too old");
    assert_contains(text, "install " DB_OLDEST_SQLITE " or later");
}

TEST_NEEDING(an_older_sqlite_is_named_and_changes_no_file, HAS_SQLITE(REFUSED_SQLITE),
             "a SQLite that is too old") {
    struct test_job job = {.text = kernel_storing("", "1")};
    expect_value(&job, KILN_MISS, 1);
    RUN_KILN(0, "export", "-o", "all.kiln");
    use_sqlite(SQLITE_DIR(REFUSED_SQLITE));
    put_file(STORE ".damaged", "earlier");
    ck_assert_int_eq(RUN("cp", "-r", "cache", "before").status, 0);
    setenv("KILN_BUNDLES", "all.kiln", 1);

    assert_tells_of_old_sqlite(kiln_result_reason(expect(&job, KILN_MISS)));
    expect_value(&job, KILN_HIT, 1);
    ck_assert_int_eq(count_of(KILN_JSON(0, "ls"), "entries"), 1);
    assert_tells_of_old_sqlite(RUN_KILN(0, "ls").err);
    assert_tells_of_old_sqlite(RUN_KILN(0, "stats").out);
    assert_tells_of_old_sqlite(json_text(item_of(daemon_stats(), "bundles", 0), "error"));
    const char *report = RUN_KILN(3, "doctor").out;
    assert_tells_of_old_sqlite(report);
    assert_contains(report, "upgrade libsqlite3");
    put_file("k.cu", "");
    assert_tells_of_old_sqlite(RUN_KILN(3, "register", "k", "k.cu").err);
    assert_tells_of_old_sqlite(RUN_KILN(3, "gc").err);
    assert_tells_of_old_sqlite(RUN_KILN(3, "import", "all.kiln").err);
    assert_tells_of_old_sqlite(RUN_KILN(3, "export", "-o", "more.kiln").err);
    assert_tells_of_old_sqlite(RUN_KILN(3, "verify", "--repair").err);
    assert_tells_of_old_sqlite(RUN_KILN(0, "clear", "--all").err);

    use_system_sqlite();
    ck_assert_str_eq(RUN("diff", "-r", "-x", "kiln.lock", "cache", "before").out, "");
    unsetenv("KILN_BUNDLES");
    expect_value(&job, KILN_HIT, 1);
}
