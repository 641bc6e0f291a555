/* The checks of `kiln doctor`. */
#pragma once

#include "client/cli/ask.h"

enum verdict { VERDICT_OK, VERDICT_NOTE, VERDICT_WARNING, VERDICT_FAILURE };

struct visit {
    struct report *report;
    const cJSON *stats; /* NULL if no daemon answers */
    size_t failures;
};

/* `fix` may be NULL. */
PRINTF_LIKE(5)
void finding(struct visit *visit, const char *check, enum verdict verdict, const char *fix,
             const char *format, ...);

/* The compiler, its headers, the linker and the driver. */
void check_tools(struct visit *visit);
