#include "cache/remote/http/http_client.h"

#ifdef HAS_CURL
#include "base/text.h"
#include "proto/client_settings.h"

#define EXCUSE_LIMIT (64 * KIB) /* of a body that is not an object */
#define MAX_REDIRECTS 3L

static const struct http_config *site_of(const struct http_client *http_client) {
    return (const struct http_config *)http_client->base.site;
}

const char *first_variable(const struct http_config *site, const char *const names[]) {
    for (; *names; names++) {
        const char *value = remote_variable(site->base.options.variables, *names);
        if (value && *value) return value;
    }
    return "";
}

bool http_configure(struct http_config *site, const char *ca_variable, struct error *err) {
    static const struct optional_library library = {
        {"libcurl.so.4", "libcurl-gnutls.so.4"}, "libcurl4", CURL_FUNCTIONS(OPTIONAL_SYMBOL)};
    /* The variables that libcurl would read at each request, in its order. */
    const char *proxy =
        text_equals(site->server.scheme, "https")
            ? FIRST_VARIABLE(site, "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY")
            : FIRST_VARIABLE(site, "http_proxy", "all_proxy", "ALL_PROXY");
    const char *ca_file = FIRST_VARIABLE(site, ca_variable);
    if (!*ca_file) ca_file = FIRST_VARIABLE(site, "CURL_CA_BUNDLE", "SSL_CERT_FILE");
    if (!text_format(site->proxy, sizeof site->proxy, "%s", proxy) ||
        !text_format(site->no_proxy, sizeof site->no_proxy, "%s",
                     FIRST_VARIABLE(site, "no_proxy", "NO_PROXY")) ||
        !text_format(site->ca_file, sizeof site->ca_file, "%s", ca_file))
        return fail(err, ERROR_INVALID, "a variable for proxies or certificates is too long");
    return optional_load(&library, &site->curl, err) &&
           (site->curl.curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK ||
            fail(err, ERROR_IO, "cannot start libcurl"));
}

void http_disconnect(struct remote *remote) {
    struct http_client *http_client = (struct http_client *)remote;
    if (http_client->easy) site_of(http_client)->curl.curl_easy_cleanup(http_client->easy);
    if (http_client->multi) site_of(http_client)->curl.curl_multi_cleanup(http_client->multi);
}

struct transfer {
    struct http_client *http_client;
    const struct http_request *request;
    struct http_reply *reply;
    uint64_t received;
    bool is_cut_short; /* since the rest of the body is of no use */
};

/* In brackets, to get past the macros of libcurl's header. */
#define SET(http_client, option, value)                                                   \
    ((site_of(http_client)->curl.curl_easy_setopt)((http_client)->easy, CURLOPT_##option, \
                                                   value) == CURLE_OK)
