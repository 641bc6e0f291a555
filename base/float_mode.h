/* A thread's floating-point mode: rounding, flushing to zero, and traps. <fenv.h> would need libm.
 */
#pragma once

#include "base/common.h"

/* Sets the mode that a new process has, and returns the one before. */
uint64_t float_mode_reset(void);
void float_mode_restore(uint64_t mode);
