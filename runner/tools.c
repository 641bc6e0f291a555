#include "runner/tools.h"

const char *tool_symbols_bind(const struct tool_symbol *symbols, size_t count,
                              const struct tool_library *library, void *runner) {
    for (size_t i = 0; i < count; i++) {
        void *address = library->find(library->handle, symbols[i].name);
        memcpy((char *)runner + symbols[i].offset, &address, sizeof address);
        if (!address && symbols[i].required) return symbols[i].name;
    }
    return NULL;
}

bool output_getter_copy(const struct output_getter *getter, void *handle, struct buffer *out) {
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
