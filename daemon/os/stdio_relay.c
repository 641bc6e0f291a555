#include "daemon/os/stdio_relay.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/bytes.h"

/* Whoever started us may have left the descriptors non-blocking. */
static bool may_retry(int fd, short events) {
    return errno == EINTR || (errno == EAGAIN && poll(&(struct pollfd){fd, events, 0}, 1, -1) != 0);
}

static void copy(int from, int to) {
    uint8_t chunk[64 * KIB];
    for (ssize_t got; (got = read(from, chunk, sizeof chunk)) != 0;) {
        if (got < 0 && !may_retry(from, POLLIN)) return;
        for (ssize_t done = 0; done < got;) {
            ssize_t put = write(to, chunk + done, (size_t)(got - done));
            if (put < 0 && !may_retry(to, POLLOUT)) return;
            if (put > 0) done += put;
        }
    }
}

static void *carry_inward(void *context) {
    const struct relay *relay = context;
    copy(STDIN_FILENO, relay->socket);
    shutdown(relay->socket, SHUT_WR);
    return NULL;
}

static void *carry_outward(void *context) {
    const struct relay *relay = context;
    copy(relay->socket, STDOUT_FILENO);
    shutdown(relay->socket, SHUT_RDWR);
    return NULL;
}

bool relay_start(struct relay *relay, int socket, struct error *err) {
    pthread_t inward;
    relay->socket = socket;
    if ((errno = pthread_create(&inward, NULL, carry_inward, relay)) ||
        (errno = pthread_detach(inward)) ||
        (errno = pthread_create(&relay->outward, NULL, carry_outward, relay)))
        return fail_errno(err, ERROR_DAEMON, "cannot start a thread");
    return true;
}

void relay_finish(struct relay *relay) {
    pthread_join(relay->outward, NULL);
}
