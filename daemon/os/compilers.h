/* A daemon's own compilers. The service has no others; a personal daemon prefers them to the path
 * that a client names, which may be another machine's. */
#pragma once

#include "proto/limits.h"
#include "proto/tools/compiler.h"

struct compilers {
    size_t count;
    struct compiler *at[LIMIT_COMPILERS];
};

/* Replaces them with the libraries that `paths` name or hold, and logs what it cannot use. The
 * paths are joined by colons, and are cut up. */
void compilers_find(struct compilers *compilers, char *paths);

/* The one with that identity, until the next compilers_find; or NULL. */
const struct compiler *compilers_match(const struct compilers *compilers,
                                       const struct compiler_name *wanted, struct error *err);
