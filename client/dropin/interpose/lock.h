/* The drop-in's one lock. It is held only briefly, never around a call of NVRTC or dlopen, and
 * over every fork. */
#pragma once

void dropin_lock(void);
void dropin_unlock(void);
