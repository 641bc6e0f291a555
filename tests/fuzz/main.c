/* fuzzer --target=NAME [libFuzzer's arguments]
 * fuzzer --target=NAME --seeds=DIRECTORY    writes the seeds, and prints the short run's length */
#include <stdio.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/log.h"
#include "tests/fuzz/fuzz.h"

struct fuzz_target *fuzz_targets;

static const struct fuzz_target *chosen;
static struct buffer buffers[64];
static char *texts[16], path[32];
static size_t buffer_count, text_count;

void fuzz_fail(const char *property, const char *file, int line) {
    fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, property);
    abort();
}

struct buffer *temp_buffer(void) {
    REQUIRE(buffer_count < COUNT_OF(buffers));
    buffers[buffer_count] = BUFFER_UP_TO(GIB);
    return &buffers[buffer_count++];
}

char *take_text(struct slice *input, char separator) {
    REQUIRE(text_count < COUNT_OF(texts));
    const uint8_t *end = memchr(input->at, separator, input->size);
    size_t length = end ? (size_t)(end - input->at) : input->size, taken = length + (end != NULL);
    texts[text_count] = must(strndup((const char *)input->at, length));
    *input = (struct slice){input->at + taken, input->size - taken};
    return texts[text_count++];
}

static void remove_temp_file(void) {
    unlink(path);
}

const char *temp_path(void) {
    if (!*path) atexit(remove_temp_file);
    text_format(path, sizeof path, "input-%d", getpid());
    return path;
}

static struct buffer seeds[64];
static size_t seed_count;

struct buffer *seed(void) {
    REQUIRE(seed_count < COUNT_OF(seeds));
    seeds[seed_count] = BUFFER_UP_TO(MIB);
    return &seeds[seed_count++];
}

void seed_texts(const char *const items[]) {
    while (*items) buffer_append_string(seed(), *items++);
}

static void make_seeds(const char *dir) {
    chosen->make_seeds();
    for (size_t i = 0; i < seed_count; i++) {
        char name[PATH_MAX];
        text_format(name, sizeof name, "%s/seed-%zu", dir, i);
        REQUIRE(file_replace(name, buffer_slice(&seeds[i]), &(struct error){0}));
    }
    printf("%u\n", chosen->runs);
}

int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerInitialize(const int *argc, char ***argv) {
    const char *name = *argc > 1 ? text_after((*argv)[1], "--target=") : NULL;
    const char *dir = *argc > 2 ? text_after((*argv)[2], "--seeds=") : NULL;
    for (const struct fuzz_target *each = fuzz_targets; each && name; each = each->next)
        if (text_equals(each->name, name)) chosen = each;
    if (!chosen) {
        log_line("the first argument must be --target=NAME, with a name from tests/fuzz/");
        exit(EXIT_FAILURE);
    }
    REQUIRE(sodium_init() >= 0);
    if (!dir) return 0;
    make_seeds(dir);
    exit(EXIT_SUCCESS);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    chosen->run((struct slice){bytes, size});
    while (buffer_count) buffer_free(&buffers[--buffer_count]);
    while (text_count) free(texts[--text_count]);
    return 0;
}
