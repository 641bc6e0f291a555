/* What the rest of the library needs of program handles. */
#pragma once

#include "client/lib/source.h"

/* Ends a public call that makes a program. Takes the source; unless `ok`, reports `cause`. */
kiln_status program_from_source(bool ok, struct source *source, struct error *cause,
                                kiln_program **ret_program, kiln_error *err);
kiln_program *program_ref(kiln_program *program);
const struct source *program_source(const kiln_program *program);

/* Returns a new reference to the kernel's result, or NULL. */
kiln_result *program_find_kernel(kiln_program *program, const char *expression);

/* Takes `result`, and returns a reference to the result that the program keeps. Threads that
 * compiled the same kernel at once all get the first one's. */
kiln_result *program_add_kernel(kiln_program *program, const char *expression, kiln_result *result);
