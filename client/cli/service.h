/* What the commands do differently when they speak to the system service. */
#pragma once

#include "client/cli/query.h"

/* For root, without --user: the service's users, each an object with `user`. Else NULL. */
cJSON *service_list_users(const struct arguments *arguments);

/* For root, without --user: turns to the user who has the entry, if root has none by that word. */
void service_select_owner(const struct arguments *arguments);

/* Whether some of this user's compiles go to their own daemon, and so are out of sight. */
bool service_is_partial(struct error *ret_reason);

/* The name of the object's `user`, cleaned for a terminal. */
const char *user_field(const cJSON *object);
