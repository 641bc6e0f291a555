/* Compiling a stored request again, with the files as they were stored. */
#pragma once

#include "client/cli/query.h"
#include "client/lib/result.h"
#include "client/lib/toolkit/toolkit.h"

/* This is in the name that the drop-in gives a program in a temporary directory. */
#define TEMP_DIR_MARK "/~"

/* The NVRTC that made the entry: where it was, or the one that is found now. NULL if neither. */
const struct toolkit *replay_find_toolkit(const struct stored_entry *stored);

/* `request` is the stored one, perhaps changed. Paths that the entry never looked at are answered
 * from this disk. NULL if there is no result. */
kiln_result *replay(const struct stored_entry *stored, const struct compile_request *request,
                    struct error *err);
