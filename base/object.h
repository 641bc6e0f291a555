/* A program or a library, read from memory as the loader has mapped it. */
#pragma once

#include <link.h>

#include "base/elf.h"

/* Valid while the object stays loaded. An object of all zeros has no symbols. */
struct object {
    const char *path; /* "" for the program itself */
    uintptr_t base;
    const Elf64_Phdr *segments;
    size_t segment_count;
    size_t load_order;
    uint64_t generation; /* changes when any object is loaded or unloaded */
};

static inline void *pointer_to(uintptr_t address) {
    return (void *)address; /* NOLINT(performance-no-int-to-ptr): ELF has only numbers */
}

/* For a callback of dl_iterate_phdr. It leaves `load_order` 0. */
struct object object_of(const struct dl_phdr_info *info);

/* Its own soname or "", and that of the nth library that it needs or NULL. */
const char *object_soname(const struct object *object);
const char *object_needed(const struct object *object, size_t n);

bool object_contains(const struct object *object, uintptr_t address, size_t size);

/* A worker loads a library's file, so the file must be the build that this process has mapped. */
bool object_is_build(const struct object *object, const struct build_id *id, struct error *err);

/* A function that the object itself defines, or NULL. It searches all the exports in turn. */
void *object_function(const struct object *object, const char *name);

/* The name of the exported function that starts at `address`, or NULL. */
const char *object_function_name(const struct object *object, const void *address);

/* Whether it defines a function whose name starts with `prefix`. */
bool object_exports(const struct object *object, const char *prefix);

/* Whether it defines, or imports, symbols under this version. */
bool object_provides(const struct object *object, const char *version);
bool object_needs(const struct object *object, const char *version);

/* The first import that starts with `prefix` and passes the test, or NULL. `version` is NULL for
 * an import that names no version. */
const char *object_import(const struct object *object, const char *prefix,
                          bool (*test)(const char *name, const char *version, const void *context),
                          const void *context);

/* For a copy from elf_make_private. */
void object_run_deferred_constructors(const struct object *object);

/* A word that the loader fills with the address of an import. */
struct import_slot {
    const char *name, *version; /* as for object_import */
    void **address;
    bool is_variable; /* the program's own, and not in the loader's table */
};

/* The first such word that passes the test. */
bool object_find_import_slot(const struct object *object,
                             bool (*test)(const struct import_slot *slot, void *context),
                             void *context, struct import_slot *ret_slot);

/* What the loader has put in the object's slot for an import; NULL if it has no such slot. */
void *object_import_target(const struct object *object, const char *name);
