/* Buffers and views, case by case. buffer_model.c mixes their calls at random. */
#include <pthread.h>

#include "tests/gpu/driver/control.h"
#include "tests/gpu/helpers.h"

#define COUNTS test_driver_counts()

static CUstream new_stream(void) {
    CUstream stream;
    OK(kiln_device_select(KILN_CURRENT_DEVICE, &err));
    ck_assert(!cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

static const char *trace(void) {
    char *text;
    OK(kiln_buffer_trace(&text, &err));
    const char *kept = format("%s", text);
    free(text);
    return kept;
}

TEST(each_side_is_allocated_on_first_use) {
    kiln_buffer huge = words(TEST_DRIVER_MEMORY), here = words(2), there = words(2);
    ck_assert_str_eq(words_in(here), "0 0");
    ck_assert_uint_eq(COUNTS.calls, 0);
    launch_fill(there, 7, NULL);
    ck_assert_uint_eq(COUNTS.blocks, 1);
    assert_contains(trace(), "untyped[2], 8 B, on device 0\n");
    assert_contains(trace(), "untyped[2], 8 B, on the host\n");
    void *address;
    FAILS(kiln_buffer_device(huge, KILN_READ, NULL, &address, &err), KILN_ENOMEM,
          "cannot allocate 4294967296 bytes on device 0");
}
END_TEST

TEST(only_what_the_other_side_needs_is_copied) {
    kiln_buffer from = buffer_of(4, 4, (unsigned[]){1, 2, 3, 4}), to = words(4);
    for (int i = 0; i < 3; i++) launch_add(from, to, NULL);
    ck_assert(COUNTS.up.bytes == 16 && COUNTS.cleared.bytes == 16 && !COUNTS.host_waits);
    ck_assert_str_eq(words_in(from), "1 2 3 4");
    ck_assert_str_eq(words_in(view_of(to, 1, 1)), "6");
    ck_assert_uint_eq(COUNTS.down.bytes, 4);
    *(unsigned *)on_host(view_of(from, 3, 1), KILN_WRITE) = 100;
    launch_add(from, to, NULL);
    ck_assert_uint_eq(COUNTS.up.bytes, 20);
    ck_assert_str_eq(words_in(to), "4 8 12 112");
}
END_TEST

TEST(a_view_shares_the_storage_and_keeps_it_alive) {
    kiln_buffer buffer = words(6), view = view_of(buffer, 1, 4), inner = view_of(view, 2, 1);
    launch_fill(view, 1, NULL);
    launch_fill(inner, 2, NULL);
    ck_assert_str_eq(words_in(buffer), "0 1 1 2 1 0");
    OK(kiln_buffer_release(buffer, &err));
    OK(kiln_buffer_release(view, &err));
    launch_add(inner, inner, NULL);
    ck_assert_str_eq(words_in(inner), "4");
    OK(kiln_buffer_release(inner, &err));
    ck_assert(!COUNTS.blocks && !COUNTS.events);
}
END_TEST

TEST(a_view_must_lie_within_its_parent) {
    kiln_buffer view = view_of(words(6), 1, 4), other;
    ck_assert_str_eq(words_in(view_of(view, 4, 0)), "");
    FAILS(kiln_buffer_view(view, 4, 1, &other, &err), KILN_EINVAL, "within the buffer's 4");
    FAILS(kiln_buffer_view(view, 5, 0, &other, &err), KILN_EINVAL, "within");
    FAILS(kiln_buffer_view(view, 1, SIZE_MAX, &other, &err), KILN_EINVAL, "within");
    FAILS(kiln_buffer_grow(view, 5, &err), KILN_EINVAL, "a view cannot grow");
}
END_TEST

static void assert_ended(kiln_buffer buffer) {
    const char *words = "released or closed";
    void *address;
    kiln_buffer view;
    kiln_buffer_info info = KILN_BUFFER_INFO_INIT;
    unsigned one = 1;
    FAILS(kiln_buffer_host(buffer, KILN_READ, &address, &err), KILN_EINVAL, words);
    FAILS(kiln_buffer_device(buffer, KILN_READ, NULL, &address, &err), KILN_EINVAL, words);
    FAILS(kiln_buffer_view(buffer, 0, 0, &view, &err), KILN_EINVAL, words);
    FAILS(kiln_buffer_grow(buffer, 9, &err), KILN_EINVAL, words);
    FAILS(kiln_buffer_move(buffer, 1, &err), KILN_EINVAL, words);
    FAILS(kiln_buffer_describe(buffer, &info, &err), KILN_EINVAL, words);
    FAILS(kiln_launch(kernel_in_file(ARITHMETIC, "fill"), row_of(1, NULL),
                      ARGUMENTS(KILN_VALUE(one), KILN_VALUE(one), KILN_BUFFER(buffer, KILN_WRITE)),
                      &err),
          KILN_EINVAL, words);
    FAILS(kiln_buffer_release(buffer, &err), buffer.id ? KILN_EINVAL : KILN_OK, words);
    FAILS(kiln_buffer_close(buffer, &err), buffer.id ? KILN_EINVAL : KILN_OK, words);
}

TEST(use_after_close_is_an_error_through_a_view_too) {
    kiln_buffer buffer = words(4), view = view_of(buffer, 1, 2), released = view_of(buffer, 0, 1);
    OK(kiln_buffer_release(released, &err));
    launch_fill(view, 1, NULL);
    OK(kiln_buffer_close(buffer, &err));
    ck_assert_uint_eq(COUNTS.blocks, 0);
    kiln_buffer successors[] = {words(1), words(1), words(1)};
    kiln_buffer ended[] = {buffer, view, released, {0}, {12345}, {UINT64_MAX}};
    for (size_t i = 0; i < COUNT_OF(ended); i++) assert_ended(ended[i]);
    for (size_t i = 0; i < COUNT_OF(successors); i++)
        ck_assert_str_eq(words_in(successors[i]), "0");
}
END_TEST

TEST(a_buffer_grows_with_its_contents_and_views) {
    kiln_buffer buffer = buffer_of(4, 3, (unsigned[]){1, 2, 3}), view = view_of(buffer, 1, 1);
    launch_fill(view, 9, NULL);
    OK(kiln_buffer_grow(buffer, 5, &err));
    OK(kiln_buffer_grow(buffer, 2, &err));
    ck_assert(COUNTS.within.bytes == 4 && !COUNTS.down.count && COUNTS.blocks == 1);
    launch_add(view, view, NULL);
    ck_assert_str_eq(words_in(buffer), "1 18 3 0 0");
    FAILS(kiln_buffer_grow(buffer, TEST_DRIVER_MEMORY, &err), KILN_ENOMEM, "cannot allocate");
    FAILS(kiln_buffer_grow(buffer, SIZE_MAX, &err), KILN_ELIMIT, "too many");
    ck_assert_str_eq(words_in(buffer), "1 18 3 0 0");
}
END_TEST

TEST(an_empty_buffer_works_and_can_grow) {
    kiln_buffer buffer = words(0);
    void *address;
    OK(kiln_buffer_device(buffer, KILN_READ_WRITE, NULL, &address, &err));
    ck_assert_str_eq(words_in(buffer), "");
    OK(kiln_buffer_grow(buffer, 2, &err));
    launch_add(buffer_of(4, 2, (unsigned[]){1, 2}), buffer, NULL);
    ck_assert_str_eq(words_in(buffer), "1 2");
}
END_TEST

TEST(a_buffer_moves_to_another_device_without_the_host) {
    kiln_array array = KILN_ARRAY_OF(unsigned, 3);
    kiln_buffer buffer;
    OK(kiln_buffer_create(&array, &buffer, &err));
    launch_fill(buffer, 4, NULL);
    OK(kiln_buffer_move(buffer, 1, &err));
    ck_assert(COUNTS.across.bytes == 12 && !COUNTS.down.count && COUNTS.blocks == 1);
    kiln_buffer_info info = KILN_BUFFER_INFO_INIT;
    OK(kiln_buffer_describe(buffer, &info, &err));
    ck_assert(info.device == 1 && info.count == 3 && info.element_size == 4);
    ck_assert_str_eq(info.type, "unsigned");
    FAILS(kiln_buffer_move(buffer, 2, &err), KILN_EINVAL, "no device 2");
    ck_assert_str_eq(words_in(buffer), "4 4 4");
}
END_TEST

TEST(a_buffer_wraps_host_memory_that_stays_the_callers) {
    unsigned mine[] = {1, 2};
    kiln_array array = KILN_ARRAY_OF(unsigned, 2);
    array.host = mine;
    kiln_buffer buffer;
    OK(kiln_buffer_create(&array, &buffer, &err));
    launch_add(buffer, buffer, NULL);
    ck_assert_ptr_eq(on_host(buffer, KILN_READ), mine);
    FAILS(kiln_buffer_grow(buffer, 3, &err), KILN_EINVAL, "wraps your memory");
    launch_fill(buffer, 9, NULL);
    OK(kiln_buffer_close(buffer, &err));
    ck_assert(mine[0] == 2 && mine[1] == 4 && !COUNTS.queued);
}
END_TEST

TEST(a_buffer_wraps_device_memory_that_stays_the_callers) {
    CUdeviceptr mine;
    OK(kiln_device_select(1, &err));
    ck_assert(!cuMemAlloc(&mine, 8) && !cuMemsetD8Async(mine, 1, 8, NULL));
    kiln_array array = KILN_ARRAY_OF(unsigned, 2);
    memcpy(&array.device, &mine, sizeof mine);
    kiln_buffer buffer;
    OK(kiln_buffer_create(&array, &buffer, &err));
    launch_fill(view_of(buffer, 1, 1), 5, new_stream());
    ck_assert_str_eq(words_in(buffer), "16843009 5");
    FAILS(kiln_buffer_move(buffer, 0, &err), KILN_EINVAL, "wraps memory on device 1");
    OK(kiln_buffer_close(buffer, &err));
    ck_assert_uint_eq(((unsigned *)test_driver_bytes(mine))[1], 5);

    array.device = &array;
    FAILS(kiln_buffer_create(&array, &buffer, &err), KILN_EINVAL, "not an address on a device");
    ck_assert_str_eq(trace(), "");
}
END_TEST

TEST(work_in_many_streams_is_ordered_without_the_host_waiting) {
    enum { READERS = 12 };
    kiln_buffer shared = words(1), sums[READERS];
    launch_fill(shared, 3, new_stream());
    for (size_t i = 0; i < READERS; i++) launch_add(shared, sums[i] = words(1), new_stream());
    launch_fill(shared, 4, new_stream());
    ck_assert_uint_eq(COUNTS.host_waits, 0);
    ck_assert_str_eq(words_in(shared), "4");
    for (size_t i = 0; i < READERS; i++) ck_assert_str_eq(words_in(sums[i]), "3");
}
END_TEST

/* Each launch differs in one way from a repeat that has nothing to do. */
TEST(a_repeat_sees_what_has_changed) {
    CUstream first = new_stream(), second = new_stream();
    kiln_buffer from = words(2), to = words(2), copy = words(2);
    launch_fill(from, 1, first);
    launch_add(from, to, first);
    launch_add(from, to, second);
    ck_assert_str_eq(words_in(to), "2 2");
    on_host(to, KILN_READ_WRITE);
    launch_add(to, copy, second);
    launch_add(to, to, second); /* the host has it too */
    ck_assert_str_eq(words_in(to), "4 4");

    launch_fill(from, 2, second);
    *(unsigned *)on_host(view_of(from, 1, 1), KILN_WRITE) = 3;
    launch_fill(copy, 0, second);
    launch_add(from, copy, second); /* the host has a part */
    ck_assert_str_eq(words_in(copy), "2 3");

    launch_fill(to, 5, first);
    OK(kiln_stream_forget(first, &err));
    launch_add(to, copy, first);
    launch_fill(to, 6, first); /* its stream has only read it */
    ck_assert_str_eq(words_in(to), "6 6");

    launch_fill(to, 7, first);
    launch_add(to, copy, second);
    launch_fill(to, 8, first); /* another stream reads it */
    ck_assert_str_eq(words_in(to), "8 8");
    ck_assert_str_eq(words_in(copy), "14 15");
}
END_TEST

TEST_EACH(a_stream_that_is_forgotten_from_any_device_can_be_destroyed, 2) {
    CUstream stream = new_stream();
    kiln_buffer buffer = words(1);
    launch_fill(buffer, 3, stream);
    OK(kiln_device_select(_i, &err));
    OK(kiln_stream_forget(stream, &err));
    OK(kiln_device_select(0, &err));
    ck_assert(!cuStreamDestroy(stream));
    launch_add(buffer, buffer, new_stream());
    ck_assert_str_eq(words_in(buffer), "6");
}
END_TEST

static kiln_buffer one, totals[2];

static void *count_up(void *context) {
    for (int i = 0; i < 100; i++) {
        launch_add(one, totals[0], CU_STREAM_PER_THREAD);
        launch_add(one, totals[1], CU_STREAM_PER_THREAD);
        kiln_buffer own = view_of(totals[i % 2], 0, 1);
        test_driver_advance((unsigned)i);
        OK(kiln_buffer_release(own, &err));
    }
    return context;
}

TEST(threads_share_buffers_from_their_own_streams) {
    one = buffer_of(4, 1, (unsigned[]){1});
    launch_add(one, totals[0] = words(1), NULL);
    launch_add(one, totals[1] = words(1), NULL);
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, count_up, NULL), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++) pthread_join(threads[i], NULL);
    ck_assert_str_eq(words_in(totals[0]), "401");
    ck_assert_str_eq(words_in(totals[1]), "401");
}
END_TEST

