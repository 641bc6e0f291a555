#include "cache/remote/http/http_client.h"

#ifdef HAS_CURL
#include "base/clock.h"
#include "base/text.h"
#include "proto/client_settings.h"

#define MAX_ERROR_BODY (64 * KIB) /* of a body that is not an object */
#define MAX_REDIRECTS 3L
#define MAX_IDLE_MS 2000

static const struct http_config *config_of(const struct http_client *client) {
    return (const struct http_config *)client->base.config;
}

static const struct url *server_of(const struct http_client *client) {
    return client->request->server ? client->request->server : &config_of(client)->server;
}

static bool uses_tls(const struct http_client *client) {
    return text_equals(server_of(client)->scheme, "https");
}

static const char *proxy_of(const struct http_client *client) {
    return uses_tls(client) ? config_of(client)->https_proxy : config_of(client)->http_proxy;
}

#define COPY_VARIABLE(config, field, ...)                     \
    text_format((config)->field, sizeof(config)->field, "%s", \
                REMOTE_FIRST_VARIABLE((config)->base.options.variables, __VA_ARGS__))

bool http_configure(struct http_config *config, struct error *err) {
    static const struct optional_library library = {
        {"libcurl.so.4", "libcurl-gnutls.so.4"}, "libcurl4", CURL_FUNCTIONS(OPTIONAL_SYMBOL)};
    /* The variables that libcurl would read at each request, in its order. */
    if (!COPY_VARIABLE(config, https_proxy, "https_proxy", "HTTPS_PROXY", "all_proxy",
                       "ALL_PROXY") ||
        !COPY_VARIABLE(config, http_proxy, "http_proxy", "all_proxy", "ALL_PROXY") ||
        !COPY_VARIABLE(config, no_proxy, "no_proxy", "NO_PROXY") ||
        !COPY_VARIABLE(config, ca_file, "CURL_CA_BUNDLE", "SSL_CERT_FILE"))
        return fail(err, ERROR_INVALID, "a variable for proxies or certificates is too long");
    if (!optional_load(&library, &config->curl, err)) return false;
    CURLcode result = config->curl.curl_global_init(CURL_GLOBAL_DEFAULT);
    if (result == CURLE_OK) return true;
    return fail(err, ERROR_IO, "cannot start libcurl");
}

void http_disconnect(struct remote *remote) {
    struct http_client *client = (struct http_client *)remote;
    buffer_free(&client->reply.body);
    if (client->easy) config_of(client)->curl.curl_easy_cleanup(client->easy);
    if (client->multi) config_of(client)->curl.curl_multi_cleanup(client->multi);
}

