#pragma once

#include "client/lib/compile.h"

struct linker {
    char library[PATH_MAX], identity[sizeof(struct build_id)];
};

/* `named` overrides KILN_NVJITLINK, and may be NULL. */
bool linker_find(const char *named, struct linker *ret_linker, struct error *err);

/* As compile_prepare. */
bool link_prepare(const kiln_linkage *given, struct errand *ret_errand, struct error *err);
