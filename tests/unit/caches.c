/* The memory cache, the stat cache and the store, without a daemon. */
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cache/memory_cache.h"
#include "cache/stat_cache.h"
#include "cache/store/store.h"
#include "tests/fuzz/sample.h"
#include "tests/support/test.h"

static struct digest key_number(int number) {
    return digest_of(slice_of_text(format("key %d", number)));
}

static const char *noise(int seed_value, size_t size) {
    uint64_t seed = (uint64_t)seed_value;
    char *text = (char *)repeat('x', size);
    for (char *at = text; *at; at++) *at = (char)(1 + random_below(&seed, 255));
    return text;
}

static struct entry *entry_of(int key, const char *header, const char *log) {
    struct buffer deps = BUFFER_UP_TO(KIB), outputs = BUFFER_UP_TO(GIB);
    struct dep dep = {
        .path = "h.h", .kind = DEP_CONTENT, .digest = digest_of(slice_of_text(header))};
    deps_encode(&deps, &(struct dep_set){1, &dep});
    outputs_encode(&outputs, &(struct outputs){.log = log, .advice = ""});
    struct digest digest = key_number(key);
    struct entry *entry = entry_new(&digest, 0, 1, block_copy(buffer_slice(&deps)),
                                    block_copy(buffer_slice(&outputs)));
    buffer_free(&deps);
    buffer_free(&outputs);
    return entry;
}

static void use(struct memory_cache *cache, int key, const char *header, size_t size) {
    struct entry *entry = entry_of(key, header, repeat('x', size));
    memory_cache_put(cache, entry);
    entry_unref(entry);
}

static size_t count_in_memory(const struct memory_cache *cache, int key) {
    struct digest digest = key_number(key);
    return memory_cache_find(cache, &digest)->count;
}

TEST(memory_keeps_the_recently_used_within_its_limit) {
    struct memory_cache cache = {.limit = 350 * KIB};
    static const int order[] = {1, 2, 3, 1, 4};
    for (size_t i = 0; i < COUNT_OF(order); i++) use(&cache, order[i], "", 100 * KIB);
    use(&cache, 5, "", 400 * KIB);
    for (int key = 1; key <= 5; key++)
        ck_assert_uint_eq(count_in_memory(&cache, key), key != 2 && key != 5);
    for (int i = 0; i <= ENTRIES_PER_KEY; i++) use(&cache, 6, format("%d", i), 1);
    ck_assert_uint_eq(count_in_memory(&cache, 6), ENTRIES_PER_KEY);
    ck_assert_uint_le(cache.bytes, cache.limit);
    memory_cache_clear(&cache);
    ck_assert(cache.bytes == 0 && cache.count == 0);
}

TEST(entries_in_memory_share_equal_dependency_sets) {
    struct memory_cache cache = {.limit = MIB};
    struct entry *entries[] = {entry_of(1, "same", ""), entry_of(2, "same", ""),
                               entry_of(3, "other", "")};
    for (size_t i = 0; i < COUNT_OF(entries); i++) memory_cache_put(&cache, entries[i]);
    ck_assert(entries[0]->deps == entries[1]->deps && entries[0]->deps != entries[2]->deps);
    memory_cache_clear(&cache);
    entry_unref(entries[0]);
    ck_assert_str_eq(entries[1]->deps->set.deps[0].path, "h.h");
    entry_unref(entries[1]);
    entry_unref(entries[2]);
}

