/* Who may call the library. Both refusals stand in for a deadlock, so they come before any lock. */
#pragma once

#include "base/error.h"

bool caller_is_allowed(struct error *err);

/* For the thread that answers kernels: the driver may be waiting for the kernel that waits for it.
 */
void caller_forbid_this_thread(void);
