/* NVRTC reads some variables once, when it is loaded, and the drop-in does not see that moment. So
 * it serves a program only while they have the values that the program started with. */
#pragma once

#include "base/error.h"

/* Looks at them now. A change is remembered, even if the program undoes it. */
void variables_sample(void);

bool variables_are_unchanged(struct error *err);
