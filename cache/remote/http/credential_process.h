/* Runs a profile's credential_process, a program that prints keys as JSON. No error holds its
 * arguments or anything that it printed, since any of that may be secret. */
#pragma once

#include "cache/remote/http/aws_keys.h"
#include "proto/list.h"

#define NEVER_EXPIRES INT64_MAX

struct process_keys {
    struct aws_keys keys;
    int64_t expiry_ms; /* by the wall clock */
};

struct credential_process {
    const char *command;        /* split into words as a shell would, with nothing expanded */
    struct text_list variables; /* its whole environment */
    unsigned timeout_ms;
};

bool credential_process_run(const struct credential_process *process, struct process_keys *ret_keys,
                            struct error *err);

/* Reads what the program printed. */
bool credential_process_parse(const char *output, struct process_keys *ret_keys, struct error *err);
