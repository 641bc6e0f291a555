/* What `kiln run --summary` and `--json` print on stderr when the command has ended. */
#pragma once

#include "client/cli/timeline.h"

void summary_print(const struct timeline *timeline, bool as_json);
