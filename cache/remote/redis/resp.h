/* Commands to Redis and their replies, on a connection that is kept. hiredis formats and parses. */
#pragma once

#include "cache/remote/redis/transport.h"

#ifdef HAS_HIREDIS
/* Replies are flattened: an array is just its elements. */
struct resp_value {
    int type; /* REDIS_REPLY_... */
    long long number;
    struct block *text; /* of a string, a status or an error; set it to NULL to take it */
};

struct resp {
    struct remote base;
    struct connection *connection; /* NULL until it is connected */
    redisReader *reader;
    int64_t heard_ms;   /* when the server last sent a byte, on any connection; 0 for never */
    int64_t connect_ms; /* how long it took to connect and log in */
    int64_t reply_ms;   /* how long the latest reply took to start */
};

/* Commands that go in one round trip, and then their replies. */
struct resp_batch {
    struct resp *resp;
    struct buffer commands, replies;
    size_t command_count;
    uint64_t reply_limit; /* in bytes, for all of them */
    struct resp_value *values;
    size_t value_count;
    size_t answered;       /* commands */
    size_t sent, received; /* bytes */
    struct stall_timer timer;
};

void resp_disconnect(struct remote *remote);

struct resp_batch resp_batch(struct remote *remote, uint64_t reply_limit);
void resp_batch_free(struct resp_batch *batch);

/* Adds a command. `words` ends with NULL. `last`, unless it is NULL, is a final binary argument. */
void resp_add(struct resp_batch *batch, const char *const words[], const struct slice *last);
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Succeeds with at least one value a command, of which any may be an error. */
bool resp_run(struct resp_batch *batch, struct error *err);

/* Parses more of the replies, and does no I/O. After a failure, disconnect. */
bool resp_parse(struct resp_batch *batch, struct slice bytes, struct error *err);

/* Unless `value` has that type, says what the server gave instead, and disconnects: after a
 * failover, only a new connection finds the server that takes writes. */
bool resp_expect(struct remote *remote, const struct resp_value *value, int type,
                 struct error *err);
#endif
