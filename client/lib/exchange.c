#include "client/lib/exchange.h"

#include <pthread.h>

#include "client/lib/connections.h"
#include "proto/limits.h"
#include "proto/message.h"

#define SHARED_TRIES 4
#define PING_AFTER_MS 2000

static bool answer_question(const struct connection *connection, const struct exchange *request,
                            const struct frame *question, struct error *err) {
    struct buffer reply = BUFFER_UP_TO(LIMIT_REQUEST);
    bool ok = serve_files(request->headers, question, &reply, err) &&
              stream_send_buffer(&connection->line.stream, OP_FILES, question->id, &reply, err);
    buffer_free(&reply);
    return ok;
}

/* A compile may take any time, but a daemon that is alive answers a ping at once. */
static bool next_frame(const struct stream *stream, struct frame *ret_frame, struct error *err) {
    for (;;) {
        if (!stream_wait(stream, PING_AFTER_MS) &&
            !stream_send(stream, OP_PING, 0, (struct slice){0}, err))
            return false;
        if (stream_receive(stream, LIMIT_RESULT, ret_frame, err) != STREAM_FRAME) return false;
        if (ret_frame->opcode != OP_PING) return true;
        block_drop(ret_frame->payload);
    }
}

static struct block *converse(struct connection *connection, const struct exchange *request,
                              struct error *err) {
    const struct stream *stream = &connection->line.stream;
    /* Id 0 is for errors about the whole connection. */
    uint32_t id = connection->last_id = connection->last_id % UINT32_MAX + 1;
    bool going = stream_send_buffer(stream, request->opcode, id, request->payload, err);
    struct frame frame;
    while (going && next_frame(stream, &frame, err)) {
        if (frame.id == id && frame.opcode == request->reply_opcode) return frame.payload;
        bool is_question = frame.opcode == OP_STAT || frame.opcode == OP_READ;
        going = false;
        if (frame.opcode == OP_ERROR)
            error_decode(block_slice(frame.payload), err);
        else if (frame.id == id && is_question && request->headers)
            going = answer_question(connection, request, &frame, err);
        else
            error_set(err, ERROR_PROTOCOL, "the daemon sent opcode %u out of turn", frame.opcode);
        block_drop(frame.payload);
    }
    return NULL;
}

/* Faults of this daemon and not of the request: it is frozen, its files were deleted, or it is in
 * another container and lacks our NVRTC. */
static bool another_daemon_may_do(enum error_code code) {
    return code == ERROR_DAEMON || code == ERROR_IO || code == ERROR_NO_COMPILER ||
           code == ERROR_PROTOCOL;
}

static struct block *try_daemons(const struct exchange *request, struct error *err) {
    enum dial_mode mode = request->mode;
    for (int tries = 1;; tries++) {
        struct connection *connection = connection_take(mode, err);
        if (!connection) return NULL;
        struct block *reply = converse(connection, request, err);
        connection_return(connection, reply != NULL);
        if (reply || mode == DIAL_PRIVATE || !another_daemon_may_do(err->code)) return reply;
        if (err->code == ERROR_DAEMON && tries < SHARED_TRIES) continue;
        if (mode == DIAL_SHARED) return NULL;
        dial_note_failure(err);
        mode = DIAL_PRIVATE;
    }
}

struct block *exchange(const struct exchange *request, struct error *err) {
    /* A thread cancelled in here would leave its connection taken, and a compile without files. */
    int before;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before);
    struct block *reply = try_daemons(request, err);
    pthread_setcancelstate(before, NULL);
    return reply;
}
