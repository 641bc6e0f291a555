/* libcurl opens an https:// URL as far as the end of the TLS handshake, and sends no request. A
 * wheel may load libcurl 7.61, so the calls and options here are no newer than that. An old
 * libcurl lets OpenSSL raise SIGPIPE, which the daemon ignores. */
#include "cache/remote/redis/tls.h"

#ifdef HAS_REDIS_TLS
#include <fcntl.h>
#include <stdlib.h>

#include "base/text.h"
#include "proto/client_settings.h"

#define RECORD_SIZE (16 * KIB)
#define CLIENT_CERTIFICATE_ADVICE \
    "if it asks for a client certificate, turn that off, since Kiln has none"

struct tls_connection {
    struct connection base;
    CURL *easy;
    char detail[CURL_ERROR_SIZE]; /* of the first failure */
};

static const struct tls_config *config_of(const struct tls_connection *tls) {
    return (const struct tls_config *)tls->base.config;
}

/* libcurl's words may include a name from the server's certificate. */
static struct server_text describe(const struct tls_connection *tls, CURLcode result) {
    const struct tls_config *config = config_of(tls);
    const char *words = *tls->detail ? tls->detail : config->curl.curl_easy_strerror(result);
    return quote_server(&config->redis.base, slice_of_text(words));
}

static int on_socket(void *context, curl_socket_t fd, curlsocktype purpose) {
    (void)context;
    (void)purpose;
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    return CURL_SOCKOPT_OK;
}