TEST(the_memo_trusts_only_a_settled_and_identical_status) {
    struct stat_cache stat_cache = {0};
    struct stat_cache_read read = {.scope = 7};
    struct digest digest = key_number(1);
    struct file_answer answer = {.status = {.inode = 1, .ctime_ns = 5}};
    stat_cache_put(&stat_cache, &read, 1000, &answer, &digest);
    ck_assert_ptr_null(stat_cache_get(&stat_cache, 7, 1000, &answer.status));
    answer.flags = FILE_SETTLED;
    stat_cache_put(&stat_cache, &read, 1000, &answer, &digest);
    ck_assert(digest_equals(stat_cache_get(&stat_cache, 7, 1000, &answer.status), &digest));
    ck_assert_ptr_null(stat_cache_get(&stat_cache, 8, 1000, &answer.status));
    ck_assert_ptr_null(stat_cache_get(&stat_cache, 7, 2000, &answer.status));
    struct file_answer elsewhere = {{.inode = 1, .ctime_ns = 6}, .flags = FILE_SETTLED};
    ck_assert_ptr_null(stat_cache_get(&stat_cache, 7, 1000, &elsewhere.status));

    /* Two mounts of one file do not push each other out. */
    stat_cache_put(&stat_cache, &read, 1000, &elsewhere, &digest);
    ck_assert_ptr_nonnull(stat_cache_get(&stat_cache, 7, 1000, &elsewhere.status));
    ck_assert_ptr_nonnull(stat_cache_get(&stat_cache, 7, 1000, &answer.status));

    for (read.scope = 100; read.scope < 100 + STAT_CACHE_MAX_FILES; read.scope++)
        stat_cache_put(&stat_cache, &read, 1000, &answer, &digest);
    ck_assert_ptr_null(stat_cache_get(&stat_cache, 7, 1000, &answer.status));
    stat_cache_clear(&stat_cache);
}

TEST(the_memo_trusts_a_steady_status_from_a_read_that_began_long_after_the_first) {
    struct stat_cache stat_cache = {0};
    struct digest early = key_number(1), late = key_number(2);
    struct file_answer answer = {{.inode = 1}, .flags = FILE_STEADY};
    int64_t settled_ms = 9000 + FILE_SETTLING_MS;
    stat_cache_put(&stat_cache, &(struct stat_cache_read){7, 1000, 9000}, 1000, &answer, &early);
    stat_cache_put(&stat_cache, &(struct stat_cache_read){7, settled_ms - 1, 20000}, 1000, &answer,
                   &early);
    ck_assert_ptr_null(stat_cache_get(&stat_cache, 7, 1000, &answer.status));
    stat_cache_put(&stat_cache, &(struct stat_cache_read){7, settled_ms, 20001}, 1000, &answer,
                   &late);
    ck_assert(digest_equals(stat_cache_get(&stat_cache, 7, 1000, &answer.status), &late));

    /* A slow request's answer may come last. */
    stat_cache_put(&stat_cache, &(struct stat_cache_read){7, 1000, 20002}, 1000, &answer, &early);
    ck_assert(digest_equals(stat_cache_get(&stat_cache, 7, 1000, &answer.status), &late));
    stat_cache_clear(&stat_cache);
}

static struct store *open_store(uint64_t max_size) {
    return store_new(&(struct store_options){"cache", "", .max_size = max_size});
}

static bool put(struct store *store, int key, const char *header, const char *log) {
    struct entry *entry = entry_of(key, header, log);
    struct buffer files = BUFFER_UP_TO(GIB), evicted = BUFFER_UP_TO(MIB);
    buffer_u32(&files, 1);
    file_answer_encode(&files, &(struct file_answer){.content = slice_of_text(header)});
    struct entry_origin origin = {.request = &(struct compile_request){
                                      .compiler = {"", "", "", "13.0"},
                                      .name = "src/it's.cu",
                                      .cwd = "",
                                      .pwd = "",
                                      .source = "source",
                                      .expressions = {1, {(const uint8_t *)"\6\0\0\0k<int>", 11}}}};
    ck_assert(file_answers_decode(buffer_slice(&files), &origin.files));
    label_make(origin.request, NULL, &origin.label);
    bool stored = store_put(store, entry, &origin, &evicted);
    buffer_free(&evicted);
    buffer_free(&files);
    entry_unref(entry);
    return stored;
}

static size_t count_in_store(struct store *store, int key) {
    struct digest digest = key_number(key);
    struct entry_array list = {0};
    struct store_search search = {0};
    store_load(store, &digest, (struct slice){0}, &search, &list);
    ck_assert(!search.found_damage);
    size_t count = list.count;
    entry_array_clear(&list);
    return count;
}

