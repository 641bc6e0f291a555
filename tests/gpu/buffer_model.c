/* Seeded random calls on buffers, beside a model that knows each word's value and the sides that
 * have it. Every read must see the latest write, and each call must copy just what the model does.
 * KILN_TEST_SEED makes another run. */
#include "tests/gpu/driver/control.h"
#include "tests/gpu/helpers.h"

enum { STORAGES = 3, WINDOWS = 9, MAX_WORDS = 48, DEVICES = 2, STREAMS = 11 };
enum { EPISODES = 150, STEPS = 300 };

static struct model_storage {
    struct word {
        unsigned value;
        bool on_host, on_device, was_written;
    } words[MAX_WORDS];
    int device;
} storages[STORAGES];

/* The first of them are the buffers themselves. */
static struct window {
    kiln_buffer handle;
    struct model_storage *storage;
    unsigned begin, count;
} windows[WINDOWS];

/* What each launch read is folded into a word of plain device memory, which orders nothing. */
static struct {
    CUstream streams[STREAMS];
    CUdeviceptr witnesses;
    unsigned expected[STEPS], launches;
} devices[DEVICES];

static struct driver_counts expected_counts;
static kiln_kernel *stir;
static uint64_t seed;
static int device;

static unsigned pick(unsigned bound) {
    return random_below(&seed, bound);
}

static struct word *words_of(const struct window *window) {
    return window->storage->words + window->begin;
}

static void fetch(const struct window *window, bool to_host) {
    struct copies *last = NULL;
    for (struct word *word = words_of(window); word < words_of(window) + window->count; word++) {
        bool *is_there = to_host ? &word->on_host : &word->on_device;
        struct copies *kind = &expected_counts.down;
        if (!to_host) kind = word->was_written ? &expected_counts.up : &expected_counts.cleared;
        if (!*is_there) {
            kind->count += kind != last; /* neighbours go in one copy */
            kind->bytes += sizeof word->value;
        }
        last = *is_there ? NULL : kind;
        *is_there = true;
    }
}

static void count_device_words(struct model_storage *storage, struct copies *kind) {
    for (size_t i = 0; i < MAX_WORDS; i++) kind->bytes += 4 * storage->words[i].on_device;
}

static void move_to_device(struct model_storage *storage, int target) {
    if (storage->device != target) count_device_words(storage, &expected_counts.across);
    storage->device = target;
}

static void use_on_host(void) {
    const struct window *window = &windows[pick(WINDOWS)];
    kiln_access access = 1 + pick(3);
    unsigned *values = on_host(window->handle, access);
    if (access & KILN_READ) fetch(window, true);
    for (unsigned i = 0; i < window->count; i++) {
        struct word *word = &words_of(window)[i];
        if (access & KILN_READ && values[i] != word->value)
            ck_abort_msg("the host read an old word");
        if (access & KILN_WRITE)
            *word = (struct word){values[i] = pick(1000000), true, false, true};
    }
}

static unsigned fold(unsigned salt, const struct window *window) {
    for (unsigned i = 0; i < window->count; i++)
        salt = salt * 16777619u + words_of(window)[i].value;
    return salt;
}

static void launch(void) {
    const struct window *from = &windows[pick(WINDOWS)], *to = &windows[pick(WINDOWS)];
    unsigned salt = pick(1000000), reads_both = pick(2);
    CUdeviceptr witness = devices[device].witnesses + sizeof salt * devices[device].launches;
    kiln_shape shape = {sizeof shape, .grid = {1}, .block = {1},
                        .stream = devices[device].streams[pick(STREAMS)]};
    kiln_argument source = KILN_BUFFER(from->handle, KILN_READ);
    void *address;
    if (pick(4) == 0) { /* as for another library's kernel */
        OK(kiln_buffer_device(from->handle, KILN_READ, shape.stream, &address, &err));
        source = (kiln_argument)KILN_VALUE(address);
    }
    OK(kiln_launch(stir, &shape,
                   ARGUMENTS(KILN_VALUE(salt), source, KILN_VALUE(from->count),
                             KILN_BUFFER(to->handle, reads_both ? KILN_READ_WRITE : KILN_WRITE),
                             KILN_VALUE(to->count), KILN_VALUE(reads_both), KILN_VALUE(witness)),
                   &err));
    move_to_device(from->storage, device);
    fetch(from, false);
    move_to_device(to->storage, device);
    if (reads_both) fetch(to, false);
    salt = reads_both ? fold(fold(salt, from), to) : fold(salt, from);
    for (unsigned i = 0; i < to->count; i++)
        words_of(to)[i] = (struct word){salt + i, false, true, true};
    devices[device].expected[devices[device].launches++] = salt;
}

