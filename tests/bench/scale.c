/* A store of 100,000 entries, against one of 1,000. Compiling them would take an hour, so they are
 * copies of one result, each under a request of its own and with a set of headers. */
#include <stdlib.h>

#include "base/log.h"
#include "cache/key.h"
#include "cache/store/store.h"
#include "client/lib/compile.h"
#include "client/lib/result.h"
#include "tests/bench/bench.h"

#define KERNELS_A_PROGRAM 10
#define HEADER_SETS 100
#define HEADERS_A_SET 8

static const int sizes[2] = {100000, 1000};
static const char *const names[2] = {"100,000 entries", "1,000 entries"};
static kiln_result *model;

/* It lasts until the next. */
static struct bench_kernel nth_kernel(int number) {
    static char name[32], text[1024], expression[64];
    struct bench_kernel kernel = kernel_named("plain");
    text_format(name, sizeof name, "program%d.cu", number / KERNELS_A_PROGRAM);
    text_format(text, sizeof text, "%s// %s\n", kernel.source.text, name);
    text_format(expression, sizeof expression, "axpy<float, %d>", number % KERNELS_A_PROGRAM);
    kernel.source.name = name;
    kernel.source.text = text;
    kernel.expression = expression;
    return kernel;
}

static struct {
    struct block *deps;
    struct buffer files;
} header_sets[HEADER_SETS];

static void make_header_set(int number) {
    static char paths[HEADERS_A_SET][32];
    struct dep deps[HEADERS_A_SET];
    struct buffer encoded = BUFFER_UP_TO(MIB), *files = &header_sets[number].files;
    struct error err;
    *files = BUFFER_UP_TO(MIB);
    buffer_u32(files, HEADERS_A_SET);
    for (uint32_t i = 0; i < HEADERS_A_SET; i++) {
        text_format(paths[i], sizeof paths[i], "set%d-%u.h", number, i);
        struct slice text = slice_of_text(paths[i]);
        require(file_replace(paths[i], text, &err), err.text);
        deps[i] = (struct dep){.path = paths[i],
                               .kind = DEP_CONTENT,
                               .same_as = i,
                               .size = text.size,
                               .mtime_s = DEP_UNTIMED,
                               .digest = digest_of(text)};
        file_answer_encode(files, &(struct file_answer){.content = text});
    }
    deps_encode(&encoded, &(struct dep_set){HEADERS_A_SET, deps});
    header_sets[number].deps = block_copy(buffer_slice(&encoded));
    buffer_free(&encoded);
}

static int set_of(int number) {
    return number / KERNELS_A_PROGRAM % HEADER_SETS;
}

static struct entry *entry_for(const struct compile_request *request, int number) {
    struct outputs outputs = model->outputs;
    struct buffer encoded = BUFFER_UP_TO(MIB);
    struct digest key = key_of(request);
    outputs.log = format("%d", number);
    outputs_encode(&encoded, &outputs);
    struct entry *entry = entry_new(&key, 0, 30, block_ref(header_sets[set_of(number)].deps),
                                    block_copy(buffer_slice(&encoded)));
    buffer_free(&encoded);
    return must(entry);
}

/* With a side, as the daemon commits a miss; else within the caller's transaction. */
static void insert(struct store *store, int number, struct bench_side *side) {
    struct bench_kernel kernel = nth_kernel(number);
    struct list_builder expressions = LIST_BUILDER_UP_TO(KIB);
    struct source source;
    struct prepared_request prepared_request;
    struct compile_request request;
    struct error err;
    list_add(&expressions, kernel.expression);
    require(
        source_import(&kernel.source, &source, &err) &&
            compile_prepare(&source, toolkit, list_built(&expressions), &prepared_request, &err),
        err.text);
    request_decode(buffer_slice(&prepared_request.payload), &request);
    struct entry *entry = entry_for(&request, number);
    struct entry_origin origin = {&request, .why.reason = REASON_NEW};
    file_answers_decode(buffer_slice(&header_sets[set_of(number)].files), &origin.files);
    label_make(&request, NULL, &origin.label);
    int64_t start_ns = clock_monotonic_ns();
    if (side)
        store_put(store, entry, &origin, &BUFFER_UP_TO(0));
    else
        entry_table_insert(store_db_for_writing(store), entry, &origin);
    add_sample_since(side, start_ns);
    entry_unref(entry);
    prepared_request_free(&prepared_request);
    source_free(&source);
    list_builder_free(&expressions);
}

