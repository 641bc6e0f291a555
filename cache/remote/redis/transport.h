/* How bytes reach Redis: over plain TCP, or over TLS. */
#pragma once

#include "cache/remote/redis/config.h"

#ifdef HAS_HIREDIS
/* A transport's own connection starts with this struct. */
struct connection {
    const struct redis_config *config;
    int fd; /* only for poll */
};

struct transport {
    /* NULL on failure. The configuration must outlive the connection. */
    struct connection *(*open)(const struct redis_config *config, uint64_t timeout_ms,
                               struct error *err);
    void (*close)(struct connection *connection);

    /* Neither waits. If the count is 0, poll, and call again with the same arguments. */
    bool (*send)(struct connection *connection, struct slice bytes, size_t *ret_count,
                 struct error *err);
    bool (*receive)(struct connection *connection, uint8_t *out, size_t capacity, size_t *ret_count,
                    struct error *err);

    const char *advice; /* for a server that takes connections, but has never sent a byte */
};

extern const struct transport tcp_transport;
#endif
