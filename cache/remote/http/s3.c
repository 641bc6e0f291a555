/* s3://. S3 keeps no time of use, so an object's age is since it was written. */
#include "cache/remote/http/http_client.h"

#ifdef HAS_CURL
#include "base/clock.h"
#include "base/fs.h"
#include "base/text.h"
#include "cache/remote/http/s3_access.h"
#include "cache/remote/http/s3_xml.h"
#include "cache/remote/http/sigv4.h"
#include "proto/limits.h"

#define TARGET_LIMIT (32 * KIB)
#define HEADERS_LIMIT (32 * KIB)
#define LISTING_LIMIT (16 * MIB)
#define MAX_PAGES 1000000
#define CODE_CAPACITY 64

struct s3_config {
    struct http_config http;
    char prefix[768]; /* "", or ends with a slash */
    struct s3_source source;
};

struct s3_client {
    struct http_client http;
    struct s3_access access; /* of the latest request */
};

/* Threads share the configuration. They change only `is_anonymous`, which is atomic, and the
 * source's cache, which has a mutex. */
static struct s3_config *config_of(const struct remote *remote) {
    return (struct s3_config *)remote->config;
}

static struct s3_access *access_of(struct remote *remote) {
    return &((struct s3_client *)remote)->access;
}

static bool configure(struct remote_config *base, struct error *err) {
    struct s3_config *config = (struct s3_config *)base;
    const struct url *url = &base->url;
    if (*url->user || *url->password || *url->query || !text_equals(url->host, url->authority))
        return fail(err, ERROR_INVALID,
                    "an S3 URL is just s3://bucket/prefix; the rest comes from AWS_ACCESS_KEY_ID, "
                    "AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL, or from an AWS profile");
    const char *prefix = *url->path ? url->path + 1 : "";
    if (!url_decode(slice_of_text(prefix), config->prefix, sizeof config->prefix - 1))
        return fail(err, ERROR_INVALID, "the prefix is too long, or has a %% that should be %%25");
    if (*url->path) config->prefix[strlen(config->prefix)] = '/';
    /* libcurl drops the parts . and .. from a path, so they must not be signed. */
    if (strstr(url->path, "/./") || strstr(url->path, "/../") || text_ends_with(url->path, "/.") ||
        text_ends_with(url->path, "/.."))
        path_simplify(config->prefix);
    if (!s3_source_init(&config->source, url->host, base->options.variables,
                        base->options.timeout_ms, err))
        return false;
    struct s3_preview preview = s3_source_preview(&config->source);
    config->http.server = preview.server;
    base->endpoint_tag = preview.server_tag;
    base->is_anonymous = preview.is_anonymous;
    return http_configure(&config->http, err);
}

static void disconnect(struct remote *remote) {
    explicit_bzero(access_of(remote), sizeof(struct s3_access));
    http_disconnect(remote);
}

static bool has_code(const struct http_reply *reply, const char *expected) {
    char code[CODE_CAPACITY];
    xml_text(buffer_slice(&reply->body), "Code", code, sizeof code);
    return text_equals(code, expected);
}

/* Servers differ in what they say of a session that has ended. */
static bool refuses_keys(const struct http_reply *reply) {
    static const char *const codes[] = {"ExpiredToken", "InvalidToken", "InvalidTokenId",
                                        "TokenRefreshRequired", "InvalidAccessKeyId"};
    if (http_succeeded(reply)) return false;
    for (size_t i = 0; i < COUNT_OF(codes); i++)
        if (has_code(reply, codes[i])) return true;
    return false;
}

static bool update_access(struct remote *remote, struct error *err) {
    struct s3_config *config = config_of(remote);
    struct s3_access *access = access_of(remote);
    bool ok = s3_access_get(&config->source, access, err);
    config->http.base.is_anonymous = ok && !*access->keys.id;
    return ok;
}

static struct http_reply *sign_and_send(struct remote *remote, struct http_request request,
                                        struct error *err) {
    const struct s3_access *access = access_of(remote);
    struct list_builder headers = LIST_BUILDER_UP_TO(HEADERS_LIMIT);
    struct sigv4_request to_sign = {.method = request.method,
                                    .server = &access->server,
                                    .target = request.target,
                                    .content_type = request.body ? HTTP_BODY_TYPE : NULL,
                                    .body = request.body ? *request.body : slice_of_text(""),
                                    .region = access->region,
                                    .time = clock_wall_ns() / NS_PER_SECOND};
    if (*access->keys.id) sigv4_sign(&to_sign, &access->keys, &headers);
    request.server = &access->server;
    request.ca_file = *access->ca_file ? access->ca_file : NULL;
    request.credentials = list_built(&headers);
    if (headers.items.error) error_set(err, ERROR_MEMORY, "out of memory");
    struct http_reply *reply = headers.items.error ? NULL : http_run(remote, &request, err);
    list_builder_free(&headers);
    return reply;
}