/* The function is in parentheses, to get past the macro of libcurl's header. */
#define SET(tls, option, value) \
    ((config_of(tls)->curl.curl_easy_setopt)((tls)->easy, CURLOPT_##option, value) == CURLE_OK)

/* libcurl checks the chain and the host, and sends the host's name, without being asked. */
static bool set_options(struct tls_connection *tls, uint64_t timeout_ms) {
    const struct tls_config *config = config_of(tls);
    char url[sizeof "https://" + sizeof config->redis.base.url.authority];
    text_format(url, sizeof url, "https://%s", config->redis.base.url.authority);
    if (*config->ca_file) {
        if (!SET(tls, CAINFO, config->ca_file)) return false;
        /* Or the system's authorities would count too. A libcurl that refuses this has no path. */
        (void)SET(tls, CAPATH, NULL);
    }
    /* A libcurl that refuses this has no ALPN, with which it would announce HTTP. */
    (void)SET(tls, SSL_ENABLE_ALPN, 0L);
    /* With an empty proxy, libcurl ignores the variables of the daemon's environment. */
    return SET(tls, PROXY, "") && SET(tls, URL, url) && SET(tls, PORT, (long)config->redis.port) &&
           SET(tls, CONNECT_ONLY, 1L) && SET(tls, CONNECTTIMEOUT_MS, (long)timeout_ms) &&
           SET(tls, SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2) && SET(tls, NOSIGNAL, 1L) &&
           SET(tls, SOCKOPTFUNCTION, on_socket) && SET(tls, ERRORBUFFER, tls->detail);
}

static bool fail_to_connect(const struct tls_connection *tls, CURLcode result, uint64_t timeout_ms,
                            struct error *err) {
    const struct tls_config *config = config_of(tls);
    const char *server = config->redis.base.url.authority;
    const char *authorities = *config->ca_file ? "SSL_CERT_FILE" : "the system's store";
    switch (result) {
    case CURLE_OUT_OF_MEMORY: return fail_memory(err);
    case CURLE_OPERATION_TIMEDOUT:
        return fail(err, ERROR_TIMEOUT,
                    "cannot start TLS with %s: the server was silent for %s; if that port has no "
                    "TLS, use redis://",
                    server, text_of_duration(timeout_ms).text);
    case CURLE_SSL_CONNECT_ERROR:
        /* Before TLS 1.3, a server that wants a client certificate fails the handshake itself. */
        return fail(err, ERROR_IO,
                    "cannot start TLS with %s: %s; if that port has no TLS, use redis://; %s",
                    server, describe(tls, result).text, CLIENT_CERTIFICATE_ADVICE);
    case CURLE_PEER_FAILED_VERIFICATION:
        return fail(err, ERROR_IO,
                    "cannot trust %s: %s; its certificate must name the URL's host, and come from "
                    "an authority in %s%s",
                    server, describe(tls, result).text, authorities,
                    *config->ca_file ? "" : ", or set SSL_CERT_FILE");
    case CURLE_SSL_CACERT_BADFILE:
        return fail(err, ERROR_IO, "cannot read the certificates in %s: %s", authorities,
                    describe(tls, result).text);
    default:
        return fail(err, ERROR_IO, "cannot connect to %s: %s", server, describe(tls, result).text);
    }
}

static bool connect_to_server(struct tls_connection *tls, uint64_t timeout_ms, struct error *err) {
    const struct tls_config *config = config_of(tls);
    /* A Redis without TLS never answers the handshake. Giving up a little early lets the user see
     * the advice for that, and not just the daemon's own timeout. */
    timeout_ms -= timeout_ms / 10;
    tls->easy = config->curl.curl_easy_init();
    if (!tls->easy) return fail_memory(err);
    if (!set_options(tls, timeout_ms))
        return fail(err, ERROR_IO, "libcurl refused an option; it may be built without TLS");
    CURLcode result = config->curl.curl_easy_perform(tls->easy);
    if (result == CURLE_OK)
        result = (config->curl.curl_easy_getinfo)(tls->easy, CURLINFO_ACTIVESOCKET, &tls->base.fd);
    if (result == CURLE_OK) return true;
    return fail_to_connect(tls, result, timeout_ms, err);
}

static void tls_close(struct connection *connection) {
    struct tls_connection *tls = (struct tls_connection *)connection;
    if (tls->easy) config_of(tls)->curl.curl_easy_cleanup(tls->easy);
    free(tls);
}

static struct connection *tls_open(const struct redis_config *config, uint64_t timeout_ms,
                                   struct error *err) {
    struct tls_connection *tls = calloc_or_fail(sizeof *tls, err);
    if (!tls) return NULL;
    tls->base.config = config;
    if (connect_to_server(tls, timeout_ms, err)) return &tls->base;
    tls_close(&tls->base);
    return NULL;
}

static bool check_transfer(const struct tls_connection *tls, CURLcode result, struct error *err) {
    if (result == CURLE_OK || result == CURLE_AGAIN) return true;
    return fail(err, ERROR_IO, "lost the connection to the server: %s", describe(tls, result).text);
}

/* OpenSSL reports nothing as sent until all of a call's bytes are. So a call takes only one record,
 * or a long upload would look like a stall. */
static bool tls_send(struct connection *connection, struct slice bytes, size_t *ret_count,
                     struct error *err) {
    struct tls_connection *tls = (struct tls_connection *)connection;
    *ret_count = 0;
    CURLcode result = config_of(tls)->curl.curl_easy_send(
        tls->easy, bytes.at, min_u64(bytes.size, RECORD_SIZE), ret_count);
    return check_transfer(tls, result, err);
}

static bool tls_receive(struct connection *connection, uint8_t *out, size_t capacity,
                        size_t *ret_count, struct error *err) {
    struct tls_connection *tls = (struct tls_connection *)connection;
    *ret_count = 0;
    CURLcode result = config_of(tls)->curl.curl_easy_recv(tls->easy, out, capacity, ret_count);
    if (result == CURLE_OK && !*ret_count)
        return fail(err, ERROR_IO, "the server closed the connection");
    return check_transfer(tls, result, err);
}

static const struct transport tls_transport = {
    .open = tls_open,
    .close = tls_close,
    .send = tls_send,
    .receive = tls_receive,
    .advice = CLIENT_CERTIFICATE_ADVICE,
};

bool tls_configure(struct tls_config *config, struct error *err) {
    static const struct optional_library library = {
        {"libcurl.so.4", "libcurl-gnutls.so.4"}, "libcurl4", TLS_FUNCTIONS(OPTIONAL_SYMBOL)};
    const char *ca_file = remote_variable(config->redis.base.options.variables, "SSL_CERT_FILE");
    if (ca_file && !text_format(config->ca_file, sizeof config->ca_file, "%s", ca_file))
        return fail(err, ERROR_INVALID, "SSL_CERT_FILE is too long");
    if (!optional_load(&library, &config->curl, err)) return false;
    if (config->curl.curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        return fail(err, ERROR_IO, "cannot start libcurl");
    config->redis.transport = &tls_transport;
    return true;
}
#endif