static void make_view(unsigned index) {
    const struct window *parent = &windows[pick(index)];
    unsigned offset = pick(parent->count + 1), count = pick(parent->count - offset + 1);
    OK(kiln_buffer_release(windows[index].handle, &err));
    windows[index] = (struct window){view_of(parent->handle, offset, count), parent->storage,
                                     parent->begin + offset, count};
}

static void replace_view(void) {
    make_view(STORAGES + pick(WINDOWS - STORAGES));
}

static void grow(void) {
    struct window *buffer = &windows[pick(STORAGES)];
    unsigned count = (unsigned)min_u64(buffer->count + pick(6), MAX_WORDS);
    OK(kiln_buffer_grow(buffer->handle, count, &err));
    if (count > buffer->count) count_device_words(buffer->storage, &expected_counts.within);
    buffer->count = count;
}

static void change_device(void) {
    const struct window *window = &windows[pick(WINDOWS)];
    int target = (int)pick(DEVICES);
    if (pick(2)) {
        OK(kiln_device_select(device = target, &err));
    } else {
        OK(kiln_buffer_move(window->handle, target, &err));
        move_to_device(window->storage, target);
    }
}

/* The first two are the default streams, and the third waits for the legacy one. */
static void make_stream(unsigned index) {
    CUstream *stream = &devices[device].streams[index];
    if (index < 2)
        *stream = index ? CU_STREAM_PER_THREAD : NULL;
    else
        ck_assert(!cuStreamCreate(stream, index == 2 ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING));
}

static void replace_stream(void) {
    unsigned index = 2 + pick(STREAMS - 2);
    OK(kiln_stream_forget(devices[device].streams[index], &err));
    ck_assert(!cuStreamDestroy(devices[device].streams[index]));
    make_stream(index);
}

static void let_work_run(void) {
    for (unsigned i = pick(8); i; i--) test_driver_advance(pick(1000));
}

static void compare_copies(int episode, int step) {
    struct driver_counts made = test_driver_counts();
#define SAME(field)                                                                            \
    if (made.field != expected_counts.field)                                                   \
    ck_abort_msg("episode %d, step %d: " #field " is %zu, not %zu", episode, step, made.field, \
                 expected_counts.field)
    SAME(up.bytes);
    SAME(up.count);
    SAME(down.bytes);
    SAME(down.count);
    SAME(cleared.bytes);
    SAME(within.bytes);
    SAME(across.bytes);
}

static void begin_episode(void) {
    memset(windows, 0, sizeof windows);
    for (unsigned i = 0; i < STORAGES; i++) {
        for (size_t at = 0; at < MAX_WORDS; at++)
            storages[i].words[at] = (struct word){.on_host = true};
        unsigned count = pick(MAX_WORDS / 2);
        windows[i] = (struct window){words(count), &storages[i], 0, count};
    }
    for (unsigned i = STORAGES; i < WINDOWS; i++) make_view(i);
}

static void end_episode(int episode) {
    for (unsigned i = 0; i < STORAGES; i++) OK(kiln_buffer_close(windows[i].handle, &err));
    for (device = 0; device < DEVICES; device++) {
        OK(kiln_device_select(device, &err));
        ck_assert(!cuCtxSynchronize());
        ck_assert_msg(!memcmp(test_driver_bytes(devices[device].witnesses),
                              devices[device].expected,
                              devices[device].launches * sizeof(unsigned)),
                      "a kernel of episode %d read an old word", episode);
        devices[device].launches = 0;
    }
    device--;
}

TEST(every_read_sees_the_latest_write_and_no_copy_is_needless) {
    static void (*const moves[])(void) = {
        launch,       launch,      launch,        launch,        launch,       launch,
        launch,       launch,      launch,        launch,        use_on_host,  use_on_host,
        use_on_host,  use_on_host, let_work_run,  let_work_run,  let_work_run, replace_view,
        replace_view, grow,        change_device, replace_stream};
    const char *chosen = getenv("KILN_TEST_SEED");
    seed = chosen ? strtoull(chosen, NULL, 10) : 1;
    stir = kernel_in_file(ARITHMETIC, "stir");
    for (device = 0; device < DEVICES; device++) {
        OK(kiln_device_select(device, &err));
        ck_assert(!cuMemAlloc(&devices[device].witnesses, sizeof devices->expected));
        for (unsigned i = 0; i < STREAMS; i++) make_stream(i);
    }
    device--;
    for (int episode = 0; episode < EPISODES; episode++) {
        begin_episode();
        /* Every other one leaves out the last moves, which wait, and so could hide a race. */
        unsigned choices = COUNT_OF(moves) - (episode % 2 ? 3 : 0);
        for (int step = 0; step < STEPS; step++) {
            moves[pick(choices)]();
            compare_copies(episode, step);
        }
        end_episode(episode);
    }
    struct driver_counts made = test_driver_counts();
    ck_assert(made.up.count && made.down.count && made.within.count && made.across.count);
    ck_assert(made.blocks == DEVICES && !made.events);
}
END_TEST
