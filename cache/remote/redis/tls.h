/* TLS for Redis, through libcurl, which knows where the system keeps its certificates. hiredis has
 * no TLS before 1.0, and later only in a library that a system may lack. */
#pragma once

#include "cache/remote/redis/transport.h"

#if defined HAS_HIREDIS && defined HAS_CURL
#define HAS_REDIS_TLS
#include <curl/curl.h>

/* clang-format off */
#define TLS_FUNCTIONS(each)                                                                    \
    each(curl_global_init) each(curl_easy_init) each(curl_easy_cleanup) each(curl_easy_setopt) \
    each(curl_easy_getinfo) each(curl_easy_strerror) each(curl_easy_perform)                   \
    each(curl_easy_send) each(curl_easy_recv)
/* clang-format on */

struct tls_config {
    struct redis_config redis;
    struct {
        TLS_FUNCTIONS(OPTIONAL_POINTER)
    } curl;
    char ca_file[PATH_MAX]; /* "" for the system's authorities */
};

/* Loads libcurl, and makes TLS the configuration's transport. */
bool tls_configure(struct tls_config *config, struct error *err);
#endif
