/* The store, short of memory or with writes that fail. Entries are known by a number, which gives
 * all their content. */
#include <unistd.h>

#include "cache/bundle/bundle.h"
#include "cache/db/copy.h"
#include "cache/db/eviction.h"
#include "cache/db/verify.h"
#include "cache/key.h"
#include "cache/store/store.h"
#include "tests/sweeps/sweep.h"

#define FILE_PATH "cache/" STORE_FILE_NAME
#define BUNDLE "shipped.kiln"

/* The store starts with the first three, and the bundle has the next two. */
enum { PINNED, OLDEST, NEWEST, SHIPPED, SHIPPED_TOO, FRESH, LATER, SAMPLE_COUNT };

static struct store_sample {
    struct compile_request request;
    struct entry *entry;
    struct buffer files;
} samples[SAMPLE_COUNT];

static struct slice first_file, bundle;
static struct store_options options;
static const char *mounted = "";
static bool may_evict;

/* Thousands of stores are made and deleted, which a busy disk is slow at. */
static char memory_dir[] = "/dev/shm/kiln-test-XXXXXX";
static bool is_in_memory;

static const char *noise(uint64_t seed, size_t size) {
    char *text = (char *)repeat('x', size);
    for (char *at = text; *at; at++) *at = (char)(1 + random_below(&seed, 255));
    return text;
}

static void make_sample(int number) {
    struct store_sample *sample = &samples[number];
    const char *header = format("#define V %d\n", number / 2);
    sample->request = (struct compile_request){.compiler = {"", "", "", "13.0"},
                                               .name = "k.cu",
                                               .cwd = "",
                                               .pwd = "",
                                               .source = format("// %d\n", number)};
    sample->files = BUFFER_UP_TO(KIB);
    buffer_u32(&sample->files, 1);
    file_answer_encode(&sample->files, &(struct file_answer){.content = slice_of_text(header)});

    struct buffer deps = BUFFER_UP_TO(KIB), outputs = BUFFER_UP_TO(MIB);
    struct dep dep = {
        .path = "v.h", .kind = DEP_CONTENT, .digest = digest_of(slice_of_text(header))};
    deps_encode(&deps, &(struct dep_set){1, &dep});
    outputs_encode(&outputs,
                   &(struct outputs){.log = noise((uint64_t)number, 10 * KIB), .advice = ""});
    struct digest key = key_of(&sample->request);
    sample->entry =
        entry_new(&key, 0, 1, block_copy(buffer_slice(&deps)), block_copy(buffer_slice(&outputs)));
    buffer_free(&deps);
    buffer_free(&outputs);
}

static bool put(struct store *store, int number) {
    const struct store_sample *sample = &samples[number];
    struct entry_origin origin = {&sample->request, .why = {REASON_NEW}};
    struct buffer evicted = BUFFER_UP_TO(KIB);
    file_answers_decode(buffer_slice(&sample->files), &origin.files);
    label_make(origin.request, NULL, &origin.label);
    bool stored = store_put(store, sample->entry, &origin, &evicted);
    buffer_free(&evicted);
    return stored;
}

enum finding { ABSENT, RIGHT, WRONG };

static enum finding find(struct store *store, int number) {
    const struct entry *wanted = samples[number].entry;
    struct entry_array list = {0};
    struct store_search search = {0};
    store_load(store, &wanted->key, (struct slice){0}, &search, &list);
    enum finding finding = list.count ? RIGHT : ABSENT;
    if (search.found_damage) finding = WRONG;
    if (list.count &&
        !slice_equals(block_slice(list.entries[0]->outputs), block_slice(wanted->outputs)))
        finding = WRONG;
    entry_array_clear(&list);
    return finding;
}

static bool keep_program(struct store *store, const char *definition) {
    struct buffer evicted = BUFFER_UP_TO(KIB);
    bool ok = store_register(store, "p", slice_of_text(definition), &evicted, &(struct error){0});
    buffer_free(&evicted);
    return ok;
}

static bool program_is(struct store *store, const char *definition) {
    struct block *found = store_open_program(store, "p", &(struct error){0});
    bool is_that = slice_equals(block_slice(found), slice_of_text(definition));
    block_unref(found);
    return is_that;
}

static struct slice bytes_of(const char *path) {
    return (struct slice){(const uint8_t *)get_file(path), size_of_file(path)};
}

