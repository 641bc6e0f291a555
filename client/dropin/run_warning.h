/* The one line that the drop-in prints without being asked. */
#pragma once

#include "base/error.h"

/* `why` kept a compile or link from the cache. If it will keep the next ones out too, as a daemon
 * that cannot start does, this says so on stderr: once for a whole `kiln run`, children included.
 */
void run_warn_if_cache_is_unusable(const struct error *why);

/* The same line, for a process whose C library lacks a function that the drop-in needs. */
void run_warn_of_old_libc(const char *missing);

/* Lets a process that is not under `kiln run` warn too, once. */
void run_warning_allow(void);
