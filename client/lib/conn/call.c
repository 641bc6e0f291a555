#include "client/lib/conn/call.h"

#include <pthread.h>

#include "client/lib/conn/conn_pool.h"
#include "proto/message.h"

static _Thread_local bool was_refused;

/* A question with id 0 is about a guess. It must not hold up this request's own reply, and its
 * headers must not make this request path-dependent. */
static bool answer_question(const struct daemon_conn *conn, const struct inbox *inbox,
                            struct file_source files, const struct frame *question,
                            struct error *err) {
    struct incoming incoming = {&conn->stream, inbox};
    struct path_map map = files.path_map ? *files.path_map : (struct path_map){0};
    if (!question->id) {
        files.interrupter = &incoming;
        files.path_map = &map;
    }
    struct buffer reply = BUFFER_UP_TO(LIMIT_REQUEST);
    bool ok = serve_files(&files, question, &reply, err) &&
              daemon_conn_send(conn, OP_FILES, question->id, &reply, err);
    buffer_free(&reply);
    return ok;
}

/* Pings the daemon while it is silent, and skips the answers. */
static bool next_frame(struct inbox *inbox, const struct stream *stream, struct frame *ret_frame,
                       struct error *err) {
    for (;;) {
        if (!inbox_wait(inbox, stream, PING_AFTER_MS) &&
            !stream_send(stream, OP_PING, 0, (struct slice){0}, err))
            return false;
        if (!inbox_receive(inbox, stream, LIMIT_RESULT, ret_frame, err)) return false;
        if (ret_frame->opcode != OP_PING) return true;
        block_unref(ret_frame->payload);
    }
}

/* The next kernel of a program mostly has the headers of the last. */
static struct early_statuses stat_likely_paths(const struct pooled_conn *pooled,
                                               const struct inbox *inbox,
                                               const struct file_source *files) {
    if (!pooled->last_stat || !files || files->options_tag != pooled->last_options_tag)
        return (struct early_statuses){0};
    struct reader in = reader_of(block_slice(pooled->last_stat));
    struct file_source until_asked = *files;
    until_asked.interrupter = &(struct incoming){&pooled->conn.stream, inbox};
    return stat_early(&until_asked, reader_list(&in));
}

static struct file_source with_early(struct file_source files, const struct early_statuses *early) {
    files.early = early;
    return files;
}

/* Returns whether the request was answered, with a reply or with `err`. If not, the connection is
 * of no more use. `*ret_stat` is set to the first question, if that is an OP_STAT. */
static bool await_reply(const struct daemon_conn *conn, struct inbox *inbox, uint32_t id,
                        const struct daemon_call *call, const struct early_statuses *early,
                        struct block **ret_stat, struct block **ret_reply, struct error *err) {
    for (struct frame frame; next_frame(inbox, &conn->stream, &frame, err); early = NULL) {
        if (frame.id == id && frame.opcode == call->reply_opcode) {
            *ret_reply = frame.payload;
            return true;
        }
        bool is_question = frame.opcode == OP_STAT || frame.opcode == OP_READ, goes_on = false;
        if (frame.opcode == OP_ERROR)
            error_decode(block_slice(frame.payload), err);
        else if ((frame.id == id || !frame.id) && is_question && call->files)
            goes_on = answer_question(conn, inbox, with_early(*call->files, early), &frame, err);
        else
            error_set(err, ERROR_PROTOCOL, "the daemon sent opcode %u out of turn", frame.opcode);
        if (goes_on && early && frame.opcode == OP_STAT) *ret_stat = block_ref(frame.payload);
        block_unref(frame.payload);
        if (!goes_on) return frame.id == id && frame.opcode == OP_ERROR;
    }
    return false;
}

/* Returns as await_reply does. */
static bool call_on(struct pooled_conn *pooled, struct inbox *inbox, const struct daemon_call *call,
                    struct block **ret_reply, struct error *err) {
    const struct daemon_conn *conn = &pooled->conn;
    if (!daemon_conn_accepts(conn, call->opcode, buffer_slice(call->payload), err)) return true;
    uint32_t id = pooled_conn_next_id(pooled);
    if (!daemon_conn_send(conn, call->opcode, id, call->payload, err)) return false;
    struct early_statuses early = stat_likely_paths(pooled, inbox, call->files);
    struct block *stat = NULL;
    bool was_answered = await_reply(conn, inbox, id, call, &early, &stat, ret_reply, err);
    buffer_free(&early.answers);
    block_unref(pooled->last_stat);
    pooled->last_stat = stat;
    if (stat) pooled->last_options_tag = call->files->options_tag;
    return was_answered;
}

/* A daemon that is stopping replies with ERROR_DAEMON. A daemon that has no memory for a frame
 * cannot skip it, and so ends the connection with ERROR_LIMIT. */
bool error_is_refusal(const struct error *err, bool is_reply) {
    return is_reply ? err->code != ERROR_DAEMON : err->code == ERROR_LIMIT;
}

bool retry_after_refusal(struct connect_options *options, bool was_service,
                         const struct error *err) {
    options->was_refused = true;
    bool is_over_service_cap = err->code == ERROR_LIMIT && was_service && options->compiler;
    /* The daemon lacks the compiler, cannot start a worker, or is too old for the request. */
    bool is_unable =
        err->code == ERROR_NO_COMPILER || err->code == ERROR_IO || err->code == ERROR_PROTOCOL;
    return (is_over_service_cap || is_unable) && connect_options_advance(options, was_service, err);
}

bool error_is_daemon_failure(const struct error *err) {
    return err->code == ERROR_DAEMON || err->code == ERROR_IO || err->code == ERROR_PROTOCOL;
}

bool retry_after_failure(struct connect_options *options, bool was_service,
                         const struct error *err) {
    if (!error_is_daemon_failure(err)) return false;
    conn_pool_close_idle(); /* the idle connections are likely to lead to the same daemon */
    if (err->code == ERROR_DAEMON && ++options->failures < MAX_DAEMON_TRIES) return true;
    return connect_options_advance(options, was_service, err);
}

static struct block *call_with_retries(struct connect_options *options,
                                       const struct daemon_call *call, struct error *err) {
    for (;;) {
        struct pooled_conn *pooled = conn_pool_take(options, err);
        if (!pooled) return NULL;
        bool was_service = pooled->conn.is_service;
        struct inbox inbox;
        inbox.at = inbox.end = 0;
        struct block *reply = NULL;
        bool was_answered = call_on(pooled, &inbox, call, &reply, err);
        conn_pool_return(pooled, was_answered && inbox.at == inbox.end);
        if (reply) return reply;
        bool tries_again = error_is_refusal(err, was_answered)
                               ? retry_after_refusal(options, was_service, err)
                               : retry_after_failure(options, was_service, err);
        if (!tries_again) return NULL;
    }
}

struct block *daemon_call(const struct daemon_call *call, struct error *err) {
    /* A thread cancelled in here would leave its connection taken, and a compile without files. */
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    if (was_refused) connect_clear_notice(); /* the notice was about that request alone */
    struct connect_options options = call->connect_options;
    struct block *reply = call_with_retries(&options, call, err);
    was_refused = options.was_refused;
    pthread_setcancelstate(cancel_state, NULL);
    return reply;
}

bool daemon_call_was_refused(void) {
    return was_refused;
}
