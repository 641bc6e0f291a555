/* Variables such as KILN_TEST_SEED, which make another or a longer run of a random test. */
#pragma once

#include <stdlib.h>

static inline const char *from_environment(const char *name, const char *otherwise) {
    const char *value = getenv(name);
    return value ? value : otherwise;
}

static inline unsigned long number_from_environment(const char *name, const char *otherwise) {
    return strtoul(from_environment(name, otherwise), NULL, 10);
}
