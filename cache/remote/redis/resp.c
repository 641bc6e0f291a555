#include "cache/remote/redis/resp.h"

#ifdef HAS_HIREDIS
#include <poll.h>

#include "base/clock.h"
#include "proto/limits.h"

#define IDLE_MS 100           /* the commands of one operation follow each other sooner than this */
#define MIN_SHORT_WAIT_MS 250 /* enough for TCP to send a lost packet again */
#define MAX_WORDS 8
#define MAX_VALUES 65536
#define TOO_MANY_CLIENTS "ERR max number of clients reached"

#if HIREDIS_MAJOR >= 1
typedef size_t element_count;
#else
typedef int element_count;
#endif

#define HIREDIS(resp) (&REDIS_CONFIG(&(resp)->base)->hiredis)
#define TRANSPORT(resp) (REDIS_CONFIG(&(resp)->base)->transport)

struct resp_batch resp_batch(struct remote *remote, uint64_t reply_limit) {
    return (struct resp_batch){.resp = (struct resp *)remote,
                               .commands = BUFFER_UP_TO(LIMIT_RESULT + MIB),
                               .replies = BUFFER_UP_TO(MAX_VALUES * sizeof(struct resp_value)),
                               .reply_limit = reply_limit};
}

static void free_replies(struct resp_batch *batch) {
    for (size_t i = 0; i < batch->value_count; i++) block_unref(batch->values[i].text);
    buffer_free(&batch->replies);
    batch->value_count = batch->received = batch->answered = 0;
}

void resp_batch_free(struct resp_batch *batch) {
    free_replies(batch);
    buffer_free(&batch->commands);
}

void resp_add(struct resp_batch *batch, const char *const words[], const struct slice *last) {
    const char *starts[MAX_WORDS];
    size_t sizes[MAX_WORDS];
    int count = 0;
    for (; words[count]; count++) {
        starts[count] = words[count];
        sizes[count] = strlen(words[count]);
    }
    if (last) {
        starts[count] = last->size ? (const char *)last->at : "";
        sizes[count++] = last->size;
    }
    char *command = NULL;
    long long size = HIREDIS(batch->resp)->redisFormatCommandArgv(&command, count, starts, sizes);
    if (size < 0)
        batch->commands.error = BUFFER_OUT_OF_MEMORY;
    else
        buffer_append(&batch->commands, command, (size_t)size);
    HIREDIS(batch->resp)->redisFreeCommand(command);
    batch->command_count++;
}

/* What the callbacks return for a success. hiredis only hands the pointer back, but its later
 * versions read a type from it. */
static redisReply placeholder;

static void *add_value(const redisReadTask *task, struct resp_value value) {
    struct resp_batch *batch = task->privdata;
    buffer_append(&batch->replies, &value, sizeof value);
    if (batch->replies.error) {
        block_unref(value.text);
        return NULL;
    }
    batch->values = (struct resp_value *)batch->replies.at;
    batch->value_count++;
    return &placeholder;
}

static void *on_string(const redisReadTask *task, char *text, size_t size) {
    struct block *copy = block_copy((struct slice){(const uint8_t *)text, size});
    return copy ? add_value(task, (struct resp_value){task->type, 0, copy}) : NULL;
}

static void *on_array(const redisReadTask *task, element_count count) {
    (void)task;
    return count <= MAX_VALUES ? &placeholder : NULL;
}

static void *on_integer(const redisReadTask *task, long long number) {
    return add_value(task, (struct resp_value){REDIS_REPLY_INTEGER, number, NULL});
}

static void *on_nil(const redisReadTask *task) {
    return add_value(task, (struct resp_value){REDIS_REPLY_NIL, 0, NULL});
}

void resp_disconnect(struct remote *remote) {
    struct resp *resp = (struct resp *)remote;
    if (resp->reader) HIREDIS(resp)->redisReaderFree(resp->reader);
    if (resp->connection) TRANSPORT(resp)->close(resp->connection);
    resp->reader = NULL;
    resp->connection = NULL;
}

