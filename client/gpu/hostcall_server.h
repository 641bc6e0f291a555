/* Answers what kernels ask. A mailbox is untrusted: a faulty kernel can write anything there, at
 * any time. Nothing here calls the driver or takes a lock. */
#pragma once

#include <kiln_gpu.h>

#include "client/device/kiln/mailbox.h"
#include "client/gpu/files.h"
#include "client/gpu/heap.h"

struct desk {
    struct folders folders;
    struct files files;
    struct heap heap;
    kiln_function *functions;
    size_t function_count;
};

/* Its heap starts empty. Free it whatever the result. */
bool desk_init(struct desk *desk, const kiln_offer *offer, struct error *err);
void desk_free(struct desk *desk);

/* Whether it had a question, and answered it. */
bool desk_serve(struct desk *desk, struct kiln_mailbox *mailbox);
