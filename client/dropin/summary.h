/* How the processes under `kiln run --summary` report to it: each appends one record for each
 * compile to the file that this variable names. */
#pragma once

#include "base/common.h"

#define SUMMARY_FILE_VARIABLE "KILN_TALLY_FILE"

struct summary_record {
    enum { SUMMARY_HIT, SUMMARY_COMPILE, SUMMARY_DIRECT, SUMMARY_KIND_COUNT } kind;
    uint32_t saved_ms;
};
