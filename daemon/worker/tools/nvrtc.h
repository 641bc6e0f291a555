/* The one NVRTC of this process, and a single call of it. */
#pragma once

#include "daemon/worker/tools/runner.h"

/* Fails unless what gets loaded has the identity that the client saw. */
bool nvrtc_load(const struct compiler_name *name, struct error *err);
bool nvrtc_has_pch(void);

/* `pch_option` is NULL for a plain compile. */
void nvrtc_compile(const struct compile_request *request, const char *pch_option,
                   struct compilation *ret);
