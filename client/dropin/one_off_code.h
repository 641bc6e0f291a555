/* Code that no later run will have: it holds a temporary path that changes each time, as that of
 * cuda.core does with line information. A link of it could never hit, so it is not worth storing.
 */
#pragma once

#include "proto/outputs.h"

/* Only the latest results are remembered. Any thread may call these. */
void one_off_code_note(const struct outputs *outputs);
bool is_one_off_code(struct slice code);
