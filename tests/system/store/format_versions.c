/* Stores and bundles that other releases wrote. */
#include <sqlite3.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cache/db/db.h"
#include "tests/support/host_programs.h"
#include "tests/system/cache_helpers.h"

enum { AS_STORE, IMPORTED, MOUNTED, WAYS_IN };
enum { FORMAT_LOW_BYTE = 63 }; /* in SQLite's header */

/* The newest too, so that a change to it is noticed. */
TEST_EACH(every_format_opens_whole_and_hits, DB_FORMAT *WAYS_IN) {
    int way = _i % WAYS_IN, number = 1 + _i / WAYS_IN;
    const char *dir = format(FIXTURES "/format-%d", number);
    const char *bundle = format("%s/all.kiln", dir);
    enter_fixtures();
    /* From format 2, a key holds the compiler's variables. */
    if (number >= 2) setenv("NV_NVVM_VERSION", "nvvm70", 1);
    if (way == AS_STORE) copy_file(format("%s/kiln.db", dir), STORE);
    if (way == MOUNTED) setenv("KILN_BUNDLES", bundle, 1);
    if (way == IMPORTED)
        assert_contains(RUN_KILN(0, "import", bundle).out, "6 entries and 1 registered");

    ck_assert_str_eq(
        LABELS("ls"),
        "add.add<int> | broken | caller.caller | link.caller | op | scale.scale<float>");
    ck_assert_str_eq(LABELS("ls", "--failed"), "broken");
    ck_assert_str_eq(LABELS("ls", "--pinned"), way == AS_STORE ? "scale.scale<float>" : "");
    ck_assert_str_eq(RUN_KILN(0, "show", "scale", "--emit", "source").out, get_file("scale.cu"));
    ck_assert_str_eq(RUN_KILN(0, "show", "scale", "--header", "factor.h").out,
                     get_file("factor.h"));
    assert_contains(RUN_KILN(0, "show", "link.caller").out, "op.cubin");
    RUN_KILN(0, "verify");
    if (way == AS_STORE) {
        assert_contains(RUN_KILN(0, "why").out, "add<int>");
        ck_assert_int_eq(json_number(json_member(daemon_stats(), "total"), "misses"), 7);
    }

    struct run requests = RUN(FORMAT_1 "/requests", KILN);
    ck_assert_msg(requests.status == 0, "%s", requests.err);
    ck_assert_uint_eq(count_of_text(requests.out, "\"cache\":\"hit\""), 6);
    assert_contains(requests.err, "identifier \"undeclared\" is undefined");
    ck_assert_int_eq(daemon_count("compiles"), 0);
    ck_assert_int_eq(RUN("sha256sum", "--check", format("%s/outputs.sha256", dir)).status, 0);

    put_file("factor.h", "#define FACTOR 4\n");
    RUN_KILN(0, "compile", "scale.cu", "--arch", "80", "--kernel", "scale<float>");
    assert_contains(RUN_KILN(0, "why").out, "-#define FACTOR 3\n");
    put_file("factor.h", get_file(FORMAT_1 "/sources/factor.h"));
    const char *removed =
        RUN_KILN(0, "compile", "scale.cu", "--arch", "80", "--kernel", "scale<int>", "--json").out;
    if (way == AS_STORE) assert_contains(removed, "by kiln rm");
    RUN_KILN(0, "verify");
}

/* Makes the two requests of that spelling. Returns their outcomes, and checks the code. */
static const char *request_with_link(const char *spelling) {
    struct run run = RUN(FORMAT_1 "/link-requests", KILN, spelling);
    ck_assert_msg(run.status == 0, "%s", run.err);
    assert_contains(get_file("first.ptx"), ", 256;");
    assert_contains(get_file("second.ptx"), ", 256;");
    const cJSON *results = parse_json(run.out);
    return column_of(results, "results", "cache");
}

/* Each second entry used a precompiled header. Those of a link to the file store 128. */
TEST_EACH(only_entries_that_a_link_may_have_spoilt_miss_and_only_once, 2) {
    enter_fixtures();
    if (_i)
        setenv("KILN_BUNDLES", FORMAT_1 "/links.kiln", 1);
    else
        RUN_KILN(0, "import", FORMAT_1 "/links.kiln");
    for (int round = 0; round < 2; round++) {
        const char *spoilt = round ? "hit | hit" : "hit | miss";
        ck_assert_str_eq(request_with_link("symbolic"), spoilt);
        ck_assert_str_eq(request_with_link("hard"), spoilt);
        ck_assert_str_eq(request_with_link("same"), "hit | hit");
        ck_assert_str_eq(request_with_link("dots"), "hit | hit");
        ck_assert_str_eq(request_with_link("folder"), "hit | hit");
        restart_daemon();
    }
    RUN_KILN(0, "verify");
}

static int format_of_file(const char *path) {
    return get_file(path)[FORMAT_LOW_BYTE];
}

static size_t count_hits(void) {
    struct run requests = RUN(FORMAT_1 "/requests", KILN);
    ck_assert_msg(requests.status == 0, "%s", requests.err);
    return count_of_text(requests.out, "\"cache\":\"hit\"");
}

TEST_EACH(a_store_of_format_1_is_upgraded_only_if_it_can_be_written, 2) {
    enter_fixtures();
    copy_file(FORMAT_1 "/kiln.db", STORE);
    obey_file_modes();
    if (_i) ck_assert_int_eq(chmod("cache", 0500), 0);
    ck_assert_uint_eq(count_hits(), 6);
    RUN_KILN(0, "export", "-o", "all.kiln");
    restart_daemon();
    ck_assert_int_eq(chmod("cache", 0700), 0);
    ck_assert_int_eq(format_of_file(STORE), _i ? 1 : DB_FORMAT);
    ck_assert_int_eq(format_of_file("all.kiln"), DB_FORMAT);
    ck_assert_uint_eq(count_hits(), 6);
}

