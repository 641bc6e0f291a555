/* Each compile's line in KILN_LOG, and its record for `kiln run --summary`. A failure to write
 * either is ignored. */
#pragma once

#include "client/lib/result.h"

/* Under `kiln run --summary`, each process appends one record for each compile to the file that
 * this variable names. */
#define SUMMARY_FILE_VARIABLE "KILN_TALLY_FILE"

struct summary_record {
    enum { SUMMARY_HIT, SUMMARY_COMPILE, SUMMARY_DIRECT, SUMMARY_KIND_COUNT } kind;
    uint32_t saved_ms;
};

/* `note` may be NULL. */
void compile_log_served(const char *name, int64_t start_ns, const kiln_result *result,
                        const char *note);
void compile_log_direct(const char *name, int64_t start_ns, int status, const char *why);
