/* One request of the drop-in, for any tool. */
#pragma once

#include "client/lib/compile.h"
#include "client/lib/result.h"

/* Returns the tool's result, which may be a failure. Returns NULL, with the reason in `err`, if the
 * daemon fails, failed a moment ago, or declines the request. The code is ERROR_NOT_FOUND for
 * RESULT_TRY_BLANK. */
kiln_result *ask_daemon(struct prepared_request *prepared, struct error *err);