TEST(a_signed_remote_cache_of_format_1_still_serves) {
    enter_fixtures();
    /* The store is for its registered program, whose key holds the directory where it was made. */
    copy_file(FORMAT_1 "/kiln.db", STORE);
    RUN_KILN(0, "rm", "--force", "*");
    ck_assert_int_eq(RUN("cp", "-r", (FORMAT_1 "/tier"), "tier").status, 0);
    setenv("KILN_REMOTE", format("%s/tier", test_dir()), 1);
    setenv("KILN_REMOTE_TIMEOUT", "60", 1);
    setenv("KILN_TRUSTED_KEYS", FORMAT_1 "/tier.pub", 1);
    count_hits();
    ck_assert(daemon_count("remote_hits") == 6 && daemon_count("compiles") == 0);
    ck_assert_int_eq(RUN("sha256sum", "--check", FORMAT_1 "/outputs.sha256").status, 0);
    RUN_KILN(0, "verify");
}

/* Format 1 kept only that an entry came from elsewhere, and not who had signed it. */
TEST_EACH(trusted_keys_keep_out_only_what_format_1_took_from_elsewhere, 2) {
    enter_fixtures();
    copy_file(FORMAT_1 "/kiln.db", STORE);
    run_sql("UPDATE entries SET why = 'it came in a bundle' WHERE label = 'add.add<int>';"
            "UPDATE entries SET why = 'it came from the shared tier' WHERE label = 'op'");
    ck_assert_int_eq(format_of_file(STORE), 1);
    obey_file_modes();
    if (_i) ck_assert_int_eq(chmod("cache", 0500), 0);
    ck_assert_uint_eq(count_hits(), 6);
    RUN_KILN(0, "keygen", "ci.key");
    setenv("KILN_TRUSTED_KEYS", "ci.key.pub", 1);
    count_hits();
    ck_assert_int_eq(daemon_count("compiles"), 2);
    ck_assert_int_eq(json_number(json_member(daemon_stats(), "reasons"), "untrusted"), 2);
    ck_assert_int_eq(chmod("cache", 0700), 0);
}

/* With `in_log`, as its killed daemon leaves it: only the log tells that the format has changed. */
static void upgrade_store(bool in_log) {
    sqlite3 *db;
    ck_assert_int_eq(sqlite3_open(STORE, &db), SQLITE_OK);
    sqlite3_db_config(db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, in_log, NULL);
    const char *sql = "PRAGMA locking_mode = EXCLUSIVE; ALTER TABLE parts RENAME TO pieces;"
                      "PRAGMA user_version = 3";
    ck_assert_int_eq(sqlite3_exec(db, sql, NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(db);
    ck_assert((size_of_file(STORE "-wal") > 0) == in_log);
}

static void assert_tells_of_newer(const char *text) {
    assert_contains(text, "a newer Kiln wrote");
    assert_contains(text, "upgrade Kiln, or");
}

TEST_EACH(a_newer_store_is_left_alone_by_every_command, 2) {
    copy_file(FORMAT_1 "/kiln.db", STORE);
    upgrade_store(_i);
    put_file(STORE ".damaged", "theirs");
    put_file("cache/kiln.spool-theirs", "theirs");
    ck_assert_int_eq(RUN("cp", "-r", "cache", "before").status, 0);

    struct test_job job = {.text = kernel_storing("", "1")};
    assert_tells_of_newer(kiln_result_reason(expect(&job, KILN_MISS)));
    expect_value(&job, KILN_HIT, 1);
    put_file("k.cu", "");
    assert_tells_of_newer(RUN_KILN(0, "compile", "k.cu", "--arch", "90").out);
    assert_tells_of_newer(RUN_KILN(0, "stats").out);
    assert_tells_of_newer(RUN_KILN(0, "ls").err);
    assert_tells_of_newer(RUN_KILN(3, "register", "k", "k.cu").err);
    assert_tells_of_newer(RUN_KILN(3, "gc").err);
    assert_tells_of_newer(RUN_KILN(3, "import", FORMAT_1 "/all.kiln").err);
    assert_tells_of_newer(RUN_KILN(0, "verify", "--repair").err);
    assert_tells_of_newer(RUN_KILN(0, "clear", "--all").err);
    restart_daemon();
    ck_assert_str_eq(RUN("diff", "-r", "-x", "kiln.lock", "cache", "before").out, "");
}

TEST(a_newer_bundle_is_refused_and_left_alone) {
    char *bytes = (char *)get_file(FORMAT_1 "/all.kiln");
    bytes[FORMAT_LOW_BYTE] = DB_FORMAT + 1;
    put_bytes("new.kiln", (struct slice){(uint8_t *)bytes, size_of_file(FORMAT_1 "/all.kiln")});
    copy_file("new.kiln", "before");
    setenv("KILN_BUNDLES", "new.kiln", 1);

    expect_value(&(struct test_job){.text = kernel_storing("", "1")}, KILN_MISS, 1);
    assert_tells_of_newer(RUN_KILN(3, "import", "new.kiln").err);
    assert_tells_of_newer(RUN_KILN(0, "stats").out);
    assert_tells_of_newer(RUN_KILN(3, "verify", "--repair").out);
    assert_tells_of_newer(RUN_KILN(0, "clear", "--all").err);
    ck_assert_int_eq(RUN("cmp", "new.kiln", "before").status, 0);
    ck_assert_int_eq(unlink("new.kiln"), 0);
    restart_daemon();
    unsetenv("KILN_BUNDLES");
    RUN_KILN(0, "verify");
}
