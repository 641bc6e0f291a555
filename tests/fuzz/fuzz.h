/* Fuzz targets, which register themselves and share one program:
 *
 *     static void hello_seeds(void) {
 *         hello_encode(seed(), &(struct hello){1, "0.1", "host"});
 *     }
 *
 *     FUZZ(hello, 20000) {
 *         if (hello_decode(input, &hello)) REQUIRE(...);
 *     }
 *
 * `runs` is for the short run, in which each should take a few seconds at most. */
#pragma once

#include <stdlib.h>

#include "base/text.h"
#include "tests/fuzz/sample.h"

struct fuzz_target {
    const char *name;
    unsigned runs;
    void (*make_seeds)(void);
    void (*run)(struct slice input);
    struct fuzz_target *next;
};

extern struct fuzz_target *fuzz_targets;

#define FUZZ(name, runs)                                                                   \
    static void fuzz_##name(struct slice input);                                           \
    __attribute__((constructor)) static void enlist_##name(void) {                         \
        static struct fuzz_target target = {#name, runs, name##_seeds, fuzz_##name, NULL}; \
        target.next = fuzz_targets;                                                        \
        fuzz_targets = &target;                                                            \
    }                                                                                      \
    static void fuzz_##name(struct slice input)

#define REQUIRE(property) ((property) ? (void)0 : fuzz_fail(#property, __FILE__, __LINE__))
_Noreturn void fuzz_fail(const char *property, const char *file, int line);

/* An empty buffer, whose content will be a seed. */
struct buffer *seed(void);

#define SEED_TEXTS(...) seed_texts((const char *const[]){__VA_ARGS__, NULL})
void seed_texts(const char *const items[]);

/* These two return memory that stays valid until the input has been run. */
struct buffer *temp_buffer(void);

/* Takes the bytes up to the first `separator`, or all, off the front. They come as a string that
 * has no room to spare, so that the sanitizer sees any read past its end. */
char *take_text(struct slice *input, char separator);

/* For the readers that take a path. It is in the working directory, and deleted at exit. */
const char *temp_path(void);
