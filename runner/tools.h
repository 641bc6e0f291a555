/* What runner.c and the file of each tool have in common. */
#pragma once

#include "runner/runner.h"

typedef struct runner *runner_new_fn(const struct tool_library *library, struct error *err);
runner_new_fn nvrtc_runner_new, nvjitlink_runner_new;

/* A tool's pair of functions that give one output. */
struct output_getter {
    int (*size)(void *handle, size_t *ret_size);
    int (*copy)(void *handle, char *out);
};

/* An absent output, which has size 0 or 1 or whose getter fails, leaves `out` empty. False if the
 * output exists but cannot be copied. */
static inline bool output_getter_copy(const struct output_getter *getter, void *handle,
                                      struct buffer *out) {
    size_t size = 0;
    if (!getter->size || !getter->copy || getter->size(handle, &size) != 0 || size <= 1)
        return true;
    /* nvJitLink may write a NUL that the size omits, or count one that it does not write. */
    uint8_t *bytes = buffer_reserve(out, size + 1);
    if (!bytes) return false;
    bytes[size - 1] = '\0';
    if (getter->copy(handle, (char *)bytes) != 0) return false;
    out->size += size;
    return true;
}
