#pragma once

#include "client/lib/source.h"
#include "proto/message.h"

/* As kiln_compile: there may be a result even on failure. */
bool compile_source(const struct source *source, struct text_list expressions,
                    kiln_result **ret_result, struct error *err);
