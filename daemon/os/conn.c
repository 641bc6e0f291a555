#include "daemon/os/conn.h"

#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#include "base/log.h"
#include "base/text.h"
#include "proto/message.h"

/* A peer that does not read is not read from. */
#define UNSENT_PAUSE (64 * MIB)

#define MALLOC_OVERHEAD 24

/* What a link may read or write before the others have had a turn. Fresh memory makes it slow. */
#define TURN_BYTES (128 * KIB)

/* What is left of a frame: first some bytes of its own, then a part of `keeper`. */
struct outgoing {
    struct slice parts[2];
    struct block *keeper;
    size_t cost; /* in memory, without the keeper */
    struct outgoing *prev, *next;
    uint8_t copied[];
};

struct link {
    uv_pipe_t pipe;
    const struct link_events *events;
    void *owner;
    struct frame_parser parser;
    bool paused, has_had_turn;
    struct allowance *allowance; /* may be NULL */
    uint64_t charged;

    /* libuv is given one piece at a time, since it writes on for as long as the peer keeps up. */
    struct outgoing *outgoing;
    size_t unsent, outgoing_cost, piece_size;
    uv_write_t piece;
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

void link_set_allowance(struct link *link, struct allowance *allowance) {
    link->allowance = allowance;
}

static void charge(struct link *link) {
    uint64_t held = link->outgoing_cost + block_slice(link->parser.frame.payload).size;
    if (link->allowance) link->allowance->used += held - link->charged;
    link->charged = held;
}

/* Small frames pass, so that a client can still answer and cancel. */
static bool covers_new_frame(const struct link *link, struct error *err) {
    size_t size = block_slice(link->parser.frame.payload).size;
    return size <= sizeof intake || !link->allowance || allowance_covers(link->allowance, size) ||
           fail(err, ERROR_LIMIT, "a user may have only %s in flight, and a frame has %s more",
                text_of_size(link->allowance->limit).text, text_of_size(size).text);
}

static void end(struct link *link, const struct error *why) {
    uv_read_stop(stream_of(link));
    link->events->ended(link->owner, why);
}

/* Returns whether the link wants more. */
static bool advance(struct link *link, size_t size) {
    struct frame frame;
    struct error err;
    bool was_in_header = !link->parser.frame.payload;
    enum frame_step step = frame_parser_advance(&link->parser, size, &frame, &err);
    if (step == FRAME_PARTIAL && was_in_header && !covers_new_frame(link, &err))
        step = FRAME_REFUSED;
    charge(link);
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
    return link->unsent;
}

bool link_is_quiet(const struct link *link) {
    return !link->unsent && !frame_parser_is_inside(&link->parser);
}

static void skip(struct slice *parts, size_t count, size_t size) {
    for (; count; parts++, count--) {
        size_t used = least(size, parts->size);
        if (used) *parts = (struct slice){parts->at + used, parts->size - used};
        size -= used;
    }
}

/* Returns the size of a turn's worth of the parts. */
static size_t cut_piece(const struct slice *parts, size_t count, uv_buf_t *ret_piece) {
    size_t size = 0;
    for (size_t i = 0; i < count; size += ret_piece[i++].len)
        ret_piece[i] = (uv_buf_t){(char *)parts[i].at, least(parts[i].size, TURN_BYTES - size)};
    return size;
}

static void drop_first(struct link *link) {
    struct outgoing *first = link->outgoing;
    link->unsent -= first->parts[0].size + first->parts[1].size;
    link->outgoing_cost -= first->cost;
    DL_DELETE(link->outgoing, first);
    allowance_refund(link->allowance, first->keeper);
    block_drop(first->keeper);
    free(first);
}

/* A small frame takes many times its size. */
static bool is_congested(const struct link *link) {
    return link->unsent >= UNSENT_PAUSE || link->outgoing_cost >= UNSENT_PAUSE ||
           (link->outgoing && link->allowance && !allowance_covers(link->allowance, 0));
}

static void on_written(uv_write_t *request, int status);

static void write_piece(struct link *link) {
    uv_buf_t piece[2];
    link->piece_size = cut_piece(link->outgoing->parts, COUNT_OF(piece), piece);
    if (uv_write(&link->piece, stream_of(link), piece, COUNT_OF(piece), on_written) < 0)
        while (link->outgoing) drop_first(link);
}

static void on_written(uv_write_t *request, int status) {
    struct link *link = CONTAINER_OF(request, struct link, piece);
    struct slice *parts = link->outgoing->parts;
    skip(parts, COUNT_OF(link->outgoing->parts), link->piece_size);
    link->unsent -= link->piece_size;
    if (!parts[0].size && !parts[1].size) drop_first(link);
    while (link->outgoing && (status < 0 || is_closing(link))) drop_first(link);
    if (link->outgoing) write_piece(link);
    charge(link);
    if (link->paused && !is_closing(link) && !is_congested(link)) link_start(link);
}

/* The first two parts are copied. */
static void queue_rest(struct link *link, const struct slice parts[3], struct block *keeper) {
    size_t copied = parts[0].size + parts[1].size;
    struct outgoing *rest = must(malloc(sizeof *rest + copied));
    *rest = (struct outgoing){{{rest->copied, copied}, parts[2]},
                              block_hold(keeper),
                              .cost = sizeof *rest + copied + MALLOC_OVERHEAD};
    link->outgoing_cost += rest->cost;
    allowance_charge(link->allowance, keeper);
    if (parts[0].size) memcpy(rest->copied, parts[0].at, parts[0].size);
    if (parts[1].size) memcpy(rest->copied + parts[0].size, parts[1].at, parts[1].size);
    DL_APPEND(link->outgoing, rest);
    link->unsent += copied + parts[2].size;
    if (link->outgoing == rest) write_piece(link);
    charge(link);
    if (!is_congested(link)) return;
    link->paused = true;
    uv_read_stop(stream_of(link));
}

void link_send(struct link *link, uint32_t opcode, uint32_t id, struct slice head,
               struct block *keeper, struct slice body) {
    uint8_t header[FRAME_HEADER_SIZE];
    frame_header_encode(header, opcode, id, head.size + body.size);
    struct slice parts[] = {{header, sizeof header}, head, body};
    uv_buf_t piece[COUNT_OF(parts)];
    cut_piece(parts, COUNT_OF(parts), piece);
    int put = link->outgoing ? UV_EAGAIN : uv_try_write(stream_of(link), piece, COUNT_OF(piece));
    if (put < 0 && put != UV_EAGAIN) return;
    size_t sent = put < 0 ? 0 : (size_t)put;
    if (sent == sizeof header + head.size + body.size) return;
    skip(parts, COUNT_OF(parts), sent);
    queue_rest(link, parts, keeper);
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
    charge(link);
    free(link);
}

void link_close(struct link *link) {
    uv_close((uv_handle_t *)&link->pipe, on_closed);
}
