/* The one nvJitLink of this process. */
#pragma once

#include "daemon/worker/tools/runner.h"

bool nvjitlink_load(const struct compiler_name *name, struct error *err);
void nvjitlink_link(const struct compile_request *request, struct compilation *ret);