/* The functions are in parentheses, to get past the macros of libcurl's header. */
#define SET(client, option, value)                                         \
    ((client)->setup_failed |= (config_of(client)->curl.curl_easy_setopt)( \
                                   (client)->easy, CURLOPT_##option, value) != CURLE_OK)
#define GET(client, fact, out) \
    (config_of(client)->curl.curl_easy_getinfo)((client)->easy, CURLINFO_##fact, out)

static size_t on_body(char *bytes, size_t one, size_t size, void *context) {
    (void)one;
    struct http_client *client = context;
    struct http_reply *reply = &client->reply;
    GET(client, RESPONSE_CODE, &reply->status);
    bool is_wanted = http_succeeded(reply) && client->request->reply_limit;
    reply->body.limit = is_wanted ? client->request->reply_limit : MAX_ERROR_BODY;
    client->received += size;
    client->is_cut_short = !is_wanted && client->received >= MAX_ERROR_BODY;
    if (client->is_cut_short) return 0;
    buffer_append(&reply->body, bytes, size);
    return reply->body.error ? 0 : size;
}

static void set_destination(struct http_client *client, const struct http_request *request) {
    const struct http_config *config = config_of(client);
    const struct url *server = server_of(client);
    long protocol = uses_tls(client) ? CURLPROTO_HTTPS : CURLPROTO_HTTP;
    SET(client, PROTOCOLS, protocol);
    struct buffer url = BUFFER_UP_TO(64 * KIB);
    text_append(&url, "%s://%s%s/%s", server->scheme, server->authority, server->path,
                request->target);
    if (url.error) client->setup_failed = true;
    SET(client, URL, buffer_string(&url));
    buffer_free(&url);
    SET(client, PROXY, proxy_of(client));
    SET(client, NOPROXY, config->no_proxy);
    SET(client, MAXREDIRS, MAX_REDIRECTS);
    const char *ca_file = request->ca_file ? request->ca_file : config->ca_file;
    if (*ca_file) SET(client, CAINFO, ca_file);
    if (*server->user || *server->password) {
        SET(client, USERNAME, server->user);
        SET(client, PASSWORD, server->password);
    } else if (text_equals(request->method, "GET") && !request->credentials.count) {
        SET(client, FOLLOWLOCATION, 1L);
    }
}

static void add_header(struct http_client *client, const char *header) {
    struct curl_slist *longer = config_of(client)->curl.curl_slist_append(client->headers, header);
    if (longer) client->headers = longer;
    client->setup_failed |= !longer;
}

static void set_request(struct http_client *client, const struct http_request *request) {
    for (struct text_list rest = request->credentials; rest.count;)
        add_header(client, list_next(&rest));
    if (request->body) {
        add_header(client, "Content-Type: " HTTP_BODY_TYPE);
        SET(client, POSTFIELDSIZE_LARGE, (curl_off_t)request->body->size);
        SET(client, POSTFIELDS, request->body->size ? (const char *)request->body->at : "");
    }
    SET(client, CUSTOMREQUEST, request->method);
    SET(client, HTTPHEADER, client->headers);
    SET(client, USERAGENT, "kiln/" KILN_RELEASE);
    SET(client, NOSIGNAL, 1L);
    SET(client, WRITEFUNCTION, on_body);
    SET(client, WRITEDATA, client);
    SET(client, MAXFILESIZE_LARGE, (curl_off_t)request->reply_limit);
}

static CURLcode perform(struct http_client *client) {
    const struct http_config *config = config_of(client);
    struct stall_timer timer = stall_timer_start(&config->base);
    if (config->curl.curl_multi_add_handle(client->multi, client->easy)) return CURLE_OUT_OF_MEMORY;
    CURLcode result = CURLE_OUT_OF_MEMORY;
    for (int count; config->curl.curl_multi_perform(client->multi, &count) == CURLM_OK;) {
        const CURLMsg *end = config->curl.curl_multi_info_read(client->multi, &count);
        curl_off_t sent = 0;
        GET(client, SIZE_UPLOAD_T, &sent);
        int left_ms = stall_timer_left_ms(&timer, (uint64_t)sent + client->received);
        if (end || !left_ms) {
            result = end ? end->data.result : CURLE_OPERATION_TIMEDOUT;
            break;
        }
        /* With no descriptor at all, as while a name is resolved, the wait would end at once. */
        struct curl_waitfd unused = {.fd = -1};
        config->curl.curl_multi_wait(client->multi, &unused, 1, left_ms, NULL);
    }
    GET(client, RESPONSE_CODE, &client->reply.status);
    config->curl.curl_multi_remove_handle(client->multi, client->easy);
    return client->is_cut_short ? CURLE_OK : result;
}

/* Uses libcurl's fixed messages, as its longer ones may hold a proxy's password or server text. */
static bool check_result(const struct http_client *client, CURLcode result, struct error *err) {
    const struct http_config *config = config_of(client);
    if (result == CURLE_OK) return true;
    if (result == CURLE_OPERATION_TIMEDOUT) return fail_timeout(&config->base, err);
    if (result == CURLE_FILESIZE_EXCEEDED || client->reply.body.error == BUFFER_OVER_LIMIT)
        return fail(err, ERROR_LIMIT, "the server's reply is too large");
    if (result == CURLE_OUT_OF_MEMORY || client->reply.body.error) return fail_memory(err);
    if (result == CURLE_UNSUPPORTED_PROTOCOL)
        return fail(err, ERROR_PROTOCOL, "%s answered with, or redirected to, another protocol",
                    server_of(client)->authority);
    return fail(err, ERROR_IO, "cannot talk to %s%s: %s", server_of(client)->authority,
                *proxy_of(client) ? ", perhaps through the proxy" : "",
                config->curl.curl_easy_strerror(result));
}

/* A NAT drops an idle connection without telling either end, and libcurl would wait on it for the
 * whole timeout. The multi handle holds the connections. CURLOPT_MAXAGE_CONN needs libcurl 7.65. */
static void close_if_idle(struct http_client *client) {
    if (!client->multi || clock_monotonic_ms() - client->used_ms < MAX_IDLE_MS) return;
    config_of(client)->curl.curl_multi_cleanup(client->multi);
    client->multi = NULL;
}

/* libcurl itself tries again if a connection from earlier is dead. */
struct http_reply *http_run(struct remote *remote, const struct http_request *request,
                            struct error *err) {
    struct http_client *client = (struct http_client *)remote;
    const struct http_config *config = config_of(client);
    buffer_free(&client->reply.body);
    close_if_idle(client);
    *client = (struct http_client){.base = client->base,
                                   .easy = client->easy,
                                   .multi = client->multi,
                                   .request = request,
                                   .reply.body = BUFFER_UP_TO(MAX_ERROR_BODY)};
    if (!client->easy) client->easy = config->curl.curl_easy_init();
    if (!client->multi) client->multi = config->curl.curl_multi_init();
    if (!client->easy || !client->multi) {
        error_set(err, ERROR_MEMORY, "out of memory");
        return NULL;
    }
    set_destination(client, request);
    set_request(client, request);
    if (client->setup_failed)
        error_set(err, ERROR_IO, "libcurl refused an option; Kiln needs libcurl 7.61 or later");
    bool ok = !client->setup_failed && check_result(client, perform(client), err);
    client->used_ms = clock_monotonic_ms();
    config->curl.curl_easy_reset(client->easy);
    config->curl.curl_slist_free_all(client->headers);
    if (!ok) buffer_free(&client->reply.body);
    return ok ? &client->reply : NULL;
}

bool http_take_object(struct http_reply *reply, struct block **ret_object, struct error *err) {
    *ret_object = block_copy(buffer_slice(&reply->body));
    buffer_free(&reply->body);
    if (*ret_object) return true;
    return fail_memory(err);
}
#endif
