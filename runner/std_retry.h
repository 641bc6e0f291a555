/* A source may use a standard name without including its header. Two such uses must compile, and
 * each takes a second run, with Kiln's standard headers and one more option. */
#pragma once

#include "runner/runner.h"

struct std_retry {
    const char *option; /* NULL if a second run would not help */

    /* The option can cause errors of its own. So if the second run fails too, the first one's log
     * is the one to show. */
    bool keeps_first_failure;
};

struct std_retry std_retry_after(const struct compile_request *request,
                                 const struct compilation *first, bool used_std_headers);

/* Leaves the run that counts in `second`, and frees the other. */
void std_retry_choose(struct std_retry retry, struct compilation *first,
                      struct compilation *second);
