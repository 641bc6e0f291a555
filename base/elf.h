/* Just enough ELF to name a shared library without loading it, and to find a cubin's sections. */
#pragma once

#include <elf.h>

#include "base/bytes.h"
#include "base/error.h"

/* A 64-bit ELF image, in memory or in a file. Its bytes are not trusted. */
struct elf {
    int fd; /* -1 if the image is `bytes` */
    struct slice bytes;
    Elf64_Ehdr header;
};

/* The header is zero, and so lists no sections, unless the bytes start with a whole one. */
struct elf elf_in_memory(struct slice bytes);

/* False if the section's header is outside the image. */
bool elf_section(const struct elf *elf, size_t index, Elf64_Shdr *ret);

/* These two are for an image in memory. A section that is not all there has no bytes. */
bool elf_contains(const struct elf *elf, uint64_t offset, uint64_t size);
struct slice elf_section_bytes(const struct elf *elf, size_t index);

struct build_id {
    char hex[2 * 32 + 1];
    uint64_t address; /* of its bytes, from where the library is loaded */
};

/* Reads a 64-bit library's build id and, unless `symbol_names` is NULL, appends its dynamic
 * string table. */
bool elf_identify(const char *path, struct build_id *ret_id, struct buffer *symbol_names,
                  struct error *err);

/* A tag that the loader ignores, in place of DT_INIT or DT_INIT_ARRAY. */
#define DT_DEFERRED(tag) (DT_LOOS + 0x4b00 + (tag))

/* Edits a copy of a library. No dlopen of the original's soname then finds the copy, the copy's
 * calls of its own functions stay in it, and loading it does not run its constructors. */
bool elf_make_private(int fd);