TEST(a_fault_in_a_mounted_bundle_does_not_disown_a_committed_entry) {
    struct buffer bundle = BUFFER_UP_TO(MIB);
    sample_bundle(&bundle, NULL, (struct slice){0});
    sample_write_with_digest("sample.kiln", buffer_slice(&bundle));
    buffer_free(&bundle);
    struct store *store = open_store(GIB);
    store_set_client(store, format("%s/sample.kiln", test_dir()), &(struct keyring){0});
    const struct db_chain *db_chain = store_db_chain(store);
    struct db *mounted = db_chain->at[db_chain->count - 1];
    ck_assert_ptr_nonnull(mounted->mount_path);

    db_set_error(mounted, DB_FAILED, "disk I/O error");
    ck_assert(put(store, 1, "header", ""));
    ck_assert_uint_eq(count_in_store(store, 1), 1);
    store_free(store);
}

static int64_t ask_closed_store(const char *sql) {
    struct db db;
    db_open(&db, "cache/" STORE_FILE_NAME, DB_READ);
    int64_t answer = db_run(&db, sql);
    ck_assert_msg(!db.error, "%s", db.why);
    db_close(&db);
    return answer;
}

TEST(one_store_holds_the_lock_and_the_next_gets_it_after) {
    struct store *first =
                     store_new(&(struct store_options){"cache", "/first.sock", .max_size = GIB}),
                 *second = open_store(GIB);
    put(first, 1, "", "");
    /* This opens and closes the lock file, which would release a POSIX lock. */
    ck_assert(text_after(get_file("cache/kiln.lock"), "/first.sock\n"));
    ck_assert_int_eq(store_attach(second), STORE_BUSY);
    ck_assert_uint_eq(count_in_store(second, 1), 0);
    store_free(first);
    ck_assert_uint_eq(count_in_store(second, 1), 1);
    store_free(second);
    ck_assert_int_eq(ask_closed_store("SELECT label = 'it''s.k<int>' FROM entries"), 1);
}

TEST(blobs_are_shared_and_go_with_their_last_user) {
    struct store *store = open_store(GIB);
    for (int key = 0; key < 20; key++) put(store, key, noise(0, 100 * KIB), format("%d", key));
    store_free(store);
    ck_assert_uint_lt(size_of_file("cache/" STORE_FILE_NAME), 240 * KIB);
    ck_assert_int_eq(ask_closed_store("SELECT count(*) FROM headers"), 1);

    store = open_store(1);
    struct buffer evicted = BUFFER_UP_TO(MIB);
    store_trim(store, &evicted);
    ck_assert_uint_eq(evicted.size, 20 * DIGEST_SIZE);
    buffer_free(&evicted);
    store_free(store);
    ck_assert_int_eq(
        ask_closed_store("SELECT (SELECT count(*) FROM blobs) + (SELECT count(*) FROM parts)"
                         " + (SELECT count(*) FROM headers)"),
        0);
    ck_assert_uint_lt(size_of_file("cache/" STORE_FILE_NAME), 96 * KIB);
}

TEST(an_entry_that_is_put_again_keeps_its_headers_and_its_pin) {
    struct store *store = open_store(GIB);
    put(store, 1, "header", "first");
    entry_table_set_pinned(store_db_for_writing(store), 1, true);
    ck_assert(put(store, 1, "header", "second"));
    store_free(store);
    ck_assert_int_eq(ask_closed_store("SELECT sum(size) FROM headers JOIN blobs ON blob = id"), 6);
    ck_assert_int_eq(ask_closed_store("SELECT count(*) = 1 AND pinned FROM entries"), 1);
}

TEST(a_key_keeps_a_bounded_number_of_entries) {
    struct store *store = open_store(GIB);
    for (int i = 0; i < ENTRIES_PER_KEY + 3; i++) put(store, 1, format("%d", i), "");
    store_free(store);
    ck_assert_int_eq(ask_closed_store("SELECT count(*) FROM entries"), ENTRIES_PER_KEY);
}

TEST(an_entry_larger_than_the_cap_evicts_nothing) {
    struct store *store = open_store(200 * KIB);
    put(store, 1, "", "small");
    put(store, 2, "", noise(2, 300 * KIB));
    ck_assert(count_in_store(store, 1) == 1 && count_in_store(store, 2) == 0);
    struct store_summary summary = store_summarize(store);
    assert_contains(summary.note.text, "larger than KILN_MAX_SIZE");
    ck_assert_uint_le(summary.bytes, 200 * KIB);
    store_free(store);
}

