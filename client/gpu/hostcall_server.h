/* Answers what kernels ask. A mailbox is untrusted: a faulty kernel can write anything there, at
 * any time. Nothing here calls the driver or takes a lock. */
#pragma once

#include "client/device/kiln/mailbox.h"
#include "client/gpu/files.h"

/* The memory that kernels allocate from. It is mapped beforehand, since the driver's allocator may
 * wait for the very kernel that asks. The records of its blocks are out of kernels' reach. */
struct heap {
    uint64_t begin, end;
    struct buffer blocks; /* of struct heap_block, in order of address */
};

#define HEAP_OF(address, size) \
    ((struct heap){(address), (address) + (size), BUFFER_UP_TO(SIZE_MAX / 2)})

struct hostcall_server {
    struct file_table files;
    struct heap heap;
    kiln_function *functions;
    size_t function_count;
};

/* The heap starts empty. Free the server even on failure. */
bool hostcall_server_init(struct hostcall_server *server, const kiln_offer *offer,
                          struct error *err);
void hostcall_server_free(struct hostcall_server *server);

/* Returns whether the mailbox had a question that is now answered. */
bool hostcall_server_serve(struct hostcall_server *server, struct kiln_mailbox *mailbox);
