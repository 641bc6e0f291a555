/* The daemon's figures in Prometheus's text format. */
#pragma once

#include "proto/json.h"

void prometheus_print(const cJSON *stats);
