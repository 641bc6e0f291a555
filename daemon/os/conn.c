#include "daemon/os/conn.h"

#include <stdlib.h>
#include <string.h>
#include <uthash.h>
#include <utlist.h>

#include "base/log.h"
#include "base/text.h"
#include "proto/message.h"

/* With this much unsent, reading stops until the peer has caught up. */
#define MAX_UNSENT_BYTES (64 * MIB)

#define MALLOC_OVERHEAD 24

/* How much one connection may read or write before the others get a turn. Touching fresh memory is
 * slow, so more would hold up the loop. */
#define TURN_BYTES (128 * KIB)

struct block_charge {
    const void *block;
    size_t count;
    UT_hash_handle hh;
};

static struct block_charge *find_charge(const struct mem_quota *quota, const void *block) {
    struct block_charge *charge;
    HASH_FIND_PTR(quota->blocks, &block, charge);
    return charge;
}

void mem_quota_charge(struct mem_quota *quota, const struct block *block) {
    if (!quota || !block) return;
    struct block_charge *charge = find_charge(quota, block);
    if (!charge) {
        charge = must(calloc(1, sizeof *charge));
        charge->block = block;
        HASH_ADD_PTR(quota->blocks, block, charge);
        quota->used += block->size;
    }
    charge->count++;
}

void mem_quota_refund(struct mem_quota *quota, const struct block *block) {
    struct block_charge *charge = quota && block ? find_charge(quota, block) : NULL;
    if (!charge || --charge->count) return;
    HASH_DEL(quota->blocks, charge); /* NOLINT(*.NullDereference): the table holds the charge */
    quota->used -= block->size;
    free(charge);
}

/* The unsent rest of a frame: some bytes in `copied`, and then a part of `body_owner`. */
struct outgoing {
    struct slice parts[2];
    struct block *body_owner;
    size_t cost; /* in memory, without the body */
    struct outgoing *prev, *next;
    uint8_t copied[];
};

struct conn {
    uv_pipe_t pipe;
    const struct conn_events *events;
    void *owner;
    struct frame_parser parser;
    bool paused, has_had_turn, expects_frame;
    struct mem_quota *mem_quota; /* may be NULL */
    uint64_t charged;

    /* libuv is given one piece at a time, since it writes on for as long as the peer keeps up. */
    struct outgoing *outgoing;
    size_t unsent, unsent_cost, piece_size;
    uv_write_t piece;
};

/* All connections read into this, so that an idle connection needs no buffer. */
static uint8_t read_buffer[64 * KIB];

static uv_stream_t *stream_of(struct conn *conn) {
    return (uv_stream_t *)&conn->pipe;
}

static bool is_closing(const struct conn *conn) {
    return uv_is_closing((const uv_handle_t *)&conn->pipe);
}

struct conn *conn_new(uv_loop_t *loop, const struct conn_events *events, void *owner) {
    struct conn *conn = must(calloc(1, sizeof *conn));
    uv_pipe_init(loop, &conn->pipe, 0);
    conn->pipe.data = conn;
    conn->events = events;
    conn->owner = owner;
    return conn;
}

uv_pipe_t *conn_pipe(struct conn *conn) {
    return &conn->pipe;
}

void conn_set_limit(struct conn *conn, size_t frame_limit) {
    conn->parser.limit = frame_limit;
}

void conn_expect_frame(struct conn *conn) {
    conn->expects_frame = true;
}

static void charge(struct conn *conn) {
    uint64_t held = conn->unsent_cost + block_slice(conn->parser.frame.payload).size;
    if (conn->mem_quota) conn->mem_quota->used += held - conn->charged;
    conn->charged = held;
}

/* Small frames pass, so that a client can still answer and cancel. */
static bool covers_new_frame(const struct conn *conn, struct error *err) {
    size_t size = block_slice(conn->parser.frame.payload).size;
    if (size <= sizeof read_buffer || !conn->mem_quota || mem_quota_covers(conn->mem_quota, size))
        return true;
    return fail(err, ERROR_LIMIT, "a user may have only %s in flight, and a frame has %s more",
                text_of_size(conn->mem_quota->limit).text, text_of_size(size).text);
}

