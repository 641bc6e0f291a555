/* NVRTC and nvJitLink read some environment variables once, when they are loaded, and the drop-in
 * does not see that moment. So it serves a program only while the variables have the values that
 * the program started with. */
#pragma once

#include "base/error.h"

/* Looks at the variables, and remembers a change even if the program undoes it. */
void variables_sample(void);

bool variables_are_unchanged(struct error *err);
