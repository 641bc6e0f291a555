#include "proto/names.h"

#include <string.h>

#include "base/fs.h"

#define SHORTEST_BLANK "00000000000000000000000000000000"

size_t name_hash_length(const char *name) {
    size_t length = strspn(name + path_dir_length(name), "0123456789abcdef");
    return length >= strlen(SHORTEST_BLANK) ? length : 0;
}

void name_blank_hash(char *name) {
    memset(name + path_dir_length(name), '0', name_hash_length(name));
}

bool code_holds_blank_hash(const struct outputs *outputs) {
    /* IR is compressed, and could hold anything. */
    return slice_contains(outputs->code[CODE_PTX], SHORTEST_BLANK) ||
           slice_contains(outputs->code[CODE_CUBIN], SHORTEST_BLANK) ||
           outputs->code[CODE_LTOIR].size || outputs->code[CODE_OPTIXIR].size;
}
