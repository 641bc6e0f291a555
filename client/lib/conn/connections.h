/* The process's connections. A thread has one to itself for the length of a request, so files
 * are served on the thread that asked. A queue has one for each daemon that has its jobs. */
#pragma once

#include "client/lib/conn/dial.h"

struct connection {
    struct line line;
    uint32_t last_id;

    struct connect_options connect_options; /* that it was made for */
    uint64_t fingerprint;
    uint64_t in_inode, out_inode; /* tell when the program has closed ours and reused the number */
    int64_t made_ms;
    bool taken;
    struct connection *next;
};

/* One that was made for a refused request suits only other refused requests. */
bool connection_suits(const struct connection *connection,
                      const struct connect_options *connect_options);

/* An idle one that suits, else a new one. NULL on failure. */
struct connection *connection_take(const struct connect_options *connect_options,
                                   struct error *err);

/* One that is not `reusable` is closed. */
void connection_return(struct connection *connection, bool reusable);
void connections_close_idle(void);

uint32_t connection_next_id(struct connection *connection);
