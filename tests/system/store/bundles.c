/* export, import and KILN_BUNDLES. */
#include <sqlite3.h>
#include <unistd.h>

#include "tests/support/host_programs.h"
#include "tests/system/cache_helpers.h"

#define SECRET "// a trade secret\n"

static struct test_job with_header(void) {
    put_file("inc/v.h", SECRET "#define V 24\n");
    return (struct test_job){.text = kernel_storing(SECRET "#include <v.h>", "V"),
                             .options = {"-Iinc"},
                             .headers = {{"unused.h", SECRET}}};
}

static struct slice bytes_of(const char *path) {
    return (struct slice){(const uint8_t *)get_file(path), size_of_file(path)};
}

TEST_EACH(a_cache_is_built_without_a_gpu_and_shipped, 4) {
    bool mounts = _i & 1;
    struct test_job job = with_header();
    const kiln_result *built = expect(&job, KILN_MISS);
    build_nvrtc_caller(nvrtc_library(NVRTC_DEFAULT));
    const char *const *program = ARGV("../user", "app.cu", kernel_storing("", "2"), "-arch=sm_90");
    ck_assert(RUN("mkdir", "builder", "target").status == 0 && chdir("builder") == 0);
    run_under_kiln(ARGV("../user", "app.cu", kernel_storing("", "2"), "-arch=sm_80"));
    RUN_KILN(0, "warm", "--arch", "sm_90", "app");
    RUN_KILN(0, "export", "-o", "../target/warm.kiln", _i & 2 ? "--no-source" : NULL);

    /* Another directory, other inodes and times, and for a mount nowhere to write. */
    use_cache("target-cache");
    remove_tree("../cache");
    ck_assert_int_eq(chdir("../target"), 0);
    with_header();
    if (mounts) {
        setenv("KILN_CACHE_PATH", "/proc/read-only-image", 1);
        setenv("KILN_BUNDLES", _i & 2 ? "." : "warm.kiln", 1);
    } else {
        assert_contains(RUN_KILN(0, "import", "warm.kiln").out, "imported 3 entries");
        restart_daemon();
    }
    assert_same_results(expect(&job, KILN_HIT), built);
    expect_outcomes(run_with_and_without_kiln(program), "hit");
    ck_assert_int_eq(daemon_count("compiles"), 0);
    RUN_KILN(0, "verify");

    put_file("inc/v.h", SECRET "#define V 42\n");
    expect_value(&job, KILN_MISS, 42);
    assert_contains(RUN_KILN(0, "why").out, _i & 2 ? "changed inc/v.h" : "-#define V 24\n");
}

static int count_secrets(const char *path) {
    use_cache(format("for-%s", path));
    RUN_KILN(0, "import", path);
    const char *all = format("%s%s%s", RUN(KILN, "show", "k", "--emit", "source").out,
                             RUN(KILN, "show", "k", "--header", "inc/v.h").out,
                             RUN(KILN, "show", "k", "--header", "unused.h").out);
    return (int)count_of_text(all, SECRET);
}

static int count_in_bundle(const char *path, const char *sql) {
    sqlite3 *db;
    sqlite3_stmt *query;
    ck_assert_int_eq(sqlite3_open_v2(path, &db, SQLITE_OPEN_READONLY, NULL), SQLITE_OK);
    ck_assert_int_eq(sqlite3_prepare_v2(db, sql, -1, &query, NULL), SQLITE_OK);
    ck_assert_int_eq(sqlite3_step(query), SQLITE_ROW);
    int count = sqlite3_column_int(query, 0);
    sqlite3_finalize(query);
    sqlite3_close(db);
    return count;
}

TEST(no_source_leaves_out_every_text_which_a_whole_bundle_then_adds) {
    struct test_job job = with_header();
    expect(&job, KILN_MISS);
    put_file("k.cu", SECRET);
    RUN_KILN(0, "register", "kept", "k.cu");
    RUN_KILN(0, "export", "-o", "whole");
    RUN_KILN(0, "export", "-o", "bare", "--no-source");
    /* The outputs, the dependency set and the request. */
    ck_assert_int_eq(count_in_bundle("bare", "SELECT count(*) FROM blobs"), 3);
    ck_assert_int_eq(RUN("grep", "-q", "secret", "bare").status, 1);
    ck_assert_int_eq(count_secrets("whole"), 3);
    ck_assert_int_eq(count_secrets("bare"), 0);
    assert_contains(RUN_KILN(3, "warm", "--arch", "90").out, "without source");

    assert_contains(RUN_KILN(0, "import", "whole").out,
                    "0 entries and 1 registered program; 1 already there");
    RUN_KILN(0, "warm", "--arch", "90");
    RUN_KILN(0, "verify");
}

