/* The variables that put a program under Kiln: what `kiln run` sets and `kiln env` prints. */
#pragma once

#include "base/error.h"

/* Adds Kiln to the variables in this process's environment. Returns their names, which are static
 * and end with NULL, or NULL on failure. */
const char *const *preload_set_variables(struct error *err);
