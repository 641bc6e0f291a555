#include "cache/remote/http/http_client.h"

#ifdef HAS_CURL
#include "base/text.h"
#include "proto/client_settings.h"

#define EXCUSE_LIMIT (64 * KIB) /* of a body that is not an object */
#define MOST_REDIRECTS 3L

static const struct web_site *site_of(const struct web *web) {
    return (const struct web_site *)web->base.site;
}

const char *first_variable(const struct web_site *site, const char *const names[]) {
    for (; *names; names++) {
        const char *value = tier_variable(site->base.options.variables, *names);
        if (value && *value) return value;
    }
    return "";
}

bool web_configure(struct web_site *site, const char *ca_variable, struct error *err) {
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

void web_disconnect(struct remote *remote) {
    struct web *web = (struct web *)remote;
    if (web->easy) site_of(web)->curl.curl_easy_cleanup(web->easy);
    if (web->multi) site_of(web)->curl.curl_multi_cleanup(web->multi);
}

struct transfer {
    struct web *web;
    const struct web_request *request;
    struct web_reply *reply;
    uint64_t received;
    bool is_cut_short; /* since the rest of the body is of no use */
};

/* In brackets, to get past the macros of libcurl's header. */
#define SET(web, option, value) \
    ((site_of(web)->curl.curl_easy_setopt)((web)->easy, CURLOPT_##option, value) == CURLE_OK)
#define GET(web, fact, out) \
    (site_of(web)->curl.curl_easy_getinfo)((web)->easy, CURLINFO_##fact, out)

static size_t on_body(char *bytes, size_t one, size_t size, void *context) {
    (void)one;
    struct transfer *transfer = context;
    struct web_reply *reply = transfer->reply;
    GET(transfer->web, RESPONSE_CODE, &reply->status);
    bool is_wanted = web_succeeded(reply) && transfer->request->reply_limit;
    reply->body.limit = is_wanted ? transfer->request->reply_limit : EXCUSE_LIMIT;
    transfer->received += size;
    transfer->is_cut_short = !is_wanted && transfer->received >= EXCUSE_LIMIT;
    if (transfer->is_cut_short) return 0;
    buffer_append(&reply->body, bytes, size);
    return reply->body.fault ? 0 : size;
}

static bool set_route(struct web *web, const char *address, bool may_redirect) {
    const struct web_site *site = site_of(web);
#if CURL_AT_LEAST_VERSION(7, 85, 0)
    bool ok = SET(web, PROTOCOLS_STR, site->server.scheme);
#else
    long protocol = text_equals(site->server.scheme, "https") ? CURLPROTO_HTTPS : CURLPROTO_HTTP;
    bool ok = SET(web, PROTOCOLS, protocol);
#endif
    return ok && SET(web, URL, address) && SET(web, PROXY, site->proxy) &&
           SET(web, NOPROXY, site->no_proxy) && SET(web, FOLLOWLOCATION, (long)may_redirect) &&
           SET(web, MAXREDIRS, MOST_REDIRECTS) &&
           (!*site->ca_file || SET(web, CAINFO, site->ca_file));
}

static bool set_credentials(struct web *web) {
    const struct web_site *site = site_of(web);
    return SET(web, USERNAME, site->server.user) && SET(web, PASSWORD, site->server.password) &&
           (!*site->signing || SET(web, AWS_SIGV4, site->signing));
}

static bool set_body(struct web *web, struct slice body) {
    return SET(web, POSTFIELDSIZE_LARGE, (curl_off_t)body.size) &&
           SET(web, POSTFIELDS, body.size ? (const char *)body.at : "");
}

static bool add_header(struct web *web, struct curl_slist **headers, const char *header) {
    struct curl_slist *longer = site_of(web)->curl.curl_slist_append(*headers, header);
    if (longer) *headers = longer;
    return longer;
}

static bool prepare(struct transfer *transfer, struct curl_slist **headers) {
    struct web *web = transfer->web;
    const struct web_request *request = transfer->request;
    const struct url *server = &site_of(web)->server;
    bool has_credentials = *server->user || *server->password, ok = true;
    for (size_t i = 0; ok && i < COUNT_OF(request->headers) && request->headers[i]; i++)
        ok = add_header(web, headers, request->headers[i]);
    if (ok && request->body)
        ok = add_header(web, headers, "Content-Type: application/octet-stream") &&
             set_body(web, *request->body);

    struct buffer address = BUFFER_UP_TO(64 * KIB);
    text_append(&address, "%s://%s%s/%s", server->scheme, server->authority, server->path,
                request->target);
    ok = ok && !address.fault &&
         set_route(web, buffer_string(&address),
                   !has_credentials && text_equals(request->method, "GET")) &&
         (!has_credentials || set_credentials(web)) && SET(web, CUSTOMREQUEST, request->method) &&
         SET(web, HTTPHEADER, *headers) && SET(web, USERAGENT, "kiln/" KILN_RELEASE) &&
         SET(web, NOSIGNAL, 1L) && SET(web, WRITEFUNCTION, on_body) &&
         SET(web, WRITEDATA, transfer) &&
         SET(web, MAXFILESIZE_LARGE, (curl_off_t)request->reply_limit);
    buffer_free(&address);
    return ok;
}

static CURLcode perform(struct transfer *transfer) {
    struct web *web = transfer->web;
    const struct web_site *site = site_of(web);
    struct patience patience = patience_begin(&site->base);
    if (site->curl.curl_multi_add_handle(web->multi, web->easy)) return CURLE_OUT_OF_MEMORY;
    CURLcode result = CURLE_OUT_OF_MEMORY;
    for (int count; site->curl.curl_multi_perform(web->multi, &count) == CURLM_OK;) {
        const CURLMsg *end = site->curl.curl_multi_info_read(web->multi, &count);
        curl_off_t sent = 0;
        GET(web, SIZE_UPLOAD_T, &sent);
        int left_ms = patience_left_ms(&patience, (uint64_t)sent + transfer->received);
        if (end || !left_ms) {
            result = end ? end->data.result : CURLE_OPERATION_TIMEDOUT;
            break;
        }
        site->curl.curl_multi_poll(web->multi, NULL, 0, left_ms, NULL);
    }
    GET(web, RESPONSE_CODE, &transfer->reply->status);
    site->curl.curl_multi_remove_handle(web->multi, web->easy);
    return transfer->is_cut_short ? CURLE_OK : result;
}

/* In libcurl's fixed words. Its longer ones may repeat a proxy's password or a server's text. */
static bool explain(const struct transfer *transfer, CURLcode result, struct error *err) {
    const struct web_site *site = site_of(transfer->web);
    if (result == CURLE_OPERATION_TIMEDOUT) return fail_silent(&site->base, err);
    if (result == CURLE_FILESIZE_EXCEEDED || transfer->reply->body.fault == BUFFER_OVER_LIMIT)
        return fail(err, ERROR_LIMIT, "the server's reply is too large");
    if (result == CURLE_OUT_OF_MEMORY || transfer->reply->body.fault) return fail_memory(err);
    if (result == CURLE_UNSUPPORTED_PROTOCOL)
        return fail(err, ERROR_PROTOCOL, "%s answered with, or redirected to, another protocol",
                    site->server.authority);
    return fail(err, ERROR_IO, "cannot talk to %s%s: %s", site->server.authority,
                *site->proxy ? ", perhaps through the proxy" : "",
                site->curl.curl_easy_strerror(result));
}

/* libcurl itself tries again if a connection from earlier is dead. */
bool web_run(struct remote *remote, const struct web_request *request, struct web_reply *ret_reply,
             struct error *err) {
    struct web *web = (struct web *)remote;
    const struct web_site *site = site_of(web);
    *ret_reply = (struct web_reply){0, BUFFER_UP_TO(EXCUSE_LIMIT)};
    if (!web->easy) web->easy = site->curl.curl_easy_init();
    if (!web->multi) web->multi = site->curl.curl_multi_init();
    if (!web->easy || !web->multi) return fail_memory(err);

    struct transfer transfer = {.web = web, .request = request, .reply = ret_reply};
    struct curl_slist *headers = NULL;
    bool ok = prepare(&transfer, &headers) ||
              fail(err, ERROR_IO, "libcurl refused an option; it may be older than Kiln's build");
    CURLcode result = ok ? perform(&transfer) : CURLE_OK;
    site->curl.curl_easy_reset(web->easy);
    site->curl.curl_slist_free_all(headers);
    return ok && (result == CURLE_OK || explain(&transfer, result, err));
}

bool web_object(const struct web_reply *reply, struct block **ret_object, struct error *err) {
    *ret_object = block_copy(buffer_slice(&reply->body));
    return *ret_object || fail_memory(err);
}
#endif
