/* Takes a client's queries to the code that answers them. */
#pragma once

#include "daemon/inspect/query.h"

/* For OP_STATS, OP_INSPECT, OP_REGISTER and OP_OPEN. The reply may be sent before this returns. */
void inspect_begin(struct queries *queries, const struct frame *frame);

/* The client has gone. Its pending queries finish, and send no reply. */
void inspect_close(struct queries *queries);
