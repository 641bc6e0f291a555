/* The process's connections. A thread has one to itself for the length of a request, so files are
 * served on the thread that made the request. A queue has one for each daemon that has its jobs. */
#pragma once

#include "client/lib/conn/connect.h"

struct pooled_conn {
    struct daemon_conn conn;
    uint32_t last_id;

    /* The paths that the latest call was first asked to stat, and that call's options_tag. */
    struct block *last_stat; /* may be NULL */
    uint64_t last_options_tag;

    struct connect_options options; /* for which the connection was made */
    uint64_t fingerprint;
    uint64_t in_inode, out_inode; /* to notice that the program has reused a descriptor */
    int64_t made_ms;
    bool taken;
    struct pooled_conn *next;
};

/* A connection that was made for a refused request suits only other refused requests. */
bool pooled_conn_suits(const struct pooled_conn *pooled, const struct connect_options *options);

/* Returns an idle connection that suits, else a new one. NULL on failure. */
struct pooled_conn *conn_pool_take(const struct connect_options *options, struct error *err);

/* A connection that is not `reusable` is closed. */
void conn_pool_return(struct pooled_conn *pooled, bool reusable);
void conn_pool_close_idle(void);

uint32_t pooled_conn_next_id(struct pooled_conn *pooled);
