/* Just enough ELF to name a shared library without loading it. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

struct build_id {
    char hex[2 * 32 + 1];
    uint64_t address; /* of its bytes, from where the library is loaded */
};

/* Reads a 64-bit library's build id and, unless `symbol_names` is NULL, appends its dynamic
 * string table. */
bool elf_identify(const char *path, struct build_id *ret_id, struct buffer *symbol_names,
                  struct error *err);
