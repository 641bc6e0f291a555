#pragma once

#include "client/lib/compile.h"

/* `named` overrides KILN_NVJITLINK, and may be NULL. */
bool linker_find(const char *named, struct compiler *ret_linker, struct error *err);

/* As compile_prepare. */
bool link_prepare(const kiln_linkage *given, struct prepared_request *ret_prepared,
                  struct error *err);
