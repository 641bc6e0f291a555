/* The profile that a client's variables choose from the AWS CLI's two files. */
#pragma once

#include <limits.h>

#include "cache/remote/http/aws_keys.h"
#include "proto/list.h"

/* What the profile leaves unset is "". At most one of `keys` and `command` is set. */
struct aws_profile {
    char name[256];
    char region[64], endpoint[PATH_MAX], ca_file[PATH_MAX];
    struct aws_keys keys;
    char command[PATH_MAX]; /* its credential_process */
};

/* With `needs_keys`, this fails unless the profile has keys or a command, or is a default profile
 * that says nothing of credentials. Without it, both are left unset, and a profile or a file that
 * cannot be had counts as empty. */
bool aws_profile_read(struct text_list variables, bool needs_keys, struct aws_profile *ret_profile,
                      struct error *err);
