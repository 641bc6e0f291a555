#include "client/lib/conn/exchange.h"

#include <pthread.h>

#include "client/lib/conn/connections.h"
#include "proto/limits.h"
#include "proto/message.h"

static _Thread_local bool was_refused;

static bool send_to(const struct line *line, enum opcode opcode, uint32_t id,
                    const struct buffer *payload, struct error *err) {
    if (stream_send_buffer(&line->stream, opcode, id, payload, err)) return true;
    line_hear_last_words(line, err);
    return false;
}

static bool answer_question(const struct line *line, const struct header_source *headers,
                            const struct frame *question, struct error *err) {
    struct buffer reply = BUFFER_UP_TO(LIMIT_REQUEST);
    bool ok = serve_files(headers, question, &reply, err) &&
              send_to(line, OP_FILES, question->id, &reply, err);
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
static bool converse(struct connection *connection, struct inbox *inbox,
                     const struct exchange *request, struct block **ret_reply, struct error *err) {
    const struct line *line = &connection->line;
    if (!line_accepts(line, request->opcode, buffer_slice(request->payload), err)) return true;
    uint32_t id = connection_next_id(connection);
    bool going = send_to(line, request->opcode, id, request->payload, err);
    bool has_ended = false;
    struct frame frame;
    while (going && next_frame(inbox, &line->stream, &frame, err)) {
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
            going = answer_question(line, request->headers, &frame, err);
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
    if (connect_options->mode == DIAL_PRIVATE || connect_options->mode == DIAL_MEANT) return false;
    if (connect_options->mode == DIAL_SHARED && !attempts->was_service) return false;
    dial_note_failure(attempts->was_service, err);
    attempts->failures = 0;
    if (attempts->was_service)
        connect_options->shuns_service = true;
    else
        connect_options->mode = DIAL_PRIVATE;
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
    connections_close_idle(); /* they are likely to lead to the same daemon */
    if (err->code == ERROR_DAEMON && ++attempts->failures < SHARED_TRIES) return true;
    return turn_to_next_daemon(attempts, err);
}

static struct block *try_daemons(struct attempts *attempts, const struct exchange *request,
                                 struct error *err) {
    for (;;) {
        struct connection *connection = connection_take(&attempts->connect_options, err);
        if (!connection) return NULL;
        attempts->was_service = connection->line.is_service;
        struct inbox inbox;
        inbox.at = inbox.end = 0;
        struct block *reply = NULL;
        bool has_ended = converse(connection, &inbox, request, &reply, err);
        connection_return(connection, has_ended && inbox.at == inbox.end);
        if (reply) return reply;
        bool goes_on = error_is_refusal(err, has_ended) ? attempts_after_refusal(attempts, err)
                                                        : attempts_after_failure(attempts, err);
        if (!goes_on) return NULL;
    }
}

struct block *exchange(const struct exchange *request, struct error *err) {
    /* A thread cancelled in here would leave its connection taken, and a compile without files. */
    int before;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before);
    if (was_refused) dial_clear_notice(); /* it was about that request alone */
    struct attempts attempts = {.connect_options = request->connect_options};
    struct block *reply = try_daemons(&attempts, request, err);
    was_refused = attempts.connect_options.was_refused;
    pthread_setcancelstate(before, NULL);
    return reply;
}

bool exchange_was_refused(void) {
    return was_refused;
}
