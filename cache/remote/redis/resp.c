#include "cache/remote/redis/resp.h"

#ifdef HAS_HIREDIS
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include "proto/limits.h"

#define DEFAULT_PORT 6379
#define MAX_WORDS 8
#define MAX_VALUES 65536
#define TOO_MANY_CLIENTS "ERR max number of clients reached"

#if HIREDIS_MAJOR >= 1
typedef size_t element_count;
#else
typedef int element_count;
#endif

#define HIREDIS(resp) (&REDIS_CONFIG(&(resp)->base)->hiredis)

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
    if (resp->context) HIREDIS(resp)->redisFree(resp->context);
    resp->reader = NULL;
    resp->context = NULL;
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

/* Call this after send or recv has failed. */
static bool await(struct resp_batch *batch, short events, struct error *err) {
    if (errno != EAGAIN && errno != EINTR)
        return fail_errno(err, ERROR_IO, "lost the connection to the server");
    int left_ms = stall_timer_left_ms(&batch->timer, batch->sent + batch->received);
    if (poll(&(struct pollfd){batch->resp->context->fd, events, 0}, 1, left_ms) != 0) return true;
    return fail_timeout(batch->resp->base.config, err);
}

static bool round_trip(struct resp_batch *batch, struct error *err) {
    if (batch->commands.error) return fail_memory(err);
    batch->timer = stall_timer_start(batch->resp->base.config);
    free_replies(batch);
    for (batch->sent = 0; batch->sent < batch->commands.size;) {
        ssize_t put = send(batch->resp->context->fd, batch->commands.at + batch->sent,
                           batch->commands.size - batch->sent, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (put < 0 && !await(batch, POLLOUT, err)) return false;
        if (put > 0) batch->sent += (size_t)put;
    }
    while (batch->answered < batch->command_count) {
        uint8_t chunk[64 * KIB];
        ssize_t got = recv(batch->resp->context->fd, chunk, sizeof chunk, MSG_DONTWAIT);
        if (got == 0) return fail(err, ERROR_IO, "the server closed the connection");
        if (got < 0 && !await(batch, POLLIN, err)) return false;
        if (got > 0 && !resp_parse(batch, (struct slice){chunk, (size_t)got}, err)) return false;
    }
    return true;
}

bool resp_expect(struct remote *remote, const struct resp_value *value, int type,
                 struct error *err) {
    if (value->type == type) return true;
    resp_disconnect(remote);
    if (value->type != REDIS_REPLY_ERROR) return fail_malformed(err);
    return fail(err, ERROR_IO, "the server said: %s",
                quote_server(remote->config, block_slice(value->text)).text);
}

static bool handshake(struct resp *resp, struct error *err) {
    const struct url *url = &resp->base.config->url;
    const char *database = REDIS_CONFIG(&resp->base)->database;
    struct resp_batch batch = resp_batch(&resp->base, 4 * KIB);
    bool logs_in = *url->user || *url->password;
    if (*url->user)
        resp_add(&batch, WORDS("AUTH", url->user, url->password), NULL);
    else if (logs_in)
        resp_add(&batch, WORDS("AUTH", url->password), NULL);
    if (*database) resp_add(&batch, WORDS("SELECT", database), NULL);
    bool ok = round_trip(&batch, err);
    /* The error is not quoted, as a server without AUTH repeats the start of its arguments. */
    if (ok && logs_in && batch.values[0].type == REDIS_REPLY_ERROR &&
        !slice_is(block_slice(batch.values[0].text), TOO_MANY_CLIENTS))
        ok = fail(err, ERROR_IO, "the server refused the user or password");
    for (size_t i = 0; ok && i < batch.value_count; i++)
        ok = resp_expect(&resp->base, &batch.values[i], REDIS_REPLY_STATUS, err);
    resp_batch_free(&batch);
    return ok;
}

static bool connect_to_server(struct resp *resp, struct error *err) {
    const struct url *url = &resp->base.config->url;
    long ms = (long)stall_timer_start(resp->base.config).timeout_ms;
    errno = 0;
    resp->context =
        HIREDIS(resp)->redisConnectWithTimeout(url->host, url->port ? url->port : DEFAULT_PORT,
                                               (struct timeval){ms / 1000, ms % 1000 * 1000});
    if (!resp->context) return fail_memory(err);
    if (resp->context->err)
        return fail(err, errno == ETIMEDOUT ? ERROR_TIMEOUT : ERROR_IO, "cannot connect to %s: %s",
                    url->authority, resp->context->errstr);
    fcntl(resp->context->fd, F_SETFD, FD_CLOEXEC);
    return handshake(resp, err);
}

bool resp_run(struct resp_batch *batch, struct error *err) {
    for (struct resp *resp = batch->resp;;) {
        bool is_old = resp->context; /* and so may have died unnoticed */
        if ((is_old || connect_to_server(resp, err)) && round_trip(batch, err)) return true;
        resp_disconnect(&resp->base);
        if (!is_old || err->code != ERROR_IO) return false;
    }
}
#endif
