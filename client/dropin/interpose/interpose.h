/* Wraps a tool's library, whichever copy of it a caller would have reached: by dlsym (dlsym.c) or
 * by linking (linked.c). This directory knows a tool only by its row. */
#pragma once

#include <stdatomic.h>

#include "client/dropin/interpose/objects.h"

/* For the path that dlsym takes while a sanitizer is starting, and cannot yet be called. */
#define BEFORE_SANITIZERS __attribute__((no_sanitize("address", "thread", "undefined")))

/* A register that holds an argument. The first also takes the result. */
union word {
    void *pointer;
    int integer;
    size_t size;
};

/* A function that passes through Kiln. The tool gives `role` and `kind` their meaning. A function
 * that the tool's row does not list has the name "" and role 0. */
struct function {
    const char *name;
    unsigned role, kind;
};

/* One way in which linked callers name a tool's functions: under this symbol version, and with
 * these affixes around the names that the tool's row lists. */
struct spelling {
    const char *version, *before, *after;
};

/* For a row's list, from the list in its functions.h. */
#define SPELLING(version, before, after) {version, #before, #after},

struct symbol_name {
    char text[96];
};

struct symbol_name spelling_apply(const struct spelling *spelling, const char *name);

/* One function of one loaded copy of a tool. */
struct binding {
    struct interposed_tool *tool;
    const struct function *function;
    void *real;
};

enum { PASS_ON = -1 };

/* Each list ends with an item of zeros. */
struct interposed_tool {
    const char *const *prefixes;      /* of its exports' names */
    const char *soname_prefix;        /* wheels that bundle a library put a hash after it */
    const struct function *functions; /* every release defines the first, in some spelling */
    const struct spelling *spellings;
    const char *const *unwrapped; /* functions that are right whoever compiled */
    const char *const *probes;    /* some of those, which linked callers tend to import */
    int missing_status;           /* of a call to a function that the library lacks */

    /* Called when dlsym has found one of the tool's functions. May be NULL. */
    void (*on_dlsym)(void);
    /* Whether this copy has compiled in this process. May be NULL. */
    bool (*has_compiled)(const struct object *library);
    /* The library that made the handle in a call's arguments; NULL if that is not known. */
    const struct object *(*owner)(const struct function *function, const union word *words);
    /* Returns the call's status, or PASS_ON to have the real function take the call. */
    int (*call)(struct binding binding, const union word *words);

    /* Kept by linked.c. */
    atomic_bool knows_interposer;
    struct object interposer;
    _Atomic uint64_t checked_generation;
};

/* For a name with one of the tool's prefixes. NULL if the function is unwrapped. */
const struct function *tool_function(const struct interposed_tool *tool, const char *name);

/* The library's own function of that name, in any spelling; or NULL. */
void *tool_library_function(const struct interposed_tool *tool, const struct object *library,
                            const char *name);

bool object_is_tool(const struct object *object, const struct interposed_tool *tool);

/* As object_at, but only if that object is a copy of the tool. */
bool tool_library_at(const struct interposed_tool *tool, const void *address,
                     struct object *ret_library);

/* The copy of the tool that the object was linked to. `version` may be NULL. */
bool tool_library_linked_by(const struct interposed_tool *tool, const struct object *object,
                            const char *version, struct object *ret_library);

/* The loader's functions that the drop-in wraps. It wraps dlopen only in attach.c. */
enum loader_function {
    LOADER_DLSYM,
    LOADER_DLADDR,
    LOADER_DLADDR1,
    LOADER_DLOPEN,
    LOADER_FUNCTION_COUNT
};
extern const char *const loader_function_names[LOADER_FUNCTION_COUNT];

/* The definition after Kiln's, which may be another library's wrapper. */
void *dlsym_next(enum loader_function function);

/* Sets what dlsym_next returns, by searching the loaded objects after Kiln. A drop-in that was not
 * preloaded comes after those definitions, and so searches `from_start`. */
void dlsym_choose_next(bool from_start);

/* Searches what is global, after Kiln. It clears dlerror, and `version` may be NULL. */
void *dlsym_global(const char *name, const char *version);

/* Finds what the caller's dlsym would without Kiln, and binds one of the first `slot_count` slots
 * to that very function. False if dlsym's own answer is to be given. */
#define MAX_SLOTS 1024
bool dlsym_bind(struct interposed_tool *tool, const void *caller, void *handle, const char *name,
                size_t slot_count, size_t *ret_slot);
extern struct binding lookup_slots[MAX_SLOTS];

/* Takes the slot that has this binding, or else a free one. The caller holds the drop-in's lock. */
bool lookup_slot_take(struct binding wanted, size_t slot_count, size_t *ret_slot);

/* Set once a caller has been left with a real function that should have been wrapped. */
extern const char *_Atomic why_a_caller_is_unwrapped;
#define NO_FREE_SLOT "too many copies of NVRTC or nvJitLink are loaded"

/* The function that the loader would have given a linked caller; NULL if there is none. `owner` is
 * as the tool's `owner` returns it. */
void *linked_resolve(struct interposed_tool *tool, const char *name, const char *version,
                     const void *caller, const struct object *owner);

/* Whether Kiln may answer in place of this function, for a handle that `owner` made. It may not if
 * some caller could take the handle straight to the real library, which would find it unused. */
bool binding_can_be_served(struct binding binding, const struct object *owner,
                           struct object *ret_library, struct error *err);
