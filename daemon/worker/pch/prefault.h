/* Has fresh pages brought in on another core, ahead of their use. In a virtual machine, each huge
 * page can take milliseconds. */
#pragma once

#include "base/common.h"

/* Returns at once, and replaces any earlier range. It changes no byte, and the range may be
 * unmapped at any time. For one thread. */
void prefault(uint8_t *start, size_t size);
