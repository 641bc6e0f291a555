/* Answers what kernels ask. A mailbox is untrusted: a faulty kernel can write anything there, at
 * any time. Nothing here calls the driver or takes a lock. */
#pragma once

#include <kiln_gpu.h>

#include "client/device/kiln/mailbox.h"
#include "client/gpu/files.h"
#include "client/gpu/heap.h"

struct hostcall_server {
    struct allowed_dirs dirs;
    struct file_table files;
    struct heap heap;
    kiln_function *functions;
    size_t function_count;
};

/* Its heap starts empty. Free it whatever the result. */
bool hostcall_server_init(struct hostcall_server *server, const kiln_offer *offer,
                          struct error *err);
void hostcall_server_free(struct hostcall_server *server);

/* Whether it had a question, and answered it. */
bool hostcall_server_serve(struct hostcall_server *server, struct kiln_mailbox *mailbox);
