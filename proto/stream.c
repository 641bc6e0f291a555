#include "proto/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/text.h"

/* Pipes have no MSG_NOSIGNAL: block the signal for this thread, and swallow the one we cause.
 * A write that the reader's exit cuts short raises it too, without failing. */
static ssize_t write_pipe_quietly(int fd, const struct iovec *parts, int count) {
    sigset_t sigpipe, before, pending;
    sigemptyset(&sigpipe);
    sigaddset(&sigpipe, SIGPIPE);
    /* On Linux this is pthread_sigmask, which older glibcs keep in another library. */
    sigprocmask(SIG_BLOCK, &sigpipe, &before);
    sigpending(&pending);
    ssize_t put = writev(fd, parts, count);
    int cause = errno;
    if (!sigismember(&pending, SIGPIPE)) sigtimedwait(&sigpipe, NULL, &(struct timespec){0});
    sigprocmask(SIG_SETMASK, &before, NULL);
    errno = cause;
    return put;
}

static ssize_t write_some(const struct stream *stream, struct iovec parts[2]) {
    if (stream->in != stream->out) return write_pipe_quietly(stream->out, parts, 2);
    return sendmsg(stream->out, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2},
                   MSG_NOSIGNAL | (stream->timeout_ms ? MSG_DONTWAIT : 0));
}

static bool wait_for(int fd, short events, int64_t deadline_ms) {
    int ready;
    do ready = poll(&(struct pollfd){fd, events, 0}, 1, clock_poll_timeout(deadline_ms));
    while (ready < 0 && errno == EINTR);
    if (ready == 0) errno = ETIMEDOUT;
    return ready > 0;
}

bool stream_wait(const struct stream *stream, int timeout_ms) {
    return wait_for(stream->in, POLLIN, clock_monotonic_ms() + timeout_ms);
}

static bool may_retry(int fd, short events, int timeout_ms) {
    if (errno != EAGAIN) return errno == EINTR;
    return wait_for(fd, events, timeout_ms ? clock_monotonic_ms() + timeout_ms : NO_DEADLINE);
}

static bool fail_transfer(const char *action, struct error *err) {
    return fail_errno(err, errno == ETIMEDOUT ? ERROR_IO : ERROR_DAEMON, "cannot %s the connection",
                      action);
}

bool stream_send(const struct stream *stream, uint32_t opcode, uint32_t id, struct slice payload,
                 struct error *err) {
    uint8_t header[FRAME_HEADER_SIZE];
    frame_header_encode(header, opcode, id, payload.size);
    struct iovec parts[2] = {{header, sizeof header}, {(void *)payload.at, payload.size}};
    while (parts[0].iov_len || parts[1].iov_len) {
        ssize_t put = write_some(stream, parts);
        if (put < 0 && !may_retry(stream->out, POLLOUT, stream->timeout_ms))
            return fail_transfer("write to", err);
        for (int i = 0; i < 2 && put > 0; i++) {
            size_t used = min_u64((size_t)put, parts[i].iov_len);
            parts[i] = (struct iovec){(char *)parts[i].iov_base + used, parts[i].iov_len - used};
            put -= (ssize_t)used;
        }
    }
    return true;
}

bool stream_send_buffer(const struct stream *stream, uint32_t opcode, uint32_t id,
                        const struct buffer *payload, struct error *err) {
    if (payload->error == BUFFER_OVER_LIMIT)
        return fail(err, ERROR_LIMIT, "the message is over the limit of %s; split the program",
                    text_of_size(payload->limit).text);
    if (payload->error) return fail_memory(err);
    return stream_send(stream, opcode, id, buffer_slice(payload), err);
}

void stream_limit_blocking(const struct stream *stream, int timeout_ms) {
    struct timeval timeout = {timeout_ms / 1000, timeout_ms % 1000 * 1000L};
    if (stream->in == stream->out &&
        setsockopt(stream->in, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0)
        return;
    fcntl(stream->in, F_SETFL, O_NONBLOCK);
    fcntl(stream->out, F_SETFL, O_NONBLOCK);
}

bool inbox_wait(struct inbox *inbox, const struct stream *stream, int timeout_ms) {
    if (inbox->at < inbox->end) return true;
    int64_t deadline_ms = clock_monotonic_ms() + timeout_ms;
    ssize_t got = read(stream->in, inbox->bytes, sizeof inbox->bytes);
    inbox->at = 0;
    inbox->end = got > 0 ? (size_t)got : 0;
    return got >= 0 || wait_for(stream->in, POLLIN, deadline_ms);
}

static ssize_t read_some(struct inbox *inbox, const struct stream *stream, uint8_t *out,
                         size_t size) {
    if (inbox && inbox->at < inbox->end) {
        size = min_u64(size, inbox->end - inbox->at);
        memcpy(out, inbox->bytes + inbox->at, size);
        inbox->at += size;
        return (ssize_t)size;
    }
    bool may_block = stream->in != stream->out || !stream->timeout_ms;
    ssize_t got;
    do got = may_block ? read(stream->in, out, size) : recv(stream->in, out, size, MSG_DONTWAIT);
    while (got < 0 && may_retry(stream->in, POLLIN, stream->timeout_ms));
    return got;
}

bool stream_receive(const struct stream *stream, size_t limit, struct frame *ret_frame,
                    struct error *err) {
    return inbox_receive(NULL, stream, limit, ret_frame, err);
}

bool inbox_receive(struct inbox *inbox, const struct stream *stream, size_t limit,
                   struct frame *ret_frame, struct error *err) {
    struct frame_parser parser = {.limit = limit};
    enum frame_step step = FRAME_PARTIAL;
    while (step == FRAME_PARTIAL) {
        size_t size;
        uint8_t *out = frame_parser_reserve(&parser, &size);
        ssize_t got = read_some(inbox, stream, out, size);
        if (got > 0) {
            step = frame_parser_advance(&parser, (size_t)got, ret_frame, err);
        } else if (got < 0) {
            fail_transfer("read from", err);
            break;
        } else if (frame_parser_is_inside(&parser)) {
            error_set(err, ERROR_DAEMON, "the connection ended in the middle of a frame");
            break;
        } else {
            return fail(err, ERROR_DAEMON, "the connection was closed");
        }
    }
    frame_parser_reset(&parser);
    return step == FRAME_WHOLE;
}

void stream_close(struct stream *stream) {
    if (stream->out != stream->in) fd_close(&stream->out);
    fd_close(&stream->in);
    *stream = STREAM_CLOSED;
}
