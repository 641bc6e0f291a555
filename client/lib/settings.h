/* Checks a caller's kiln_settings, and makes their paths absolute. */
#pragma once

#include <kiln.h>

#include "client/lib/conn/own_settings.h"

/* Gives NULL for NULL. */
bool settings_import(const kiln_settings *given, const struct own_settings **ret_own,
                     struct error *err);
