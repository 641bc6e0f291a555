#include "client/lib/conn/call.h"

#include <pthread.h>

#include "client/lib/conn/conn_pool.h"
#include "proto/limits.h"
#include "proto/message.h"

static _Thread_local bool was_refused;

static bool send_to(const struct daemon_conn *conn, enum opcode opcode, uint32_t id,
                    const struct buffer *payload, struct error *err) {
    if (stream_send_buffer(&conn->stream, opcode, id, payload, err)) return true;
    daemon_conn_read_final_error(conn, err);
    return false;
}

static bool answer_question(const struct daemon_conn *conn, const struct header_source *headers,
                            const struct frame *question, struct error *err) {
    struct buffer reply = BUFFER_UP_TO(LIMIT_REQUEST);
    bool ok = serve_files(headers, question, &reply, err) &&
              send_to(conn, OP_FILES, question->id, &reply, err);
    buffer_free(&reply);
    return ok;
}

/* A compile may take any time, but a daemon that is alive answers a ping at once. */
static bool next_frame(struct inbox *inbox, const struct stream *stream, struct frame *ret_frame,
                       struct error *err) {
    for (;;) {
        if (!inbox_wait(inbox, stream, PING_AFTER_MS) &&
            !stream_send(stream, OP_PING, 0, (struct slice){0}, err))
            return false;
        if (inbox_receive(inbox, stream, LIMIT_RESULT, ret_frame, err) != STREAM_FRAME)
            return false;
        if (ret_frame->opcode != OP_PING) return true;
        block_unref(ret_frame->payload);
    }
}

/* Returns whether the daemon ended the request: with a reply, or else with `err`. */
static bool converse(struct pooled_conn *pooled, struct inbox *inbox,
                     const struct daemon_call *request, struct block **ret_reply,
                     struct error *err) {
    const struct daemon_conn *conn = &pooled->conn;
    if (!daemon_conn_accepts(conn, request->opcode, buffer_slice(request->payload), err))
        return true;
    uint32_t id = pooled_conn_next_id(pooled);
    bool going = send_to(conn, request->opcode, id, request->payload, err);
    bool has_ended = false;
    struct frame frame;
    while (going && next_frame(inbox, &conn->stream, &frame, err)) {
        if (frame.id == id && frame.opcode == request->reply_opcode) {
            *ret_reply = frame.payload;
            return true;
        }
        bool is_question = frame.opcode == OP_STAT || frame.opcode == OP_READ;
        going = false;
        has_ended = frame.id == id && frame.opcode == OP_ERROR;
        if (frame.opcode == OP_ERROR)
            error_decode(block_slice(frame.payload), err);
        else if (frame.id == id && is_question && request->headers)
            going = answer_question(conn, request->headers, &frame, err);
        else
            error_set(err, ERROR_PROTOCOL, "the daemon sent opcode %u out of turn", frame.opcode);
        block_unref(frame.payload);
    }
    return has_ended;
}

/* A daemon that is stopping replies with ERROR_DAEMON. One that has no room for a frame cannot
 * skip it, and so ends the connection with ERROR_LIMIT. */
bool error_is_refusal(const struct error *err, bool is_reply) {
    return is_reply ? err->code != ERROR_DAEMON : err->code == ERROR_LIMIT;
}

/* From the service to the user's own daemon, and from that to a private one. */
static bool turn_to_next_daemon(struct attempts *attempts, const struct error *err) {
    struct connect_options *connect_options = &attempts->connect_options;
    if (connect_options->mode == CONNECT_PRIVATE || connect_options->mode == CONNECT_NO_FALLBACK)
        return false;
    if (connect_options->mode == CONNECT_NOT_PRIVATE && !attempts->was_service) return false;
    connect_note_failure(attempts->was_service, err);
    attempts->failures = 0;
    if (attempts->was_service)
        connect_options->shuns_service = true;
    else
        connect_options->mode = CONNECT_PRIVATE;
    return true;
}

/* The daemon lacks our compiler, cannot start a worker, is too old for the request, or is the
 * service and we have had our share. */
static bool another_daemon_may_accept(const struct attempts *attempts, enum error_code code) {
    if (code == ERROR_LIMIT) return attempts->was_service && attempts->connect_options.compiler;
    return code == ERROR_NO_COMPILER || code == ERROR_IO || code == ERROR_PROTOCOL;
}

bool attempts_after_refusal(struct attempts *attempts, const struct error *err) {
    attempts->connect_options.was_refused = true;
    return another_daemon_may_accept(attempts, err->code) && turn_to_next_daemon(attempts, err);
}

bool attempts_after_failure(struct attempts *attempts, const struct error *err) {
    /* Any other error is this process's own, such as a lack of memory. */
    if (err->code != ERROR_DAEMON && err->code != ERROR_IO && err->code != ERROR_PROTOCOL)
        return false;
    conn_pool_close_idle(); /* they are likely to lead to the same daemon */
    if (err->code == ERROR_DAEMON && ++attempts->failures < MAX_DAEMON_TRIES) return true;
    return turn_to_next_daemon(attempts, err);
}

static struct block *try_daemons(struct attempts *attempts, const struct daemon_call *request,
                                 struct error *err) {
    for (;;) {
        struct pooled_conn *pooled = conn_pool_take(&attempts->connect_options, err);
        if (!pooled) return NULL;
        attempts->was_service = pooled->conn.is_service;
        struct inbox inbox;
        inbox.at = inbox.end = 0;
        struct block *reply = NULL;
        bool has_ended = converse(pooled, &inbox, request, &reply, err);
        conn_pool_return(pooled, has_ended && inbox.at == inbox.end);
        if (reply) return reply;
        bool goes_on = error_is_refusal(err, has_ended) ? attempts_after_refusal(attempts, err)
                                                        : attempts_after_failure(attempts, err);
        if (!goes_on) return NULL;
    }
}

struct block *daemon_call(const struct daemon_call *request, struct error *err) {
    /* A thread cancelled in here would leave its connection taken, and a compile without files. */
    int before;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before);
    if (was_refused) connect_clear_notice(); /* it was about that request alone */
    struct attempts attempts = {.connect_options = request->connect_options};
    struct block *reply = try_daemons(&attempts, request, err);
    was_refused = attempts.connect_options.was_refused;
    pthread_setcancelstate(before, NULL);
    return reply;
}

bool daemon_call_was_refused(void) {
    return was_refused;
}
