/* The caller's own options for precompiled headers. With them NVRTC serves stale code, and crashes
 * when processes share a directory, so Kiln leaves them out wherever they only ask for speed. */
#pragma once

#include "proto/list.h"

/* An option that cannot be left out, because it asks for a file or NVRTC may reject it; or NULL. */
const char *pch_options_needed(struct text_list options);

/* Puts the other options in `out`, which has room for all, and returns their number. */
size_t pch_options_remove(struct text_list options, const char **out);
