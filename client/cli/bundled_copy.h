/* A stored request's directory of bundled headers is usually long gone, and the entry has only the
 * headers that it read. So a command that compiles it again unpacks a copy of its own. */
#pragma once

#include "proto/tools/compiler.h"

/* A temporary directory with this NVRTC's bundled headers, which is removed when the process exits.
 * NULL on failure, with ERROR_CANCELLED if the release has none. Any thread may call it. */
const char *bundled_copy_of(const struct compiler *nvrtc, struct error *err);
