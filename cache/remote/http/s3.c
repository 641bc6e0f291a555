/* s3://. Credentials come from the environment alone: no file is read, and no metadata service is
 * asked. S3 keeps no time of use, so an object's age is since it was written.
 *
 * libcurl 7.88 signs the path and the query just as they are given, and adds no
 * x-amz-content-sha256. So they are made canonical here, and that header is given. */
#include "cache/remote/http/http_client.h"

#ifdef HAS_CURL
#include <sodium.h>

#include "base/clock.h"
#include "base/text.h"
#include "cache/remote/http/s3_xml.h"
#include "proto/limits.h"

#define HASH_HEADER "x-amz-content-sha256: "
#define TOKEN_HEADER "x-amz-security-token: "
#define HOST_LABEL "abcdefghijklmnopqrstuvwxyz0123456789-"
#define TARGET_LIMIT (32 * KIB)
#define LISTING_LIMIT (16 * MIB)
#define MAX_PAGES 1000000
#define CODE_CAPACITY 64

struct s3_config {
    struct http_config http;
    char prefix[768];            /* "", or ends with a slash */
    char token_header[16 * KIB]; /* "" without a session */
};

static const struct s3_config *config_of(const struct remote *remote) {
    return (const struct s3_config *)remote->config;
}

static bool locate_bucket(struct http_config *config, const char *region, struct error *err) {
    const char *bucket = config->base.url.host;
    const char *endpoint = FIRST_VARIABLE(config, "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL");
    const char *domain = text_after(region, "cn-") ? "amazonaws.com.cn" : "amazonaws.com";
    char url[PATH_MAX];
    size_t length = strlen(endpoint);
    while (length && endpoint[length - 1] == '/') length--;
    bool fits;
    if (*endpoint)
        fits = text_format(url, sizeof url, "%.*s/%s", (int)length, endpoint, bucket);
    else if (!bucket[strspn(bucket, HOST_LABEL)])
        fits = text_format(url, sizeof url, "https://%s.s3.%s.%s", bucket, region, domain);
    else /* Amazon's certificate does not cover a name with dots */
        fits = text_format(url, sizeof url, "https://s3.%s.%s/%s", region, domain, bucket);

    const struct url *server = &config->server;
    if (!fits || !url_parse(url, &config->server, err) || *server->user || *server->password ||
        *server->query ||
        !(text_equals(server->scheme, "http") || text_equals(server->scheme, "https")))
        return fail(err, ERROR_INVALID, "AWS_ENDPOINT_URL must be such as https://host:port");
    config->base.endpoint_tag = text_tag(url);
    return true;
}

static bool read_credentials(struct s3_config *config, const char *region, struct error *err) {
    struct url *server = &config->http.server;
    const char *id = FIRST_VARIABLE(&config->http, "AWS_ACCESS_KEY_ID");
    const char *secret = FIRST_VARIABLE(&config->http, "AWS_SECRET_ACCESS_KEY");
    const char *token = FIRST_VARIABLE(&config->http, "AWS_SESSION_TOKEN");
    config->http.base.is_anonymous = !*id && !*secret;
    if (config->http.base.is_anonymous) return true;
    if (!*id || !*secret)
        return fail(err, ERROR_INVALID,
                    "set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither");
    if (strpbrk(id, "\r\n") || strpbrk(secret, "\r\n") || strpbrk(token, "\r\n"))
        return fail(err, ERROR_INVALID, "an AWS key or token has a line break in it");
    config->http.base.secrets[0] = server->password;
    config->http.base.secrets[1] = config->token_header + strlen(TOKEN_HEADER);
    bool fits = text_format(server->user, sizeof server->user, "%s", id);
    fits &= text_format(server->password, sizeof server->password, "%s", secret);
    fits &= text_format(config->http.signing, sizeof config->http.signing, "aws:amz:%s:s3", region);
    if (*token)
        fits &= text_format(config->token_header, sizeof config->token_header, TOKEN_HEADER "%s",
                            token);
    if (fits) return true;
    return fail(err, ERROR_INVALID, "an AWS key, token or region is too long");
}

static bool configure(struct remote_config *base, struct error *err) {
    struct s3_config *config = (struct s3_config *)base;
    const struct url *url = &base->url;
    if (*url->user || *url->password || *url->query || !text_equals(url->host, url->authority))
        return fail(err, ERROR_INVALID,
                    "an S3 URL is just s3://bucket/prefix; the rest comes from AWS_ACCESS_KEY_ID, "
                    "AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL");
    const char *prefix = *url->path ? url->path + 1 : "";
    if (!url_decode(slice_of_text(prefix), config->prefix, sizeof config->prefix - 1))
        return fail(err, ERROR_INVALID, "the prefix is too long, or has a %% that should be %%25");
    if (*url->path) config->prefix[strlen(config->prefix)] = '/';
    const char *region = FIRST_VARIABLE(&config->http, "AWS_REGION", "AWS_DEFAULT_REGION");
    if (!*region) region = "us-east-1";
    if (region[strspn(region, HOST_LABEL "ABCDEFGHIJKLMNOPQRSTUVWXYZ_")])
        return fail(err, ERROR_INVALID, "AWS_REGION must be a name such as us-east-1");
    return locate_bucket(&config->http, region, err) && read_credentials(config, region, err) &&
           http_configure(&config->http, "AWS_CA_BUNDLE", err);
}

/* Frees `target`. */
static struct http_reply *run(struct remote *remote, struct http_request request,
                              struct buffer *target, struct error *err) {
    const struct s3_config *config = config_of(remote);
    struct slice body = request.body ? *request.body : slice_of_text("");
    uint8_t hash[crypto_hash_sha256_BYTES];
    char hash_header[sizeof HASH_HEADER + 2 * sizeof hash] = HASH_HEADER;
    crypto_hash_sha256(hash, body.at, body.size);
    text_hex(hash_header + strlen(HASH_HEADER), (struct slice){hash, sizeof hash});
    request.headers[0] = hash_header;
    request.headers[1] = *config->token_header ? config->token_header : NULL;
    request.target = buffer_string(target);
    if (target->error) error_set(err, ERROR_MEMORY, "out of memory");
    struct http_reply *reply = target->error ? NULL : http_run(remote, &request, err);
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

static bool has_code(const struct http_reply *reply, const char *expected) {
    char code[CODE_CAPACITY];
    xml_text(buffer_slice(&reply->body), "Code", code, sizeof code);
    return text_equals(code, expected);
}

/* `reply` may be NULL. Only the code is quoted, since the rest may repeat the request's token. */
static bool check(const struct remote *remote, const struct http_reply *reply, struct error *err) {
    if (!reply) return false;
    if (http_succeeded(reply)) return true;
    char code[CODE_CAPACITY];
    xml_text(buffer_slice(&reply->body), "Code", code, sizeof code);
    bool is_elsewhere = reply->status / 100 == 3 || has_code(reply, "AuthorizationHeaderMalformed");
    return fail(err, ERROR_IO, "the bucket %s answered with status %ld%s%s%s",
                remote->config->url.host, reply->status, *code ? ", " : "",
                quote_server(remote->config, slice_of_text(code)).text,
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
    .remote_size = sizeof(struct http_client),
    .configure = configure,
    .disconnect = http_disconnect,
    .get = get,
    .put = put,
    .list = list,
    .remove = remove_object,
};
#else
const struct backend s3_backend = {0};
#endif
