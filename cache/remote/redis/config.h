/* What a Redis URL is parsed into, with the libraries that it needs. */
#pragma once

#include "cache/remote/common/backend.h"

#ifdef HAS_HIREDIS
#include <hiredis/hiredis.h>

#define HIREDIS_FUNCTIONS(each)                                                           \
    each(redisConnectWithTimeout) each(redisFree) each(redisFormatCommandArgv)            \
        each(redisFreeCommand) each(redisReaderCreateWithFunctions) each(redisReaderFree) \
            each(redisReaderFeed) each(redisReaderGetReply)

#define PREFIX_CAPACITY 128

struct redis_config {
    struct remote_config base;
    struct {
        HIREDIS_FUNCTIONS(OPTIONAL_POINTER)
    } hiredis;
    const struct transport *transport;
    uint16_t port;
    char database[12]; /* "" for the first */
    char prefix[PREFIX_CAPACITY];
    char expiry_ms[24]; /* "" for none */
};

#define REDIS_CONFIG(remote) ((const struct redis_config *)(remote)->config)
#endif
