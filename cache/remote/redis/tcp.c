/* Plain TCP. hiredis connects, but the bytes are moved here, because its own loop raises SIGPIPE,
 * waits on a trickle and allocates whatever a reply announces. */
#include "cache/remote/redis/transport.h"

#ifdef HAS_HIREDIS
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>

struct tcp_connection {
    struct connection base;
    redisContext *context;
};

static void tcp_close(struct connection *connection) {
    struct tcp_connection *tcp = (struct tcp_connection *)connection;
    if (tcp->context) connection->config->hiredis.redisFree(tcp->context);
    free(tcp);
}

static bool connect_to_server(struct tcp_connection *tcp, long timeout_ms, struct error *err) {
    const struct redis_config *config = tcp->base.config;
    const struct url *url = &config->base.url;
    errno = 0;
    tcp->context = config->hiredis.redisConnectWithTimeout(
        url->host, config->port, (struct timeval){timeout_ms / 1000, timeout_ms % 1000 * 1000});
    if (!tcp->context) return fail_memory(err);
    if (tcp->context->err)
        return fail(err, errno == ETIMEDOUT ? ERROR_TIMEOUT : ERROR_IO, "cannot connect to %s: %s",
                    url->authority, tcp->context->errstr);
    tcp->base.fd = tcp->context->fd;
    fcntl(tcp->base.fd, F_SETFD, FD_CLOEXEC);
    return true;
}

static struct connection *tcp_open(const struct redis_config *config, uint64_t timeout_ms,
                                   struct error *err) {
    struct tcp_connection *tcp = calloc_or_fail(sizeof *tcp, err);
    if (!tcp) return NULL;
    tcp->base.config = config;
    if (connect_to_server(tcp, (long)timeout_ms, err)) return &tcp->base;
    tcp_close(&tcp->base);
    return NULL;
}

/* `result` is that of send or recv. */
static bool check_transfer(ssize_t result, size_t *ret_count, struct error *err) {
    *ret_count = result > 0 ? (size_t)result : 0;
    if (result >= 0 || errno == EAGAIN || errno == EINTR) return true;
    return fail_errno(err, ERROR_IO, "lost the connection to the server");
}

static bool tcp_send(struct connection *connection, struct slice bytes, size_t *ret_count,
                     struct error *err) {
    ssize_t put = send(connection->fd, bytes.at, bytes.size, MSG_NOSIGNAL | MSG_DONTWAIT);
    return check_transfer(put, ret_count, err);
}

static bool tcp_receive(struct connection *connection, uint8_t *out, size_t capacity,
                        size_t *ret_count, struct error *err) {
    ssize_t got = recv(connection->fd, out, capacity, MSG_DONTWAIT);
    if (got == 0) return fail(err, ERROR_IO, "the server closed the connection");
    return check_transfer(got, ret_count, err);
}

const struct transport tcp_transport = {
    .open = tcp_open,
    .close = tcp_close,
    .send = tcp_send,
    .receive = tcp_receive,
    .advice = "if that port has TLS, use rediss://",
};
#endif
