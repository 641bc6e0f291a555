/* Checks a caller's kiln_settings, and makes their paths absolute. */
#pragma once

#include <kiln.h>

#include "client/lib/conn/own_settings.h"

/* If `given` is NULL, so is `*ret_own`. */
bool settings_import(const kiln_settings *given, const struct own_settings **ret_own,
                     struct error *err);
