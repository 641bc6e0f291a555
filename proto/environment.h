/* The environment variables that NVRTC and nvJitLink read. Those that may change a result travel
 * with the request as NAME=VALUE, are part of its key, and make up the worker's environment. */
#pragma once

#include "base/error.h"
#include "proto/list.h"

/* This process's variables that may change a result, in a fixed order. */
void environment_collect(struct list_builder *variables);

/* Refuses a list that environment_collect could not have made. A request must not be able to give
 * a worker LD_PRELOAD. */
bool environment_is_valid(struct text_list variables, struct error *err);
