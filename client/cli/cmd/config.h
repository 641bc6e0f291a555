#pragma once

#include "base/settings.h"
#include "proto/json.h"

/* The value that the daemon of these `stats` runs with, if a new one would have another; else NULL.
 */
const char *daemon_setting_if_different(const cJSON *stats, enum setting setting);
