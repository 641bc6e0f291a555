/* What the GPU library's tests share, whichever driver they run on. */
#pragma once

#include <kiln_gpu.h>

#include "tests/support/harness.h"

extern _Thread_local kiln_error err;

#define OK(call) status_is(call, KILN_OK, "", __FILE__, __LINE__)
#define FAILS(call, status, words) status_is(call, status, words, __FILE__, __LINE__)
void status_is(kiln_status got, kiln_status wanted, const char *words, const char *file, int line);

#define ARGUMENTS(...) \
    (kiln_argument[]){__VA_ARGS__}, sizeof((kiln_argument[]){__VA_ARGS__}) / sizeof(kiln_argument)

#define ARITHMETIC TEST_SOURCE "/tests/gpu/kernels/arithmetic.h"
#define CALLERS TEST_SOURCE "/tests/gpu/kernels/callers.h"

/* The kernels stay valid until the test ends. */
kiln_kernel *kernel_of(const kiln_source *source, const char *name);
kiln_kernel *kernel_in_text(const char *text, const char *name);
kiln_kernel *kernel_in_file(const char *path, const char *name);

/* The shape stays valid until this thread's next call. */
const kiln_shape *row_of(uint64_t threads, void *stream);

/* The buffer gets a copy of `values`, unless that is NULL. */
kiln_buffer buffer_of(size_t element_size, size_t count, const void *values);
kiln_buffer words(size_t count);
kiln_buffer view_of(kiln_buffer buffer, size_t offset, size_t count);
void *on_host(kiln_buffer buffer, kiln_access access);

/* The kernels of ARITHMETIC, on all of `to`. */
void launch_fill(kiln_buffer to, unsigned value, void *stream);
void launch_add(kiln_buffer from, kiln_buffer to, void *stream);

/* The words as text, such as "0 7 7". */
const char *words_in(kiln_buffer buffer);
