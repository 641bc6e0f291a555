/* Where the rest of Kiln is. */
#pragma once

#include "base/fs.h"

#define DROPIN_NAME "libkiln-dropin.so" /* in lib/kiln/ */

/* Finds a path such as "bin/kilnd" in the tree that this code was loaded from. A program that
 * links the library statically is not in one, and gets the tree that built the library. */
bool install_find(const char *relative, char out[PATH_MAX]);

/* Without /proc, Kiln's programs cannot find each other, and a daemon cannot start a worker. */
bool install_check_proc(struct error *err);