static void print_pair(const char *work, struct bench_side sides[2]) {
    print_work(work, at_most(median_ns(&sides[0]) / median_ns(&sides[1]), "a store of 1,000", 1.5));
    print_side(&sides[0]);
    print_side(&sides[1]);
}

#define PAIR                  \
    {                         \
        {.name = names[0]}, { \
            .name = names[1]  \
        }                     \
    }

static void measure_inserts(void) {
    struct bench_side sides[2] = PAIR;
    struct store *stores[2];
    struct error err;
    for (int i = 0; i < 2; i++) {
        stores[i] = store_new(&(struct store_options){names[i], "", .max_size = 5 * GIB});
        require(store_attach(stores[i]) == STORE_WRITABLE, "cannot make a store");
        db_begin(store_db_for_writing(stores[i]));
        for (int number = 0; number < sizes[i]; number++) insert(stores[i], number, NULL);
        require(store_finish(stores[i], "write", NULL, &err), err.text);
        store_shrink(stores[i]);
    }
    for (int turn = 0; turn < 300; turn++)
        for (int i = 0; i < 2; i++) insert(stores[i], sizes[i] + turn, &sides[i]);
    for (int i = 0; i < 2; i++) {
        require(!store_summarize(stores[i]).failures, "an insert failed");
        store_free(stores[i]);
    }
    print_pair("insert, by the store's own call", sides);
}

/* The step is prime to both sizes, so that no entry comes twice. */
static void time_scattered(int which, int nth, struct bench_side *side) {
    struct bench_kernel kernel = nth_kernel((int)((int64_t)nth * 7919 % sizes[which]));
    time_kiln(&kernel, KILN_HIT, side);
}

static void measure_lookups(void) {
    struct bench_side starts[2] = PAIR, stored[2] = PAIR, resident[2] = PAIR;
    for (int turn = 0; turn < 21; turn++) {
        for (int i = 0; i < 2; i++) {
            use_cache(names[i]);
            time_scattered(i, 0, &starts[i]);
            for (int n = 1; n < 500; n++) time_scattered(i, turn * 500 + n, &stored[i]);
            for (int n = 1; n < 500; n++) time_scattered(i, turn * 500 + n, &resident[i]);
            stop_daemon();
        }
    }
    print_pair("hit from the store", stored);
    print_pair("hit from memory", resident);
    print_pair("first hit, no daemon running", starts);
}

/* Returns its largest resident size, which is sampled as its output comes. */
static double time_listing_mb(struct bench_side *side) {
    int64_t start_ns = clock_monotonic_ns();
    struct timed_child listing = child_start(ARGV(KILN, "ls"));
    uint64_t largest = 0;
    int lines = 0;
    for (char line[256]; fgets(line, sizeof line, listing.from); lines++) {
        uint64_t bytes = lines % 1000 ? 0 : process_resident_bytes(listing.pid);
        if (bytes > largest) largest = bytes;
    }
    child_finish(&listing);
    add_sample_since(side, start_ns);
    require(lines > sizes[0], "`kiln ls` left entries out");
    return (double)largest / 1e6;
}

static void measure_memory(void) {
    struct bench_side listing = {.name = "kiln ls"};
    double listing_mb = 0;
    use_cache(names[0]);
    for (int n = 0; n < sizes[0]; n++) time_scattered(0, n, NULL);
    for (int turn = 0; turn < 3; turn++) listing_mb = time_listing_mb(&listing);
    double memory_cache_mb = (double)daemon_stat("memory_bytes") / 1e6;
    double rest_mb = (double)daemon_resident_bytes() / 1e6 - memory_cache_mb;
    print_work("listing 100,000 entries", format("in %.0f MB", listing_mb));
    print_side(&listing);
    print_fact("the daemon, after that and a hit on each",
               format("%.1f MB and a memory tier of %.0f MB; under 30 MB: %s", rest_mb,
                      memory_cache_mb, verdict(rest_mb < 30)));
}

void measure_scale(void) {
    struct bench_kernel kernel = kernel_named("plain");
    require(sodium_init() >= 0, "cannot start libsodium");
    model = time_result(&kernel, KILN_MISS, NULL);
    stop_daemon();
    for (int number = 0; number < HEADER_SETS; number++) make_header_set(number);
    measure_inserts();
    measure_lookups();
    measure_memory();
    kiln_result_free(model);
}
