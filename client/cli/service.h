/* What the commands do differently when they speak to the system service. */
#pragma once

#include "client/cli/ask.h"

/* For root, without --user: the service's users, each an object with `user`. Else NULL. */
cJSON *service_list_users(const struct arguments *arguments);

/* For root, without --user: turns to the user who has the entry, if root has none by that word. */
void service_seek_owner(const struct arguments *arguments);

/* Whether some of this user's compiles go to their own daemon, and so are out of sight. */
bool service_has_gap(struct error *ret_gap);

/* The name of the object's `user`, cleaned for a terminal. */
const char *user_field(const cJSON *object);
