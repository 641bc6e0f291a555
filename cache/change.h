/* A change is the difference between two requests for one kernel: the request of an earlier run,
 * and the request of this one. Applying it to the earlier run's other requests predicts theirs. */
#pragma once

#include "proto/message.h"

/* Appends `request` to `out`, encoded. Each part of it that `before` has too is replaced by the
 * part that `after` has in that place. A failure is left in `out->error`. */
void change_apply(const struct compile_request *before, const struct compile_request *after,
                  const struct compile_request *request, struct buffer *out);
