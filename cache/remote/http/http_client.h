/* HTTP requests through libcurl, on a connection that is kept. */
#pragma once

#include "cache/remote/common/backend.h"

#ifdef HAS_CURL
/* A wheel loads whichever libcurl the system has, and RHEL 8's is 7.61. So the calls and options
 * here are old ones, though some now have successors. */
#define CURL_DISABLE_DEPRECATION
#include <curl/curl.h>

/* clang-format off */
#define CURL_FUNCTIONS(each)                                                                   \
    each(curl_global_init) each(curl_easy_init) each(curl_easy_cleanup) each(curl_easy_reset)  \
    each(curl_easy_setopt) each(curl_easy_getinfo) each(curl_easy_strerror)                    \
    each(curl_slist_append) each(curl_slist_free_all) each(curl_multi_init)                    \
    each(curl_multi_cleanup) each(curl_multi_add_handle) each(curl_multi_remove_handle)        \
    each(curl_multi_perform) each(curl_multi_wait) each(curl_multi_info_read)
/* clang-format on */

struct http_config {
    struct remote_config base;
    struct {
        CURL_FUNCTIONS(OPTIONAL_POINTER)
    } curl;
    struct url server; /* its path starts every request's, and its credentials are sent */
    char ca_file[PATH_MAX], http_proxy[1024], https_proxy[1024], no_proxy[4096];
};

struct http_reply {
    long status;
    struct buffer body;
};

struct http_client {
    struct remote base;
    CURL *easy;
    CURLM *multi;    /* only for its time-outs, which are finer than a second */
    int64_t used_ms; /* when the latest request ended */

    /* The state of one request. */
    const struct http_request *request;
    struct http_reply reply;
    struct curl_slist *headers;
    uint64_t received;
    bool setup_failed;
    bool is_cut_short; /* since the rest of the body is of no use */
};

/* Call this once `server` is set. */
bool http_configure(struct http_config *config, struct error *err);
void http_disconnect(struct remote *remote);

#define HTTP_BODY_TYPE "application/octet-stream"

struct http_request {
    const char *method;
    const char *target; /* escaped; it follows the server's path and a slash */
    const struct slice *body;
    uint64_t reply_limit;         /* of a success's body; with 0, just the start of it is kept */
    struct text_list credentials; /* headers; a request that has any follows no redirect */

    /* Each is NULL for the configuration's. */
    const struct url *server;
    const char *ca_file;
};

/* Returns the reply, whatever its status, or NULL. It is valid until the next request. */
struct http_reply *http_run(struct remote *remote, const struct http_request *request,
                            struct error *err);

static inline bool http_succeeded(const struct http_reply *reply) {
    return reply->status / 100 == 2;
}

/* Moves the body into a block. */
bool http_take_object(struct http_reply *reply, struct block **ret_object, struct error *err);
#endif