static void *fill_with_7(void *buffer) {
    launch_fill(*(kiln_buffer *)buffer, 7, CU_STREAM_PER_THREAD);
    return NULL;
}

TEST(growing_waits_for_another_threads_own_stream) {
    kiln_buffer buffer = words(1);
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, fill_with_7, &buffer), 0);
    pthread_join(thread, NULL);
    OK(kiln_buffer_grow(buffer, 2, &err));
    ck_assert_str_eq(words_in(buffer), "7 0");
}
END_TEST

static void *use_until_closed(void *view) {
    void *address;
    kiln_status status;
    while (!(status =
                 kiln_buffer_device(*(kiln_buffer *)view, KILN_READ_WRITE, NULL, &address, &err))) {
    }
    FAILS(status, KILN_EINVAL, "released or closed");
    return NULL;
}

TEST(a_buffer_may_be_closed_while_another_thread_uses_it) {
    for (int i = 0; i < 100; i++) {
        kiln_buffer buffer = words(4), view = view_of(buffer, 1, 1);
        pthread_t thread;
        ck_assert_int_eq(pthread_create(&thread, NULL, use_until_closed, &view), 0);
        while (!COUNTS.blocks) sched_yield();
        OK(kiln_buffer_close(buffer, &err));
        pthread_join(thread, NULL);
        ck_assert_uint_eq(COUNTS.blocks, 0);
    }
}
END_TEST