static void end(struct conn *conn, const struct error *why) {
    uv_read_stop(stream_of(conn));
    conn->events->ended(conn->owner, why);
}

/* Returns whether to go on reading. */
static bool advance(struct conn *conn, size_t size) {
    struct frame frame;
    struct error err;
    bool was_in_header = !conn->parser.frame.payload;
    enum frame_step step = frame_parser_advance(&conn->parser, size, &frame, &err);
    if (step == FRAME_PARTIAL && was_in_header && !covers_new_frame(conn, &err))
        step = FRAME_REFUSED;
    charge(conn);
    if (step == FRAME_REFUSED) end(conn, &err);
    if (step == FRAME_WHOLE) {
        conn->expects_frame = false;
        conn->events->frame(conn->owner, &frame);
        block_unref(frame.payload);
    }
    return step != FRAME_REFUSED && !is_closing(conn);
}

static void on_alloc(uv_handle_t *handle, size_t suggested, uv_buf_t *ret_buffer) {
    (void)suggested;
    struct conn *conn = handle->data;
    size_t size;
    uint8_t *space = frame_parser_reserve(&conn->parser, &size);
    *ret_buffer = size >= sizeof read_buffer
                      ? uv_buf_init((char *)space, (unsigned)min_u64(size, TURN_BYTES))
                      : uv_buf_init((char *)read_buffer, sizeof read_buffer);
    /* After a full read libuv reads again at once, unless it is given an empty buffer. */
    if (conn->has_had_turn) ret_buffer->len = 0;
}

static void on_read(uv_stream_t *stream, ssize_t got, const uv_buf_t *into) {
    struct conn *conn = stream->data;
    conn->has_had_turn = got > 0 && (size_t)got == into->len;
    if (got == UV_ENOBUFS) return;
    if (got < 0) {
        struct error cut;
        error_set(&cut, ERROR_PROTOCOL, "the connection ended in the middle of a frame");
        end(conn, frame_parser_is_inside(&conn->parser) ? &cut : NULL);
        return;
    }
    if (into->base != (char *)read_buffer) {
        advance(conn, (size_t)got);
        return;
    }
    for (size_t done = 0, size; done < (size_t)got; done += size) {
        uint8_t *space = frame_parser_reserve(&conn->parser, &size);
        size = min_u64(size, (size_t)got - done);
        memcpy(space, read_buffer + done, size);
        if (!advance(conn, size)) return;
    }
}

void conn_start(struct conn *conn, size_t frame_limit, struct mem_quota *mem_quota) {
    conn->parser.limit = frame_limit;
    conn->mem_quota = mem_quota;
    uv_read_start(stream_of(conn), on_alloc, on_read);
}

size_t conn_unsent(const struct conn *conn) {
    return conn->unsent;
}

bool conn_is_quiet(const struct conn *conn) {
    return !conn->unsent && !frame_parser_is_inside(&conn->parser);
}

static void skip(struct slice *parts, size_t count, size_t size) {
    for (; count; parts++, count--) {
        size_t used = min_u64(size, parts->size);
        if (used) *parts = (struct slice){parts->at + used, parts->size - used};
        size -= used;
    }
}

/* Fills `ret_piece` with at most TURN_BYTES from the start of the parts, and returns its size. */
static size_t cut_piece(const struct slice *parts, size_t count, uv_buf_t *ret_piece) {
    size_t size = 0;
    for (size_t i = 0; i < count; i++) {
        ret_piece[i] = (uv_buf_t){(char *)parts[i].at, min_u64(parts[i].size, TURN_BYTES - size)};
        size += ret_piece[i].len;
    }
    return size;
}

static void drop_first(struct conn *conn) {
    struct outgoing *first = conn->outgoing;
    conn->unsent -= first->parts[0].size + first->parts[1].size;
    conn->unsent_cost -= first->cost;
    DL_DELETE(conn->outgoing, first);
    mem_quota_refund(conn->mem_quota, first->body_owner);
    block_unref(first->body_owner);
    free(first);
}

/* A small frame takes many times its size in memory, so the cost is limited too. */
static bool is_congested(const struct conn *conn) {
    return conn->unsent >= MAX_UNSENT_BYTES || conn->unsent_cost >= MAX_UNSENT_BYTES ||
           (conn->outgoing && conn->mem_quota && !mem_quota_covers(conn->mem_quota, 0));
}

