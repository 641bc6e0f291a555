/* What the rest of the library needs of program handles. */
#pragma once

#include "client/lib/source.h"

/* Takes the source, even on failure. */
kiln_program *program_new(struct source *source, struct error *err);
kiln_program *program_ref(kiln_program *program);
const struct source *program_source(const kiln_program *program);

/* A held result, or NULL. */
kiln_result *program_find_kernel(kiln_program *program, const char *expression);

/* Takes `result`, and returns the one that the program keeps, held: of threads that compiled the
 * same kernel at once, all get the first one's. */
kiln_result *program_add_kernel(kiln_program *program, const char *expression, kiln_result *result);