static bool fail_malformed(struct error *err) {
    return fail(err, ERROR_PROTOCOL, "the server's reply is not what Redis would give");
}

static bool ensure_reader(struct resp *resp) {
    static redisReplyObjectFunctions builders = {.createString = on_string,
                                                 .createArray = on_array,
                                                 .createInteger = on_integer,
                                                 .createNil = on_nil};
    if (resp->reader) return true;
    resp->reader = HIREDIS(resp)->redisReaderCreateWithFunctions(&builders);
    if (resp->reader) resp->reader->maxbuf = MIB; /* so that each hit need not grow a new buffer */
    return resp->reader;
}

bool resp_parse(struct resp_batch *batch, struct slice bytes, struct error *err) {
    struct resp *resp = batch->resp;
    batch->received += bytes.size;
    if (batch->received > batch->reply_limit)
        return fail(err, ERROR_LIMIT, "the server's reply is too large");
    if (!ensure_reader(resp)) return fail_memory(err);
    redisReader *reader = resp->reader;
    if (HIREDIS(resp)->redisReaderFeed(reader, (const char *)bytes.at, bytes.size) != REDIS_OK)
        return fail_memory(err);
    reader->privdata = batch;
    while (batch->answered < batch->command_count) {
        void *reply = NULL;
        if (HIREDIS(resp)->redisReaderGetReply(reader, &reply) != REDIS_OK)
            return fail_malformed(err);
        if (!reply) break;
        batch->answered++;
    }
    size_t unread = reader->len - reader->pos;
    /* Anything more would be taken for the reply to the next command. */
    if (batch->answered == batch->command_count)
        return (!unread && batch->value_count >= batch->command_count) || fail_malformed(err);
    /* Only a string may be long. hiredis searches an unfinished line again with each chunk. */
    return unread < 64 * KIB || memchr(reader->buf + reader->pos, '\r', 32) || fail_malformed(err);
}

static bool await(struct resp_batch *batch, short events, struct error *err) {
    int left_ms = stall_timer_left_ms(&batch->timer, batch->sent + batch->received);
    if (poll(&(struct pollfd){batch->resp->connection->fd, events, 0}, 1, left_ms) != 0)
        return true;
    return fail_timeout(batch->resp->base.config, err);
}

static bool send_commands(struct resp_batch *batch, struct error *err) {
    struct resp *resp = batch->resp;
    for (batch->sent = 0; batch->sent < batch->commands.size;) {
        struct slice rest = {batch->commands.at + batch->sent, batch->commands.size - batch->sent};
        size_t count;
        if (!TRANSPORT(resp)->send(resp->connection, rest, &count, err)) return false;
        if (!count && !await(batch, POLLOUT, err)) return false;
        batch->sent += count;
    }
    return true;
}

static bool receive_replies(struct resp_batch *batch, struct error *err) {
    struct resp *resp = batch->resp;
    int64_t sent_ms = clock_monotonic_ms();
    while (batch->answered < batch->command_count) {
        uint8_t chunk[64 * KIB];
        size_t count;
        if (!TRANSPORT(resp)->receive(resp->connection, chunk, sizeof chunk, &count, err))
            return false;
        if (!count) {
            if (!await(batch, POLLIN, err)) return false;
            continue;
        }
        resp->heard_ms = clock_monotonic_ms();
        if (!batch->received) {
            /* The connection is alive, so the rest of the reply gets the whole timeout. */
            batch->timer = stall_timer_start(resp->base.config);
            resp->reply_ms = resp->heard_ms - sent_ms;
        }
        if (!resp_parse(batch, (struct slice){chunk, count}, err)) return false;
    }
    return true;
}

/* `wait_ms` takes the place of the timeout until the reply starts. */
static bool round_trip(struct resp_batch *batch, uint64_t wait_ms, struct error *err) {
    if (batch->commands.error) return fail_memory(err);
    batch->timer = (struct stall_timer){clock_monotonic_ms() + (int64_t)wait_ms, wait_ms, 0};
    free_replies(batch);
    if (send_commands(batch, err) && receive_replies(batch, err)) return true;
    if (batch->resp->heard_ms) return false;
    struct error cause = *err;
    return fail(err, cause.code, "%s; %s", cause.text, TRANSPORT(batch->resp)->advice);
}

