/* The NVRTC that a request is for, and the headers that came with it. NVRTC's files are only read
 * here, to name them, and not loaded. */
#pragma once

#include "proto/tools/compiler.h"

struct toolkit {
    struct compiler nvrtc;
    struct list_builder include_options;

    uint64_t choice_hash;        /* of the path that was named, or of what steers the search */
    char library_path[PATH_MAX]; /* as found, before symlinks are resolved */
    struct toolkit *next;

    /* Hashes of each file's status when it was last identified, which a new mount changes. */
    _Atomic uint64_t library_status, builtins_status;
};

/* `named` overrides KILN_NVRTC, and may be NULL. The files are checked on every call. What is
 * returned lasts as long as the process, and only its statuses change. NULL on failure. */
const struct toolkit *toolkit_find(const char *named, struct error *err);

/* As toolkit_find, but ignores KILN_NVRTC, and does not advise setting it. */
const struct toolkit *toolkit_at(const char *library, struct error *err);

bool toolkit_builtins_are_unchanged(const struct toolkit *toolkit);