TEST(the_trace_lists_what_is_live_and_who_made_it) {
    kiln_array array = KILN_ARRAY_OF(float, 512);
    const char *origin = format("%s:%d", __FILE__, __LINE__ - 1);
    kiln_buffer buffer;
    OK(kiln_buffer_create(&array, &buffer, &err));
    kiln_buffer view = view_of(buffer, 8, 4);
    assert_contains(trace(), format("float[512], 2.0 KiB, from %s\n", origin));
    assert_contains(trace(), "  buffer [0, 512), made by ");
    assert_contains(trace(), "  view [8, 12), made by ");
    assert_contains(trace(), "tests/gpu+0x");
    OK(kiln_buffer_release(buffer, &err));
    ck_assert(strstr(trace(), origin) && !strstr(trace(), "  buffer ["));
    OK(kiln_buffer_release(view, &err));
    ck_assert_str_eq(trace(), "");
}
END_TEST

TEST(a_wrong_array_or_access_is_refused) {
    kiln_buffer buffer;
    void *address;
    FAILS(kiln_buffer_create(NULL, &buffer, &err), KILN_EINVAL, "the array is NULL");
    FAILS(kiln_buffer_create(&(kiln_array){.size = sizeof(kiln_array)}, &buffer, &err), KILN_EINVAL,
          "element_size");
    FAILS(kiln_buffer_create(&(kiln_array)KILN_ARRAY_OF(double, -1), &buffer, &err), KILN_ELIMIT,
          "too many");
    FAILS(kiln_buffer_host(words(1), 0, &address, &err), KILN_EINVAL, "KILN_READ");
    FAILS(kiln_buffer_device(words(1), 4, NULL, &address, &err), KILN_EINVAL, "KILN_READ");
    FAILS(kiln_buffer_describe(words(1), &(kiln_buffer_info){0}, &err), KILN_EINVAL, "INFO_INIT");
}
END_TEST
