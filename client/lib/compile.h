#pragma once

#include "client/lib/source.h"
#include "client/lib/toolkit.h"

/* Returns the payload of the daemon's OP_RESULT, or NULL. */
struct block *compile_ask(const struct source *source, const struct toolkit *toolkit,
                          struct text_list expressions, struct error *err);

/* As kiln_compile: there may be a result even on failure. */
bool compile_source(const struct source *source, struct text_list expressions,
                    kiln_result **ret_result, struct error *err);
