#include "daemon/link.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "proto/message.h"

/* libuv does not bound its write queue, so a peer that does not read is not read from. */
#define UNSENT_PAUSE (64 * MIB)

/* What a link may read or write before the others have had a turn. Fresh memory makes it slow. */
#define TURN_BYTES (128 * KIB)

struct link {
    uv_pipe_t pipe;
    const struct link_events *events;
    void *owner;
    struct frame_parser parser;
    bool paused, has_had_turn;
};

struct pending_write {
    uv_write_t request;
    struct block *keeper;
    uint8_t copied[];
};

/* Shared by all links, so that an idle one holds no buffer. */
static uint8_t intake[64 * KIB];

static uv_stream_t *stream_of(struct link *link) {
    return (uv_stream_t *)&link->pipe;
}

static bool is_closing(const struct link *link) {
    return uv_is_closing((const uv_handle_t *)&link->pipe);
}

struct link *link_new(uv_loop_t *loop, const struct link_events *events, void *owner) {
    struct link *link = must(calloc(1, sizeof *link));
    uv_pipe_init(loop, &link->pipe, 0);
    link->pipe.data = link;
    link->events = events;
    link->owner = owner;
    return link;
}

uv_pipe_t *link_pipe(struct link *link) {
    return &link->pipe;
}

void link_set_limit(struct link *link, size_t frame_limit) {
    link->parser.limit = frame_limit;
}

static void end(struct link *link, const struct error *why) {
    uv_read_stop(stream_of(link));
    link->events->ended(link->owner, why);
}

/* Returns whether the link wants more. */
static bool advance(struct link *link, size_t size) {
    struct frame frame;
    struct error err;
    enum frame_step step = frame_parser_advance(&link->parser, size, &frame, &err);
    if (step == FRAME_REFUSED) end(link, &err);
    if (step == FRAME_WHOLE) {
        link->events->frame(link->owner, &frame);
        block_drop(frame.payload);
    }
    return step != FRAME_REFUSED && !is_closing(link);
}

static void offer_room(uv_handle_t *handle, size_t suggested, uv_buf_t *ret_room) {
    (void)suggested;
    struct link *link = handle->data;
    size_t size;
    uint8_t *room = frame_parser_room(&link->parser, &size);
    *ret_room = size >= sizeof intake ? uv_buf_init((char *)room, (unsigned)least(size, TURN_BYTES))
                                      : uv_buf_init((char *)intake, sizeof intake);
    /* After a full read libuv reads again at once, unless it is given no room. */
    if (link->has_had_turn) ret_room->len = 0;
}

static void on_read(uv_stream_t *stream, ssize_t got, const uv_buf_t *into) {
    struct link *link = stream->data;
    link->has_had_turn = got > 0 && (size_t)got == into->len;
    if (got == UV_ENOBUFS) return;
    if (got < 0) {
        struct error cut;
        error_set(&cut, ERROR_PROTOCOL, "the connection ended in the middle of a frame");
        end(link, frame_parser_is_inside(&link->parser) ? &cut : NULL);
        return;
    }
    if (into->base != (char *)intake) {
        advance(link, (size_t)got);
        return;
    }
    for (size_t done = 0, size; done < (size_t)got; done += size) {
        uint8_t *room = frame_parser_room(&link->parser, &size);
        size = least(size, (size_t)got - done);
        memcpy(room, intake + done, size);
        if (!advance(link, size)) return;
    }
}

void link_start(struct link *link) {
    link->paused = false;
    uv_read_start(stream_of(link), offer_room, on_read);
}

size_t link_unsent(const struct link *link) {
    return uv_stream_get_write_queue_size((const uv_stream_t *)&link->pipe);
}

static void on_written(uv_write_t *request, int status) {
    (void)status;
    struct link *link = request->handle->data;
    struct pending_write *write = CONTAINER_OF(request, struct pending_write, request);
    block_drop(write->keeper);
    free(write);
    if (link->paused && !is_closing(link) && link_unsent(link) < UNSENT_PAUSE) link_start(link);
}

/* The first two parts are copied. */
static bool queue_write(struct link *link, const uv_buf_t parts[3], struct block *keeper) {
    size_t copied = parts[0].len + parts[1].len;
    struct pending_write *write = must(malloc(sizeof *write + copied));
    if (parts[0].len) memcpy(write->copied, parts[0].base, parts[0].len);
    if (parts[1].len) memcpy(write->copied + parts[0].len, parts[1].base, parts[1].len);
    write->keeper = block_hold(keeper);
    uv_buf_t rest[] = {{(char *)write->copied, copied}, parts[2]};
    if (uv_write(&write->request, stream_of(link), rest, COUNT_OF(rest), on_written) == 0)
        return true;
    block_drop(keeper);
    free(write);
    return false;
}

/* In pieces, since one write goes on for as long as the peer keeps up. */
static void queue_rest(struct link *link, uv_buf_t parts[3], size_t body_left,
                       struct block *keeper) {
    do {
        parts[2].len = least(body_left, TURN_BYTES);
        if (!queue_write(link, parts, keeper)) return;
        parts[0].len = parts[1].len = 0;
        body_left -= parts[2].len;
        if (body_left) parts[2].base += parts[2].len;
    } while (body_left);
    if (link_unsent(link) < UNSENT_PAUSE) return;
    link->paused = true;
    uv_read_stop(stream_of(link));
}

void link_send(struct link *link, uint32_t opcode, uint32_t id, struct slice head,
               struct block *keeper, struct slice body) {
    uint8_t header[FRAME_HEADER_SIZE];
    frame_header_encode(header, opcode, id, head.size + body.size);
    uv_buf_t parts[] = {{(char *)header, sizeof header},
                        {(char *)head.at, head.size},
                        {(char *)body.at, least(body.size, TURN_BYTES)}};
    size_t beyond = body.size - parts[2].len;
    int put = uv_try_write(stream_of(link), parts, COUNT_OF(parts));
    if (put < 0 && put != UV_EAGAIN) return;
    size_t sent = put < 0 ? 0 : (size_t)put;
    if (sent == sizeof header + head.size + body.size) return;
    for (uv_buf_t *part = parts; sent; part++) {
        size_t used = least(sent, part->len);
        if (used) *part = (uv_buf_t){part->base + used, part->len - used};
        sent -= used;
    }
    queue_rest(link, parts, parts[2].len + beyond, keeper);
}

void link_send_block(struct link *link, uint32_t opcode, uint32_t id, struct block *payload) {
    link_send(link, opcode, id, (struct slice){0}, payload, block_slice(payload));
}

void link_send_buffer(struct link *link, uint32_t opcode, uint32_t id, struct buffer *payload) {
    must(payload->fault ? NULL : payload);
    link_send(link, opcode, id, buffer_slice(payload), NULL, (struct slice){0});
    buffer_free(payload);
}

void link_send_error(struct link *link, uint32_t id, const struct error *err) {
    struct buffer payload = BUFFER_UP_TO(2 * sizeof *err);
    error_encode(&payload, err);
    link_send_buffer(link, OP_ERROR, id, &payload);
}

static void on_closed(uv_handle_t *handle) {
    struct link *link = handle->data;
    frame_parser_reset(&link->parser);
    free(link);
}

void link_close(struct link *link) {
    uv_close((uv_handle_t *)&link->pipe, on_closed);
}
