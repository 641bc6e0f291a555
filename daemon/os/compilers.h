/* The compilers of KILN_COMPILERS. The system service uses no others. A user's daemon prefers them
 * to the path that a client names, which may be a path on another machine. */
#pragma once

#include "proto/limits.h"
#include "proto/tools/compiler.h"

struct compilers {
    size_t count;
    struct compiler *at[LIMIT_COMPILERS];
};

/* Replaces the list with the libraries that `paths` name or hold, and logs what it cannot use. The
 * paths are joined by colons, and are cut up. */
void compilers_find(struct compilers *compilers, char *paths);

/* Returns the compiler with that identity, or NULL. It lasts until the next compilers_find. */
const struct compiler *compilers_match(const struct compilers *compilers,
                                       const struct compiler_name *wanted, struct error *err);
