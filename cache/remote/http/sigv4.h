/* AWS's Signature Version 4, for S3. libcurl's own is missing before 7.75, and before 7.86 it
 * leaves the port and the session token unsigned. */
#pragma once

#include <time.h>

#include "cache/remote/common/url.h"
#include "cache/remote/http/aws_keys.h"
#include "proto/list.h"

struct sigv4_request {
    const char *method;
    const struct url *server;

    /* Follows the server's path and a slash. It is signed as it is, so it must be escaped by
     * url_encode, and its query must be sorted by name. */
    const char *target;

    const char *content_type; /* NULL if the request has none */
    struct slice body;
    const char *region;
    time_t time;
};

/* Adds every header that the signature covers except Content-Type, and then Authorization. The
 * builder shows any error. */
void sigv4_sign(const struct sigv4_request *request, const struct aws_keys *keys,
                struct list_builder *headers);
