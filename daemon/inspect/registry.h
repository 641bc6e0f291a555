/* Programs by name: OP_REGISTER and OP_OPEN. */
#pragma once

#include "daemon/session/session.h"

void registry_begin(struct session *session, const struct frame *frame);