static void on_written(uv_write_t *request, int status);

static void write_piece(struct conn *conn) {
    uv_buf_t piece[2];
    conn->piece_size = cut_piece(conn->outgoing->parts, COUNT_OF(piece), piece);
    if (uv_write(&conn->piece, stream_of(conn), piece, COUNT_OF(piece), on_written) < 0)
        while (conn->outgoing) drop_first(conn);
}

static void on_written(uv_write_t *request, int status) {
    struct conn *conn = CONTAINER_OF(request, struct conn, piece);
    struct slice *parts = conn->outgoing->parts;
    skip(parts, COUNT_OF(conn->outgoing->parts), conn->piece_size);
    conn->unsent -= conn->piece_size;
    if (!parts[0].size && !parts[1].size) drop_first(conn);
    while (conn->outgoing && (status < 0 || is_closing(conn))) drop_first(conn);
    if (conn->outgoing) write_piece(conn);
    charge(conn);
    if (!conn->paused || is_closing(conn) || is_congested(conn)) return;
    conn->paused = false;
    uv_read_start(stream_of(conn), on_alloc, on_read);
}

/* The first two parts are copied. */
static void queue_rest(struct conn *conn, const struct slice parts[3], struct block *body_owner) {
    size_t copied = parts[0].size + parts[1].size;
    struct outgoing *rest = must(malloc(sizeof *rest + copied));
    *rest = (struct outgoing){.parts = {{rest->copied, copied}, parts[2]},
                              .body_owner = block_ref(body_owner),
                              .cost = sizeof *rest + copied + MALLOC_OVERHEAD};
    conn->unsent_cost += rest->cost;
    mem_quota_charge(conn->mem_quota, body_owner);
    if (parts[0].size) memcpy(rest->copied, parts[0].at, parts[0].size);
    if (parts[1].size) memcpy(rest->copied + parts[0].size, parts[1].at, parts[1].size);
    DL_APPEND(conn->outgoing, rest);
    conn->unsent += copied + parts[2].size;
    if (conn->outgoing == rest) write_piece(conn);
    charge(conn);
    if (!is_congested(conn) || conn->expects_frame) return;
    conn->paused = true;
    uv_read_stop(stream_of(conn));
}

void conn_send(struct conn *conn, uint32_t opcode, uint32_t id, struct slice head,
               struct block *body_owner, struct slice body) {
    uint8_t header[FRAME_HEADER_SIZE];
    frame_header_encode(header, opcode, id, head.size + body.size);
    struct slice parts[] = {{header, sizeof header}, head, body};
    uv_buf_t piece[COUNT_OF(parts)];
    cut_piece(parts, COUNT_OF(parts), piece);
    int put = conn->outgoing ? UV_EAGAIN : uv_try_write(stream_of(conn), piece, COUNT_OF(piece));
    if (put < 0 && put != UV_EAGAIN) return;
    size_t sent = put < 0 ? 0 : (size_t)put;
    if (sent == sizeof header + head.size + body.size) return;
    skip(parts, COUNT_OF(parts), sent);
    queue_rest(conn, parts, body_owner);
}

void conn_send_block(struct conn *conn, uint32_t opcode, uint32_t id, struct block *payload) {
    conn_send(conn, opcode, id, (struct slice){0}, payload, block_slice(payload));
}

void conn_send_buffer(struct conn *conn, uint32_t opcode, uint32_t id, struct buffer *payload) {
    must_fit(payload);
    conn_send(conn, opcode, id, buffer_slice(payload), NULL, (struct slice){0});
    buffer_free(payload);
}

void conn_send_error(struct conn *conn, uint32_t id, const struct error *err) {
    struct buffer payload = BUFFER_UP_TO(2 * sizeof *err);
    error_encode(&payload, err);
    conn_send_buffer(conn, OP_ERROR, id, &payload);
}

static void on_closed(uv_handle_t *handle) {
    struct conn *conn = handle->data;
    frame_parser_reset(&conn->parser);
    charge(conn);
    free(conn);
}

void conn_close(struct conn *conn) {
    uv_close((uv_handle_t *)&conn->pipe, on_closed);
}