/* If the server refuses the keys and there are newer ones to be had, this tries once more. */
static struct http_reply *send_with_current_keys(struct remote *remote, struct http_request request,
                                                 struct error *err) {
    if (!update_access(remote, err)) return NULL;
    struct http_reply *reply = sign_and_send(remote, request, err);
    if (!reply || !refuses_keys(reply)) return reply;

    const struct aws_keys *keys = &access_of(remote)->keys;
    struct aws_keys refused = *keys;
    credential_cache_forget(&config_of(remote)->source.process_keys, &refused);
    if (!update_access(remote, err))
        reply = NULL;
    else if (!aws_keys_equal(keys, &refused))
        reply = sign_and_send(remote, request, err);
    explicit_bzero(&refused, sizeof refused);
    return reply;
}

/* Frees `target`. */
static struct http_reply *run(struct remote *remote, struct http_request request,
                              struct buffer *target, struct error *err) {
    request.target = buffer_string(target);
    if (target->error) error_set(err, ERROR_MEMORY, "out of memory");
    struct http_reply *reply = target->error ? NULL : send_with_current_keys(remote, request, err);
    buffer_free(target);
    return reply;
}

static struct http_reply *run_on(struct remote *remote, struct http_request request,
                                 const char *name, struct error *err) {
    struct buffer target = BUFFER_UP_TO(TARGET_LIMIT);
    url_encode(&target, config_of(remote)->prefix, "/");
    buffer_append_string(&target, name);
    return run(remote, request, &target, err);
}

/* `reply` may be NULL. Only the code is quoted, since the rest may repeat the request's token. */
static bool check(struct remote *remote, const struct http_reply *reply, struct error *err) {
    if (!reply) return false;
    if (http_succeeded(reply)) return true;
    char code[CODE_CAPACITY];
    xml_text(buffer_slice(&reply->body), "Code", code, sizeof code);
    const struct aws_keys *keys = &access_of(remote)->keys;
    const char *const secrets[SECRET_COUNT] = {keys->secret, keys->token};
    bool is_elsewhere = reply->status / 100 == 3 || has_code(reply, "AuthorizationHeaderMalformed");
    bool is_too_large = reply->status == 413 || has_code(reply, "EntityTooLarge");
    return fail(err, is_too_large ? ERROR_LIMIT : ERROR_IO,
                "the bucket %s answered with status %ld%s%s%s", remote->config->url.host,
                reply->status, *code ? ", " : "", quote_without(secrets, slice_of_text(code)).text,
                is_elsewhere ? "; check AWS_REGION" : "");
}

/* To those who may not list the bucket, S3 denies a missing key. Where it is the reading that is
 * denied, Amazon's message says so. */
static bool is_absent(const struct http_reply *reply) {
    return (reply->status == 404 && has_code(reply, "NoSuchKey")) ||
           (reply->status == 403 && has_code(reply, "AccessDenied") &&
            !slice_contains(buffer_slice(&reply->body), "s3:GetObject"));
}

static bool get(struct remote *remote, const char *name, struct block **ret_object,
                struct error *err) {
    struct http_request request = {"GET", .reply_limit = LIMIT_RESULT};
    struct http_reply *reply = run_on(remote, request, name, err);
    if (reply && !http_succeeded(reply) && is_absent(reply)) {
        remote->was_denied = reply->status == 403;
        return true;
    }
    return check(remote, reply, err) && http_take_object(reply, ret_object, err);
}

static bool put(struct remote *remote, const char *name, struct slice object, struct error *err) {
    struct http_request request = {"PUT", .body = &object};
    return check(remote, run_on(remote, request, name, err), err);
}

static bool remove_object(struct remote *remote, const char *name, struct error *err) {
    struct http_reply *reply = run_on(remote, (struct http_request){.method = "DELETE"}, name, err);
    /* Some servers report a key that another node has just removed. */
    if (reply && has_code(reply, "NoSuchKey")) return true;
    return check(remote, reply, err);
}

static bool list(struct remote *remote, bool cleans_up, struct buffer *listing, struct error *err) {
    (void)cleans_up;
    const struct s3_config *config = config_of(remote);
    struct s3_cursor cursor = {""};
    for (unsigned pages = 0; pages < MAX_PAGES; pages++) {
        struct buffer query = BUFFER_UP_TO(TARGET_LIMIT);
        buffer_append_string(&query, *cursor.text ? "?continuation-token=" : "");
        url_encode(&query, cursor.text, "");
        text_append(&query, "%slist-type=2&prefix=", *cursor.text ? "&" : "?");
        url_encode(&query, config->prefix, "");
        struct http_request request = {"GET", .reply_limit = LISTING_LIMIT};
        struct http_reply *reply = run(remote, request, &query, err);
        if (!check(remote, reply, err)) return false;
        bool ok = s3_page_parse(buffer_slice(&reply->body), config->prefix, clock_wall_us() / 1000,
                                listing, &cursor, err);
        buffer_free(&reply->body);
        if (!ok || !*cursor.text) return ok;
    }
    return fail(err, ERROR_LIMIT, "the bucket's listing does not end");
}

const struct backend s3_backend = {
    .config_size = sizeof(struct s3_config),
    .remote_size = sizeof(struct s3_client),
    .configure = configure,
    .disconnect = disconnect,
    .get = get,
    .put = put,
    .list = list,
    .remove = remove_object,
};
#else
const struct backend s3_backend = {0};
#endif
