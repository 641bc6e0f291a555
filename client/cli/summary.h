/* The line that ends `kiln run --summary`. */
#pragma once

#include "base/error.h"

/* Makes the tally file, and names it in the environment. */
bool summary_begin(struct error *err);

/* Each removes the file. */
void summary_print(bool as_json);
void summary_abandon(void);
