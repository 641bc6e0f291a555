/* The line that ends `kiln run --summary`. */
#pragma once

#include "base/error.h"

/* Makes the tally file, and names it in the environment. */
bool summary_begin(struct error *err);

/* Each removes the file. NVRTC is not missed in a command that never `started`. */
void summary_print(bool started);
void summary_abandon(void);
