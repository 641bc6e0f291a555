/* systemd's side of things: the socket that it passes, and the notices that it takes. Without it,
 * these do nothing. */
#pragma once

#include <uv.h>

#include "base/error.h"

/* Sets `ret_listener` to the socket that was passed to this process, or to -1. */
bool systemd_take_listener(int *ret_listener, struct error *err);

/* `state` is such as "READY=1". */
void systemd_notify(const char *state);
void systemd_notify_reloading(void);

/* Shows that the loop turns, for as long as it does. `timer` does not keep it running. */
void systemd_feed_watchdog(uv_loop_t *loop, uv_timer_t *timer);
