/* How the processes under `kiln run --summary` report to it: each appends one record for each
 * compile to the file that this variable names. */
#pragma once

#include "base/common.h"

#define TALLY_VARIABLE "KILN_TALLY_FILE"

struct summary_record {
    enum { TALLY_HIT, TALLY_COMPILE, TALLY_DIRECT, TALLY_KIND_COUNT } kind;
    uint32_t saved_ms;
};