#define GET(http_client, fact, out) \
    (site_of(http_client)->curl.curl_easy_getinfo)((http_client)->easy, CURLINFO_##fact, out)

static size_t on_body(char *bytes, size_t one, size_t size, void *context) {
    (void)one;
    struct transfer *transfer = context;
    struct http_reply *reply = transfer->reply;
    GET(transfer->http_client, RESPONSE_CODE, &reply->status);
    bool is_wanted = http_succeeded(reply) && transfer->request->reply_limit;
    reply->body.limit = is_wanted ? transfer->request->reply_limit : EXCUSE_LIMIT;
    transfer->received += size;
    transfer->is_cut_short = !is_wanted && transfer->received >= EXCUSE_LIMIT;
    if (transfer->is_cut_short) return 0;
    buffer_append(&reply->body, bytes, size);
    return reply->body.error ? 0 : size;
}

static bool set_route(struct http_client *http_client, const char *address, bool may_redirect) {
    const struct http_config *site = site_of(http_client);
#if CURL_AT_LEAST_VERSION(7, 85, 0)
    bool ok = SET(http_client, PROTOCOLS_STR, site->server.scheme);
#else
    long protocol = text_equals(site->server.scheme, "https") ? CURLPROTO_HTTPS : CURLPROTO_HTTP;
    bool ok = SET(http_client, PROTOCOLS, protocol);
#endif
    return ok && SET(http_client, URL, address) && SET(http_client, PROXY, site->proxy) &&
           SET(http_client, NOPROXY, site->no_proxy) &&
           SET(http_client, FOLLOWLOCATION, (long)may_redirect) &&
           SET(http_client, MAXREDIRS, MAX_REDIRECTS) &&
           (!*site->ca_file || SET(http_client, CAINFO, site->ca_file));
}

static bool set_credentials(struct http_client *http_client) {
    const struct http_config *site = site_of(http_client);
    return SET(http_client, USERNAME, site->server.user) &&
           SET(http_client, PASSWORD, site->server.password) &&
           (!*site->signing || SET(http_client, AWS_SIGV4, site->signing));
}

static bool set_body(struct http_client *http_client, struct slice body) {
    return SET(http_client, POSTFIELDSIZE_LARGE, (curl_off_t)body.size) &&
           SET(http_client, POSTFIELDS, body.size ? (const char *)body.at : "");
}

static bool add_header(struct http_client *http_client, struct curl_slist **headers,
                       const char *header) {
    struct curl_slist *longer = site_of(http_client)->curl.curl_slist_append(*headers, header);
    if (longer) *headers = longer;
    return longer;
}

static bool prepare(struct transfer *transfer, struct curl_slist **headers) {
    struct http_client *http_client = transfer->http_client;
    const struct http_request *request = transfer->request;
    const struct url *server = &site_of(http_client)->server;
    bool has_credentials = *server->user || *server->password, ok = true;
    for (size_t i = 0; ok && i < COUNT_OF(request->headers) && request->headers[i]; i++)
        ok = add_header(http_client, headers, request->headers[i]);
    if (ok && request->body)
        ok = add_header(http_client, headers, "Content-Type: application/octet-stream") &&
             set_body(http_client, *request->body);

    struct buffer address = BUFFER_UP_TO(64 * KIB);
    text_append(&address, "%s://%s%s/%s", server->scheme, server->authority, server->path,
                request->target);
    ok = ok && !address.error &&
         set_route(http_client, buffer_string(&address),
                   !has_credentials && text_equals(request->method, "GET")) &&
         (!has_credentials || set_credentials(http_client)) &&
         SET(http_client, CUSTOMREQUEST, request->method) &&
         SET(http_client, HTTPHEADER, *headers) &&
         SET(http_client, USERAGENT, "kiln/" KILN_RELEASE) && SET(http_client, NOSIGNAL, 1L) &&
         SET(http_client, WRITEFUNCTION, on_body) && SET(http_client, WRITEDATA, transfer) &&
         SET(http_client, MAXFILESIZE_LARGE, (curl_off_t)request->reply_limit);
    buffer_free(&address);
    return ok;
}

static CURLcode perform(struct transfer *transfer) {
    struct http_client *http_client = transfer->http_client;
    const struct http_config *site = site_of(http_client);
    struct timeout timeout = timeout_begin(&site->base);
    if (site->curl.curl_multi_add_handle(http_client->multi, http_client->easy))
        return CURLE_OUT_OF_MEMORY;
    CURLcode result = CURLE_OUT_OF_MEMORY;
    for (int count; site->curl.curl_multi_perform(http_client->multi, &count) == CURLM_OK;) {
        const CURLMsg *end = site->curl.curl_multi_info_read(http_client->multi, &count);
        curl_off_t sent = 0;
        GET(http_client, SIZE_UPLOAD_T, &sent);
        int left_ms = timeout_left_ms(&timeout, (uint64_t)sent + transfer->received);
        if (end || !left_ms) {
            result = end ? end->data.result : CURLE_OPERATION_TIMEDOUT;
            break;
        }
        site->curl.curl_multi_poll(http_client->multi, NULL, 0, left_ms, NULL);
    }
    GET(http_client, RESPONSE_CODE, &transfer->reply->status);
    site->curl.curl_multi_remove_handle(http_client->multi, http_client->easy);
    return transfer->is_cut_short ? CURLE_OK : result;
}

/* In libcurl's fixed words. Its longer ones may repeat a proxy's password or a server's text. */
static bool explain(const struct transfer *transfer, CURLcode result, struct error *err) {
    const struct http_config *site = site_of(transfer->http_client);
    if (result == CURLE_OPERATION_TIMEDOUT) return fail_silent(&site->base, err);
    if (result == CURLE_FILESIZE_EXCEEDED || transfer->reply->body.error == BUFFER_OVER_LIMIT)
        return fail(err, ERROR_LIMIT, "the server's reply is too large");
    if (result == CURLE_OUT_OF_MEMORY || transfer->reply->body.error) return fail_memory(err);
    if (result == CURLE_UNSUPPORTED_PROTOCOL)
        return fail(err, ERROR_PROTOCOL, "%s answered with, or redirected to, another protocol",
                    site->server.authority);
    return fail(err, ERROR_IO, "cannot talk to %s%s: %s", site->server.authority,
                *site->proxy ? ", perhaps through the proxy" : "",
                site->curl.curl_easy_strerror(result));
}

/* libcurl itself tries again if a connection from earlier is dead. */
bool http_run(struct remote *remote, const struct http_request *request,
              struct http_reply *ret_reply, struct error *err) {
    struct http_client *http_client = (struct http_client *)remote;
    const struct http_config *site = site_of(http_client);
    *ret_reply = (struct http_reply){0, BUFFER_UP_TO(EXCUSE_LIMIT)};
    if (!http_client->easy) http_client->easy = site->curl.curl_easy_init();
    if (!http_client->multi) http_client->multi = site->curl.curl_multi_init();
    if (!http_client->easy || !http_client->multi) return fail_memory(err);

    struct transfer transfer = {.http_client = http_client, .request = request, .reply = ret_reply};
    struct curl_slist *headers = NULL;
    bool ok = prepare(&transfer, &headers) ||
              fail(err, ERROR_IO, "libcurl refused an option; it may be older than Kiln's build");
    CURLcode result = ok ? perform(&transfer) : CURLE_OK;
    site->curl.curl_easy_reset(http_client->easy);
    site->curl.curl_slist_free_all(headers);
    return ok && (result == CURLE_OK || explain(&transfer, result, err));
}

bool http_object(const struct http_reply *reply, struct block **ret_object, struct error *err) {
    *ret_object = block_copy(buffer_slice(&reply->body));
    return *ret_object || fail_memory(err);
}
#endif
