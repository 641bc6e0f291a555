/* Compiles or links in the calling process and on the calling thread, where there is no daemon. */
#pragma once

#include "client/lib/files/file_server.h"
#include "proto/message.h"

/* Returns what a daemon would: the payload of an OP_RESULT, or NULL. The outcome is a bypass, and
 * `cause` goes into its reason. The request has real paths, and no placeholders. */
struct block *in_process_run(const struct compile_request *request, const struct file_source *files,
                             const char *cause, struct error *err);