TEST(a_failed_write_loses_only_its_own_entry) {
    struct store *store = open_store(GIB);
    put(store, 1, "", "small");
    signal(SIGXFSZ, SIG_IGN);
    ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){MIB, RLIM_INFINITY}), 0);
    put(store, 2, "", noise(2, 4 * MIB));
    put(store, 3, "", "small again");
    for (int key = 1; key <= 3; key++) ck_assert_uint_eq(count_in_store(store, key), key != 2);
    store_free(store);
    ck_assert_int_eq(ask_closed_store("SELECT integrity_check = 'ok' FROM pragma_integrity_check"),
                     1);
}

TEST(no_flipped_bit_gives_a_wrong_entry) {
    struct store *store = open_store(GIB);
    struct entry *wanted = entry_of(1, "header", noise(1, 3 * KIB));
    put(store, 1, "header", noise(1, 3 * KIB));
    store_free(store);
    struct slice file = {(const uint8_t *)get_file("cache/" STORE_FILE_NAME),
                         size_of_file("cache/" STORE_FILE_NAME)};
    uint64_t seed = 10;
    int misses = 0;
    for (int round = 0; round < 300; round++) {
        uint8_t *byte, mask = (uint8_t)(1U << random_below(&seed, 8));
        do byte = (uint8_t *)file.at + random_below(&seed, (uint32_t)file.size);
        while (!*byte);
        *byte ^= mask;
        put_bytes("cache/" STORE_FILE_NAME, file);
        *byte ^= mask;

        struct entry_array list = {0};
        store = open_store(GIB);
        store_load(store, &wanted->key, (struct slice){0}, &(struct store_search){0}, &list);
        if (list.count)
            ck_assert(
                digest_equals(&list.entries[0]->id, &wanted->id) &&
                slice_equals(block_slice(list.entries[0]->outputs), block_slice(wanted->outputs)));
        misses += list.count == 0;
        entry_array_clear(&list);
        store_free(store);
    }
    ck_assert_int_gt(misses, 50);
    entry_unref(wanted);
}

static const char *const mistaken_statements[] = {
    "SELEKT 1",
    "SELECT no_such_function(id) FROM entries",
    "SELECT no_such_column FROM entries",
    "SELECT abs(-9223372036854775808)",
    "INSERT INTO totals VALUES ('hits', NULL)",
    "UPDATE entries SET id = 'text'",
    "COMMIT",
};

TEST_EACH(a_mistake_in_our_sql_is_not_damage, COUNT_OF(mistaken_statements)) {
    struct store *store = open_store(GIB);
    put(store, 1, "", "");
    struct error err;
    db_run(store_db_for_writing(store), mistaken_statements[_i]);
    ck_assert(!store_finish(store, "write", NULL, &err));
    assert_contains(err.text, "rejected a statement of Kiln's");
    ck_assert_ptr_null(store_summarize(store).damaged_path);
    ck_assert_uint_eq(count_in_store(store, 1), 1);
    ck_assert(put(store, 2, "", ""));
    store_free(store);
}

static const char *const changes_that_break_a_write[] = {
    "DROP TABLE gone",
    "ALTER TABLE blobs RENAME data TO other",
    "CREATE TRIGGER refuse BEFORE INSERT ON blobs BEGIN SELECT raise(ABORT, 'no'); END",
    "INSERT INTO parts VALUES (2, 0, 1)",
};

TEST_EACH(a_statement_that_fails_because_the_file_changed_is_damage,
          COUNT_OF(changes_that_break_a_write)) {
    struct store *store = open_store(GIB);
    put(store, 1, "", "");
    db_run(store_db_for_writing(store), changes_that_break_a_write[_i]);
    ck_assert(store_finish(store, "write", NULL, &(struct error){0}));
    ck_assert(!put(store, 2, "", "other"));
    ck_assert_ptr_nonnull(store_summarize(store).damaged_path);
    ck_assert(put(store, 2, "", "other"));
    store_free(store);
}
