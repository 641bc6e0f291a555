/* Each compile's line in KILN_LOG, and its record for `kiln run --summary`. A failure to write
 * either is ignored. */
#pragma once

#include "client/lib/result.h"

/* `note` may be NULL. */
void compile_log_served(const char *name, int64_t start_ns, const kiln_result *result,
                        const char *note);
void compile_log_direct(const char *name, int64_t start_ns, int status, const char *why);