TEST(a_selection_travels_through_pipes_and_can_be_pinned) {
    add_axpy("axpy<int, 1>", "sm_80");
    add_axpy("axpy<int, 2>", "sm_90");
    put_file("old.kiln", "precious");
    assert_contains(RUN_KILN(3, "export", "-o", "old.kiln", "--arch", "70").err,
                    "nothing to export");
    assert_contains(RUN_KILN(3, "export", "-o", "/dev/full").err, "No space left");
    ck_assert_str_eq(get_file("old.kiln"), "precious");
    assert_contains(RUN_KILN(3, "export", "-o", STORE).err, "belongs to a cache's store");
    const char *script =
        "\"$0\" export -o - --arch 90 | KILN_CACHE_PATH=$PWD/other \"$0\" import --pin -";
    ck_assert_int_eq(RUN("sh", "-c", script, KILN).status, 0);
    use_cache("other");
    ck_assert_str_eq(LABELS("ls"), "blas.axpy<int, 2>");
    ck_assert_int_eq(daemon_count("pinned"), 1);
    ck_assert_str_eq(RUN("find", ".", "-name", "*spool*", "-o", "-name", ".kiln-*").out, "");
}

static void expect_refusal(struct slice bytes, const char *cause) {
    put_bytes("bad.kiln", bytes);
    assert_contains(RUN_KILN(3, "import", "bad.kiln").err, cause);
    assert_contains(json_text(item_of(daemon_stats(), "bundles", 0), "error"), cause);
    ck_assert_str_eq(LABELS("ls"), "");
}

TEST(a_cut_or_damaged_bundle_is_refused_with_the_cause) {
    struct test_job job = with_header();
    expect(&job, KILN_MISS);
    RUN_KILN(0, "export", "-o", "good.kiln");
    restart_daemon();
    struct slice good = bytes_of("good.kiln"), store = bytes_of(STORE);
    use_cache("empty");
    setenv("KILN_BUNDLES", "bad.kiln", 1);

    expect_refusal((struct slice){good.at, 0}, "it is empty");
    size_t cuts[] = {1, 99, 100, 4096, good.size / 2, good.size - 32, good.size - 1};
    for (size_t i = 0; i < COUNT_OF(cuts); i++)
        expect_refusal((struct slice){good.at, cuts[i]}, "it is cut short");
    expect_refusal((struct slice){good.at, good.size + 1}, "it is too long");
    expect_refusal(slice_of_text("#!/bin/sh\n"), "it is not a bundle");
    expect_refusal(store, "a database but not a bundle");
    uint64_t seed = 24;
    for (int round = 0; round < 8; round++) {
        uint8_t *byte = (uint8_t *)good.at +
                        (round ? 100 + random_below(&seed, (uint32_t)good.size - 100) : 63);
        *byte ^= 4;
        expect_refusal(good, round ? "do not match its checksum" : "a newer Kiln wrote it");
        *byte ^= 4;
    }
    assert_contains(RUN_KILN(0, "ls").err, "bad.kiln is not mounted: it is damaged");
    assert_contains(RUN_KILN(3, "verify").out, "bad.kiln: it is damaged");
    assert_contains(RUN_KILN(3, "import", "missing.kiln").err, "No such file");

    /* The bundle is examined again when it changes. */
    put_bytes("bad.kiln", good);
    expect_value(&job, KILN_HIT, 24);
}

