/* The program and its libraries, read from memory as the loader has mapped them. */
#pragma once

#include <link.h>

#include "base/elf.h"

/* Valid while the object stays loaded. One that is all zeros has no symbols. */
struct object {
    const char *path; /* "" for the program itself */
    uintptr_t base;
    const Elf64_Phdr *segments;
    size_t segment_count;
    size_t rank;         /* in the order of loading */
    uint64_t generation; /* changes when any object is loaded or unloaded */
};

/* Runs under the drop-in's lock and the loader's. */
typedef bool object_test(const struct object *object, void *context);

/* The first that passes the test. */
bool object_find(object_test *test, void *context, struct object *ret_object);
bool object_at(const void *address, struct object *ret_object);
bool object_named(const char *soname, struct object *ret_object);

/* As object_at, but only if that is NVRTC. */
bool nvrtc_at(const void *address, struct object *ret_nvrtc);

/* The NVRTC that the object was linked to. `version` may be NULL. */
bool nvrtc_linked_by(const struct object *object, const char *version, struct object *ret_nvrtc);

bool object_is_nvrtc(const struct object *object);
bool object_has_build_id(const struct object *object, const struct build_id *id);

/* A function that the object itself defines, or NULL. It searches all the exports in turn. */
void *object_function(const struct object *object, const char *name);

/* Whether it defines a function whose name starts so. */
bool object_exports(const struct object *object, const char *prefix);

/* Whether it defines, or imports, symbols under this version. */
bool object_provides(const struct object *object, const char *version);
bool object_needs(const struct object *object, const char *version);

/* The first import that starts with `prefix` and passes the test, or NULL. `version` is NULL for
 * one that names none. */
const char *object_import(const struct object *object, const char *prefix,
                          bool (*test)(const char *name, const char *version));

/* What the loader has put in the object's slot for an import; NULL if it has no such slot. */
void *object_binding(const struct object *object, const char *name);
