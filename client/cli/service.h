/* What the commands do differently when they speak to the system service. */
#pragma once

#include "client/cli/query.h"

/* For root, without --user: the service's users, each an object with `user`. Else NULL. */
cJSON *service_list_users(const struct arguments *arguments);

/* For root, without --user: if root has no entry that the operands pick, makes later queries about
 * the first user who has one. */
void service_select_owner(const struct arguments *arguments);

/* Whether some of this user's compiles go to their own daemon, and so are missing from the
 * service's answers. */
bool service_is_partial(struct error *ret_reason);

/* The name of the object's `user`, escaped for a terminal. */
const char *user_field(const cJSON *object);