/* As a faulty writer would leave it: wrong inside, under a right checksum. */
static void edit_bundle(const char *path, const char *sql) {
    sqlite3 *db;
    ck_assert_int_eq(truncate(path, (off_t)size_of_file(path) - 32), 0);
    ck_assert_int_eq(sqlite3_open(path, &db), SQLITE_OK);
    ck_assert_int_eq(sqlite3_exec(db, sql, NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(db);
    const char *append_checksum =
        "printf \"$(b2sum -l 256 <$0 | cut -c -64 | sed 's/../\\\\x&/g')\" >>$0";
    ck_assert_int_eq(RUN("bash", "-c", append_checksum, path).status, 0);
}

TEST(nothing_is_half_imported) {
    static const char *const edits[] = {
        "UPDATE entries SET checksum = zeroblob(32) WHERE program = 'k'",
        "UPDATE entries SET key = zeroblob(32) WHERE program = 'k'",
        "UPDATE blobs SET size = size + 1 WHERE id IN (SELECT blob FROM headers)",
        "UPDATE programs SET definition = x'00'",
        "DROP TABLE programs",
    };
    add_axpy("axpy<int, 1>", NULL);
    struct test_job job = with_header(), large = bulky_job(1);
    expect(&job, KILN_MISS);
    put_file("k.cu", AXPY);
    RUN_KILN(0, "register", "blas", "k.cu");
    RUN_KILN(0, "export", "-o", "good.kiln");
    large.name = "large.cu";
    expect(&large, KILN_MISS);
    RUN_KILN(0, "export", "-o", "large.kiln");

    setenv("KILN_MAX_SIZE", "160K", 1);
    use_cache("other");
    add_axpy("axpy<int, 7>", NULL);
    for (size_t i = 0; i < COUNT_OF(edits); i++) {
        copy_file("good.kiln", "bad.kiln");
        edit_bundle("bad.kiln", edits[i]);
        const char *refusal = RUN_KILN(3, "import", "bad.kiln").err;
        assert_contains(refusal, "nothing was imported from bad.kiln: it is damaged");
        ck_assert_ptr_null(strstr(refusal, "its bytes do not match"));
    }
    assert_contains(RUN_KILN(3, "import", "large.kiln").err, "KILN_MAX_SIZE is 160.0 KiB");
    ck_assert_str_eq(LABELS("ls"), "blas.axpy<int, 7>");
    ck_assert_int_eq(daemon_count("programs"), 0);
    RUN_KILN(0, "verify");
}

TEST(an_import_does_not_evict_the_part_of_itself_that_was_there) {
    for (int value = 1; value <= 2; value++) {
        struct test_job job = bulky_job(value);
        expect(&job, KILN_MISS);
        RUN_KILN(0, "export", "-o", value == 1 ? "half.kiln" : "all.kiln");
    }
    setenv("KILN_MAX_SIZE", "250K", 1);
    use_cache("other");
    RUN_KILN(0, "import", "half.kiln");
    assert_contains(RUN_KILN(3, "import", "all.kiln").err, "KILN_MAX_SIZE");
}

TEST(a_bundle_tells_nothing_of_entries_that_are_not_in_it) {
    expect(&(struct test_job){.text = "", .options = {"-DKEY=hunter2"}}, KILN_MISS);
    const kiln_result *result =
        expect(&(struct test_job){.text = "", .options = {"-DKEY=0"}}, KILN_MISS);
    assert_contains(kiln_result_reason(result), "hunter2");
    RUN_KILN(0, "export", "-o", "one.kiln", kiln_result_id(result));
    ck_assert_int_eq(RUN("grep", "-q", "hunter2", "one.kiln").status, 1);
}

TEST(mounts_are_listed_with_the_store_and_left_as_they_are) {
    add_axpy("axpy<int, 1>", NULL);
    add_axpy("axpy<int, 3>", NULL);
    put_file("k.cu", AXPY);
    RUN_KILN(0, "register", "blas", "k.cu");
    put_file("all/notes.txt", "not a bundle");
    RUN_KILN(0, "export", "-o", "all/a.kiln");
    RUN_KILN(0, "export", "-o", "all/b.kiln", "*3*");
    setenv("KILN_BUNDLES", "all::all/a.kiln", 1);
    use_cache("other");
    add_axpy("axpy<int, 2>", NULL);
    ck_assert_int_eq(count_of(daemon_stats(), "bundles"), 2);
    ck_assert_str_eq(LABELS("ls"), "blas.axpy<int, 1> | blas.axpy<int, 2> | blas.axpy<int, 3>");
    assert_contains(RUN_KILN(0, "why").out, "axpy<int, 2> (was axpy<int, 3>)");
    ck_assert_int_eq(json_number(KILN_JSON(0, "export", "-o", "merged.kiln"), "entries"), 3);
    RUN_KILN(0, "compile", "--program", "blas", "--arch", "80");
    assert_contains(RUN_KILN(3, "rm", "*3*").err, "mounted bundle");
    ck_assert_int_eq(json_number(KILN_JSON(0, "clear", "--all"), "read_only"), 2);
    expect(&(struct test_job){"blas.cu", AXPY, .expressions = {"axpy<int, 3>"}}, KILN_HIT);
}

TEST(an_import_keeps_a_program_of_the_same_name) {
    put_file("k.cu", kernel_storing("", "1"));
    RUN_KILN(0, "register", "k", "k.cu");
    RUN_KILN(0, "export", "-o", "theirs.kiln");
    put_file("k.cu", kernel_storing("", "77"));
    RUN_KILN(0, "register", "k", "k.cu");
    assert_contains(RUN_KILN(0, "import", "theirs.kiln").out, "kept your own of 1 program");
    assert_contains(
        RUN_KILN(0, "compile", "--program", "k", "--arch", "80", "--emit", "ptx", "-o", "-").out,
        "= 77;");
}
