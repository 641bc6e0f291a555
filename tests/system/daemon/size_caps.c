/* What keeps disk and memory bounded, however many kernels come. `make soak` measures the effect.
 */
#include <glob.h>

#include "cache/key.h"
#include "cache/store/store.h"
#include "tests/system/cache_helpers.h"

#define KERNELS (is_long_run() ? 100000 : 10000)

static void insert_kernel(struct db *db, int number, struct slice deps, struct slice outputs) {
    char name[32];
    text_format(name, sizeof name, "k%d.cu", number);
    struct compile_request request = {.compiler = {"lib", "builtins", "id", "13.0"},
                                      .name = name,
                                      .cwd = "",
                                      .pwd = "",
                                      .source = ""};
    struct digest key = key_of(&request);
    struct entry *entry = entry_new(&key, 0, 1, block_copy(deps), block_copy(outputs));
    struct entry_origin origin = {&request, .why.reason = REASON_NEW};
    label_make(&request, NULL, &origin.label);
    entry_table_insert(db, entry, &origin);
    entry_unref(entry);
}

/* Compiling them would take an hour, so they are one small result under many names. */
static void fill_store(void) {
    struct buffer deps = BUFFER_UP_TO(KIB), outputs = BUFFER_UP_TO(KIB);
    struct error err;
    deps_encode(&deps, &(struct dep_set){0});
    outputs_encode(&outputs, &(struct outputs){.log = "", .advice = ""});
    ck_assert_int_ge(sodium_init(), 0);
    struct store *store = store_new(&(struct store_options){"cache", "", .max_size = GIB});
    ck_assert_int_eq(store_attach(store), STORE_WRITABLE);
    db_begin(store_db_for_writing(store));
    for (int number = 0; number < KERNELS; number++)
        insert_kernel(store_db_for_writing(store), number, buffer_slice(&deps),
                      buffer_slice(&outputs));
    ck_assert_msg(store_finish(store, "write", NULL, &err), "%s", err.text);
    store_free(store);
    buffer_free(&deps);
    buffer_free(&outputs);
}

/* The directory of PCHs has a budget of its own, and so has the file of orders. */
static void assert_cache_is_within(uint64_t cap) {
    glob_t files;
    remove_tree("cache/pch");
    ck_assert_int_eq(glob("cache/*", GLOB_MARK, NULL, &files), 0);
    uint64_t size = 0, count = 0;
    for (char **path = files.gl_pathv; *path; path++) {
        if (text_after(*path, "cache/orders")) continue;
        ck_assert_uint_le(++count, 4);
        ck_assert_msg((*path)[strlen(*path) - 1] != '/', "%s is a folder", *path);
        if (!strstr(*path, ".lock") && !strstr(*path, ".spare")) size += size_of_file(*path);
    }
    ck_assert_uint_le(size, cap);
    globfree(&files);
}

TEST_LONG(a_store_of_many_kernels_keeps_to_its_cap_in_a_few_files, 1) {
    fill_store();
    uint64_t cap = size_of_cache() + 200 * KIB;
    setenv("KILN_MAX_SIZE", format("%zu", (size_t)cap), 1);
    ck_assert_int_eq(daemon_count("entries"), KERNELS);
    for (int value = 1; value <= 8; value++) {
        struct test_job job = bulky_job(value);
        expect_value(&job, KILN_MISS, value);
        assert_cache_is_within(cap);
    }
    ck_assert_int_gt(daemon_count("evictions"), 0);
    ck_assert_int_gt(daemon_count("entries"), KERNELS / 2);
    RUN_KILN(0, "verify");

    restart_daemon();
    struct test_job newest = bulky_job(8);
    expect_value(&newest, KILN_HIT, 8);
    assert_cache_is_within(cap);
}

/* Odd ones fail to compile. */
static void expect_numbered(int number, kiln_outcome outcome) {
    struct test_job job = {.text = kernel_storing(number % 2 ? format("#error no%d", number) : "",
                                                  format("%d", number))};
    const kiln_result *result = expect(&job, outcome);
    if (number % 2)
        assert_contains(kiln_result_log(result), format("no%d", number));
    else
        ck_assert_int_eq(stored_value(result), number);
}

TEST(the_memory_cache_keeps_to_its_cap) {
    setenv("KILN_MEMORY_SIZE", "32K", 1);
    for (int i = 0; i < 80; i++) {
        expect_numbered(i % 40, i < 40 ? KILN_MISS : KILN_HIT);
        ck_assert_int_le(daemon_count("memory_bytes"), 32 * KIB);
    }
    ck_assert_int_gt(daemon_count("memory_entries"), 0);
    ck_assert_int_lt(daemon_count("memory_entries"), 40);
    RUN_KILN(0, "verify");
}

TEST(the_in_memory_store_keeps_to_the_memory_cap) {
    setenv("KILN_CACHE_PATH", "/proc/no-such-folder", 1);
    setenv("KILN_MEMORY_SIZE", "600K", 1);
    for (int value = 1; value <= 12; value++) {
        struct test_job job = bulky_job(value);
        expect_value(&job, KILN_MISS, value);
    }
    ck_assert_int_gt(daemon_count("entries"), 0);
    ck_assert_int_le(daemon_count("entries"), 6);
}

/* A worker has grown at half of what one compile may take. */
TEST(a_worker_that_has_grown_is_replaced) {
    expect_numbered(0, KILN_MISS);
    pid_t kept = daemon_worker();
    expect_numbered(1, KILN_MISS);
    ck_assert_int_eq(daemon_worker(), kept);
    long resident = json_number(item_of(daemon_stats(), "workers", 0), "resident_bytes");

    restart_daemon();
    setenv("KILN_WORKER_MEMORY", format("%ld", resident * 7 / 5), 1);
    for (int number = 2; number <= 6; number += 2) {
        expect_numbered(number, KILN_MISS);
        ck_assert_int_eq(count_of(daemon_stats(), "workers"), 0);
    }
    RUN_KILN(0, "verify");
}

TEST(another_compilers_worker_takes_an_idle_ones_place) {
    setenv("KILN_WORKERS", "1", 1);
    expect_numbered(1, KILN_MISS);
    for (int version = NVRTC_12_0; version < NVRTC_VERSIONS; version++) {
        pid_t previous = daemon_worker();
        use_nvrtc(version);
        expect_numbered(2 * version, KILN_MISS);
        ck_assert_int_eq(count_of(daemon_stats(), "workers"), 1);
        await_exit(previous);
    }
    RUN_KILN(0, "verify");
}
