/* Looking for libnvrtc.so where people install it. */
#pragma once

#include "base/fs.h"

/* `named` is a library, or a directory that has one; NULL searches. */
bool search_nvrtc(const char *named, char ret_library[PATH_MAX], struct error *err);

/* Changes when a variable that steers the search does. */
uint64_t search_fingerprint(void);
