/* The side files that the daemon keeps beside a store. */
#include "cache/order.h"
#include "cache/stat_cache.h"
#include "tests/fuzz/fuzz.h"

#define PROGRAM 1

static const uint8_t two_steps[2 * (DIGEST_SIZE + 16)] = {1, [DIGEST_SIZE] = 2};

static void orders_seeds(void) {
    orders_add((struct slice){0}, PROGRAM, (struct slice){two_steps, sizeof two_steps / 2}, seed());
}

/* Whatever the file held, it then starts the program's orders with the new steps. */
FUZZ(orders, 20000) {
    struct buffer *out = temp_buffer();
    bool has_changed = orders_add(input, PROGRAM, (struct slice){two_steps, sizeof two_steps}, out);
    struct reader file = reader_of(has_changed ? buffer_slice(out) : input);
    struct slice steps;
    REQUIRE(orders_next(&file, PROGRAM, &steps));
    REQUIRE(slice_starts_with(steps, (const char *)two_steps, sizeof two_steps));
}

static void statuses_seeds(void) {
    struct stat_cache cache = {0};
    stat_cache_put(&cache, &(struct stat_cache_read){0}, 1,
                   &(struct file_answer){.flags = FILE_SETTLED}, &(struct digest){0});
    stat_cache_encode(&cache, seed());
    stat_cache_clear(&cache);
}

/* What was read once is written and read back unchanged. */
FUZZ(statuses, 20000) {
    struct buffer *saved[2] = {temp_buffer(), temp_buffer()};
    for (size_t i = 0; i < COUNT_OF(saved); i++) {
        struct stat_cache cache = {0};
        stat_cache_decode(&cache, i ? buffer_slice(saved[0]) : input);
        stat_cache_encode(&cache, saved[i]);
        stat_cache_clear(&cache);
    }
    REQUIRE(slice_equals(buffer_slice(saved[0]), buffer_slice(saved[1])));
}
