#pragma once

#include "base/common.h"

/* Only address space, until it is used. The default of 256 MiB is too small for CUB on 13.5, and
 * changing the size later would void every precompiled header. */
#define PCH_HEAP_SIZE GIB