bool resp_expect(struct remote *remote, const struct resp_value *value, int type,
                 struct error *err) {
    if (value->type == type) return true;
    resp_disconnect(remote);
    if (value->type != REDIS_REPLY_ERROR) return fail_malformed(err);
    return fail(err, ERROR_IO, "the server said: %s",
                quote_server(remote->config, block_slice(value->text)).text);
}

static bool handshake(struct resp *resp, uint64_t wait_ms, struct error *err) {
    const struct url *url = &resp->base.config->url;
    const char *database = REDIS_CONFIG(&resp->base)->database;
    struct resp_batch batch = resp_batch(&resp->base, 4 * KIB);
    bool logs_in = *url->user || *url->password;
    if (*url->user)
        resp_add(&batch, WORDS("AUTH", url->user, url->password), NULL);
    else if (logs_in)
        resp_add(&batch, WORDS("AUTH", url->password), NULL);
    if (*database) resp_add(&batch, WORDS("SELECT", database), NULL);
    bool ok = round_trip(&batch, wait_ms, err);
    /* The error is not quoted, as a server without AUTH repeats the start of its arguments. */
    if (ok && logs_in && batch.values[0].type == REDIS_REPLY_ERROR &&
        !slice_is(block_slice(batch.values[0].text), TOO_MANY_CLIENTS))
        ok = fail(err, ERROR_IO, "the server refused the user or password");
    for (size_t i = 0; ok && i < batch.value_count; i++)
        ok = resp_expect(&resp->base, &batch.values[i], REDIS_REPLY_STATUS, err);
    resp_batch_free(&batch);
    return ok;
}

static bool run_on_new_connection(struct resp_batch *batch, uint64_t wait_ms, struct error *err) {
    struct resp *resp = batch->resp;
    int64_t start_ms = clock_monotonic_ms();
    resp->connection = TRANSPORT(resp)->open(REDIS_CONFIG(&resp->base), wait_ms, err);
    if (!resp->connection || !handshake(resp, wait_ms, err)) return false;
    resp->connect_ms = clock_monotonic_ms() - start_ms;
    return round_trip(batch, wait_ms, err);
}

/* How long to wait for a reply on an open connection. A NAT or a firewall drops an idle connection
 * without telling either end, so that gets only a short wait, which leaves time to try a new one.
 * A server that is known to be slow gets a longer wait, or the whole timeout. */
static uint64_t first_wait_ms(const struct resp *resp, uint64_t timeout_ms) {
    if (clock_monotonic_ms() - resp->heard_ms < IDLE_MS) return timeout_ms;
    uint64_t usual_ms = (uint64_t)(resp->connect_ms + resp->reply_ms);
    uint64_t short_ms = min_u64(MIN_SHORT_WAIT_MS, timeout_ms / 4) + 2 * usual_ms;
    return short_ms <= timeout_ms / 2 ? short_ms : timeout_ms;
}

/* Every command that Kiln sends can safely run twice. */
bool resp_run(struct resp_batch *batch, struct error *err) {
    struct resp *resp = batch->resp;
    uint64_t left_ms = stall_timer_start(resp->base.config).timeout_ms;
    if (resp->connection) {
        uint64_t wait_ms = first_wait_ms(resp, left_ms);
        if (round_trip(batch, wait_ms, err)) return true;
        resp_disconnect(&resp->base);
        bool seems_dropped = err->code == ERROR_TIMEOUT && !batch->received && wait_ms < left_ms;
        if (!seems_dropped && err->code != ERROR_IO) return false;
        /* The two waits together are no longer than the timeout. */
        if (seems_dropped) left_ms -= wait_ms;
    }
    if (run_on_new_connection(batch, left_ms, err)) return true;
    resp_disconnect(&resp->base);
    return false;
}
#endif
