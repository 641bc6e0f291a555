/* The checks of `kiln doctor`. */
#pragma once

#include "client/cli/query.h"

enum severity { SEVERITY_OK, SEVERITY_NOTE, SEVERITY_WARNING, SEVERITY_FAILURE };

struct doctor {
    struct report *report;
    const cJSON *stats; /* NULL if no daemon answers */
    size_t failures;
};

/* `fix` may be NULL. */
PRINTF_LIKE(5)
void add_finding(struct doctor *doctor, const char *check, enum severity severity, const char *fix,
                 const char *format, ...);

/* The compiler, its headers, the linker and the driver. */
void check_tools(struct doctor *doctor);
