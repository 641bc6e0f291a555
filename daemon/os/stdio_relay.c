#include "daemon/os/stdio_relay.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/bytes.h"

/* The parent process may have left the descriptors non-blocking. */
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

static void *copy_from_stdin(void *context) {
    const struct stdio_relay *relay = context;
    copy(STDIN_FILENO, relay->socket);
    shutdown(relay->socket, SHUT_WR);
    return NULL;
}

static void *copy_to_stdout(void *context) {
    const struct stdio_relay *relay = context;
    copy(relay->socket, STDOUT_FILENO);
    shutdown(relay->socket, SHUT_RDWR);
    return NULL;
}

bool stdio_relay_start(struct stdio_relay *relay, int socket, struct error *err) {
    pthread_t reader;
    relay->socket = socket;
    errno = pthread_create(&reader, NULL, copy_from_stdin, relay);
    if (!errno) errno = pthread_detach(reader);
    if (!errno) errno = pthread_create(&relay->writer, NULL, copy_to_stdout, relay);
    if (errno) return fail_errno(err, ERROR_DAEMON, "cannot start a thread");
    return true;
}

void stdio_relay_finish(struct stdio_relay *relay) {
    pthread_join(relay->writer, NULL);
}
