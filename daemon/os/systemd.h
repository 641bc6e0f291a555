/* Socket activation, status notices and the watchdog. Without systemd, these do nothing. */
#pragma once

#include <uv.h>

#include "base/error.h"

/* Sets `ret_listener` to the socket that was passed to this process, or to -1. */
bool systemd_take_listener(int *ret_listener, struct error *err);

/* `state` is such as "READY=1". */
void systemd_notify(const char *state);
void systemd_notify_reloading(void);

/* Tells the watchdog at intervals that the loop runs. Its timer does not keep the loop alive. */
void systemd_start_watchdog(uv_loop_t *loop);
