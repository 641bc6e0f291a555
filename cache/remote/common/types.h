/* The types that the remote cache's interface shares with its backends. */
#pragma once

#include "proto/list.h"

struct remote_options {
    uint64_t timeout_ms;        /* for connecting, and for each stall in a transfer */
    uint64_t expiry_ms;         /* since an object was last written or read; 0 for none */
    bool is_read_only;          /* not even a read may change anything */
    struct text_list variables; /* credentials, certificates and proxies; read at configuration */
};

/* A random name, in hex. */
struct lease_holder {
    char text[33];
};