static void make_bundle(void) {
    struct store *store = store_new(&(struct store_options){"builder", "", .max_size = GIB});
    struct buffer bytes = BUFFER_UP_TO(MIB);
    struct temp_bundle spool;
    struct error err;
    ck_assert(put(store, SHIPPED) && put(store, SHIPPED_TOO) && keep_program(store, "theirs"));
    ck_assert(temp_bundle_create(&spool, ".", &err) && temp_bundle_open_new(&spool, &err));
    struct copier copier = {&spool.db, .with_texts = true};
    struct db *from = store_db_for_writing(store);
    ck_assert(copy_entry(&copier, from, 1) && copy_entry(&copier, from, 2) &&
              copy_programs(&copier, from) && temp_bundle_read(&spool, &bytes, &err));
    put_bytes(BUNDLE, buffer_slice(&bytes));
    bundle = bytes_of(BUNDLE);
    buffer_free(&bytes);
    temp_bundle_close(&spool);
    store_free(store);
}

static void prepare(void) {
    is_in_memory = mkdtemp(memory_dir) && chdir(memory_dir) == 0;
    ck_assert_int_ge(sodium_init(), 0);
    for (int number = 0; number < SAMPLE_COUNT; number++) make_sample(number);
    make_bundle();
    options = (struct store_options){"cache", "", .max_size = GIB, .fallback_max_size = MIB};
    struct store *store = store_new(&options);
    ck_assert(put(store, PINNED) && put(store, OLDEST) && put(store, NEWEST));
    ck_assert(keep_program(store, "old"));
    entry_table_set_pinned(store_db_for_writing(store), 1, true);
    store_free(store);
    first_file = bytes_of(FILE_PATH);
}

static void refuse_flaw(void *context, const struct entry_row *row, const char *flaw) {
    (void)context, (void)row;
    ck_abort_msg("after call %d: %s", trial_number(), flaw);
}

static void check_and_reset(void) {
    struct store *store = store_new(&(struct store_options){"cache", "", .max_size = GIB});
    ck_assert_int_eq(store_attach(store), STORE_WRITABLE);
    struct verifier verifier = {store_db_for_writing(store), .report = refuse_flaw};
    for (struct verify_cursor state = {0}; state.phase != VERIFY_DONE && !verifier.db->error;)
        verify_step(&verifier, &state);
    ck_assert_msg(!verifier.db->error, "after call %d: %s", trial_number(), verifier.db->why);
    ck_assert_msg(!store_summarize(store).damaged_path, "call %d sets it aside", trial_number());
    if (first_file.size) {
        ck_assert_int_eq(find(store, PINNED), RIGHT);
        ck_assert(may_evict || (find(store, OLDEST) == RIGHT && find(store, NEWEST) == RIGHT));
        ck_assert(program_is(store, "old") || program_is(store, "new"));
    }
    ck_assert_int_eq(find(store, SHIPPED), find(store, SHIPPED_TOO));
    store_free(store);
    unlink(FILE_PATH);
    if (first_file.size) put_bytes(FILE_PATH, first_file);
}

static void sweep_store(void (*trial)(void), int round) {
    sweep_run((struct fault_sweep){trial, check_and_reset}, round);
    ck_assert_int_eq(chdir(test_dir()), 0);
    if (is_in_memory) remove_tree(memory_dir);
}

static struct store *attached(void) {
    struct store *store = store_new(&options);
    store_set_client(store, mounted, &(struct keyring){0});
    ck_assert_int_eq(store_attach(store), STORE_WRITABLE);
    return store;
}

static void assert_store_still_works(struct store *store) {
    ck_assert(put(store, LATER));
    ck_assert_int_eq(find(store, LATER), RIGHT);
    store_free(store);
}

static void open_and_close(void) {
    faults_begin();
    struct store *store = store_new(&options);
    enum store_state state = store_attach(store);
    ck_assert(faults_end() || state == STORE_WRITABLE);
    ck_assert(put(store, LATER) && store_attach(store) == STORE_WRITABLE);
    faults_begin();
    store_free(store);
    faults_end();
}

TEST_LONG(a_store_is_made, ROUNDS_THROUGH(FULL_DISK)) {
    prepare();
    first_file.size = 0;
    remove_tree("cache");
    sweep_store(open_and_close, _i);
}

TEST_LONG(a_store_is_opened_and_closed, ROUNDS_THROUGH(FULL_DISK)) {
    prepare();
    sweep_store(open_and_close, _i);
}

static void put_fresh(void) {
    struct store *store = attached();
    faults_begin();
    bool stored = put(store, FRESH);
    ck_assert(faults_end() || stored);
    enum finding fresh = find(store, FRESH);
    ck_assert(fresh == RIGHT || (fresh == ABSENT && !stored));
    ck_assert(!may_evict || !stored || find(store, OLDEST) == ABSENT);
    assert_store_still_works(store);
}

TEST_LONG(an_entry_is_put, ROUNDS_THROUGH(FULL_DISK)) {
    prepare();
    sweep_store(put_fresh, _i);
}

TEST_LONG(an_entry_evicts_another, ROUNDS_THROUGH(FULL_DISK)) {
    prepare();
    options.max_size = first_file.size + DB_PAGE_SIZE;
    may_evict = true;
    sweep_store(put_fresh, _i);
}

static void load_entry_and_program(void) {
    struct store *store = attached();
    int number = *mounted ? SHIPPED : NEWEST;
    struct error err = {0};
    faults_begin();
    enum finding finding = find(store, number);
    struct block *program = *mounted ? NULL : store_open_program(store, "p", &err);
    ck_assert(faults_end() ? finding != WRONG : finding == RIGHT);
    ck_assert_msg(err.code != ERROR_NOT_FOUND && !strstr(err.text, "damaged"), "%s", err.text);
    block_unref(program);
    ck_assert_int_eq(find(store, number), RIGHT);
    assert_store_still_works(store);
}

TEST_LONG(an_entry_and_a_program_are_loaded, ROUNDS_THROUGH(NO_MEMORY)) {
    prepare();
    sweep_store(load_entry_and_program, _i);
}

TEST_LONG(a_bundle_is_mounted, ROUNDS_THROUGH(NO_MEMORY)) {
    prepare();
    mounted = BUNDLE;
    sweep_store(load_entry_and_program, _i);
}

static void register_anew(void) {
    struct store *store = attached();
    faults_begin();
    bool kept = keep_program(store, "new");
    ck_assert(faults_end() || kept);
    ck_assert(program_is(store, kept ? "new" : "old"));
    ck_assert(keep_program(store, "new"));
    assert_store_still_works(store);
}

TEST_LONG(a_program_is_registered, ROUNDS_THROUGH(FULL_DISK)) {
    prepare();
    sweep_store(register_anew, _i);
}

/* The daemon's steps. A refusal for damage needs a copy that failed with no fault to blame. */
static bool import(struct store *store, struct error *err) {
    struct temp_bundle spool;
    struct copier copier = {store_db_chain(store)->at[0], .with_texts = true, .resets_usage = true};
    bool whole = temp_bundle_create(&spool, "cache", err) &&
                 temp_bundle_write(&spool, bundle, err) && temp_bundle_open_written(&spool, err);
    db_begin(copier.to);
    if (whole) {
        whole = copy_entry(&copier, &spool.db, 1) && copy_entry(&copier, &spool.db, 2) &&
                copy_programs(&copier, &spool.db) && !spool.db.error;
        if (!whole && spool.db.error != DB_FAILED && !copier.to->error)
            error_set(err, ERROR_INVALID, "it is damaged");
    }
    if (!whole) db_rollback(copier.to);
    temp_bundle_close(&spool);
    return store_finish(store, "write", NULL, err) && whole;
}

static void import_bundle(void) {
    struct store *store = attached();
    struct error err = {0};
    faults_begin();
    bool imported = import(store, &err);
    ck_assert(faults_end() || imported);
    ck_assert_msg(!strstr(err.text, "damaged"), "%s", err.text);
    for (int number = SHIPPED; number <= SHIPPED_TOO; number++)
        ck_assert_int_eq(find(store, number), imported ? RIGHT : ABSENT);
    assert_store_still_works(store);
}

TEST_LONG(a_bundle_is_imported, ROUNDS_THROUGH(FULL_DISK)) {
    prepare();
    sweep_store(import_bundle, _i);
}

static void count_flaw(void *count, const struct entry_row *row, const char *flaw) {
    (void)row, (void)flaw;
    ++*(int *)count;
}

static void repair(void) {
    struct store *store = attached();
    struct buffer deleted = BUFFER_UP_TO(KIB);
    int flaws = 0;
    struct verifier verifier = {store_db_for_writing(store), &deleted, count_flaw, &flaws, {0}};
    faults_begin();
    db_begin(verifier.db);
    for (struct verify_cursor state = {0}; state.phase != VERIFY_DONE && !verifier.db->error;)
        verify_step(&verifier, &state);
    bool finished = store_finish(store, "write", &deleted, &(struct error){0});
    ck_assert(faults_end() || finished);
    ck_assert(!finished || !flaws);
    buffer_free(&deleted);
    assert_store_still_works(store);
}

TEST_LONG(a_repair_takes_nothing_that_is_sound, ROUNDS_THROUGH(NO_MEMORY)) {
    prepare();
    sweep_store(repair, _i);
}

static void put_in_memory(void) {
    struct store *store = store_new(&options);
    faults_begin();
    bool stored = put(store, FRESH);
    ck_assert(faults_end() || stored);
    assert_store_still_works(store);
}

TEST_LONG(the_in_memory_store_takes_an_entry, ROUNDS_THROUGH(NO_MEMORY)) {
    prepare();
    options.dir = "";
    sweep_store(put_in_memory, _i);
}
