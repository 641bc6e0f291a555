#include "client/lib/conn/connections.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/clock.h"

/* After this, the daemon that failed gets another chance. */
#define MAKESHIFT_LIFE_MS 60000

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct connection *connections;

static void lock(void) {
    pthread_mutex_lock(&mutex);
}

static void unlock(void) {
    pthread_mutex_unlock(&mutex);
}

static uint64_t inode_of(int fd) {
    struct stat status;
    return fstat(fd, &status) == 0 && !S_ISREG(status.st_mode) ? status.st_ino : UINT64_MAX;
}

static bool is_intact(const struct connection *connection) {
    const struct stream *stream = &connection->line.stream;
    return stream->in >= 0 && inode_of(stream->in) == connection->in_inode &&
           (stream->out == stream->in || inode_of(stream->out) == connection->out_inode);
}

static void close_what_is_ours(struct connection *connection) {
    struct stream *stream = &connection->line.stream;
    if (inode_of(stream->in) != connection->in_inode) stream->in = -1;
    if (inode_of(stream->out) != connection->out_inode) stream->out = -1;
    stream_close(stream);
}

/* The parent goes on using them, and frames from two processes must not interleave. */
static void disown_in_child(void) {
    for (struct connection *each = connections; each; each = each->next) {
        close_what_is_ours(each);
        each->line.child = 0;
    }
    unlock();
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(lock, unlock, disown_in_child);
}

static void destroy(struct connection *connection) {
    lock();
    struct connection **place = &connections;
    while (*place != connection) place = &(*place)->next;
    *place = connection->next;
    /* Closed under the lock, or a fork just now would keep a copy open. */
    close_what_is_ours(connection);
    unlock();
    line_close(&connection->line);
    free(connection);
}

bool connection_suits(const struct connection *connection,
                      const struct connect_options *connect_options) {
    bool is_private = connection->connect_options.mode == DIAL_PRIVATE;
    if (connection->connect_options.was_refused != connect_options->was_refused) return false;
    if (connect_options->mode == DIAL_PRIVATE) return is_private;
    /* What the service refused goes to the user's own daemon first, which has a store. */
    if (connect_options->was_refused && is_private) return false;
    return line_suits(&connection->line, connect_options);
}

/* `wish` is NULL for any. */
static struct connection *take_idle(const struct connect_options *connect_options) {
    lock();
    struct connection *connection = connections;
    while (connection && (connection->taken ||
                          (connect_options && !connection_suits(connection, connect_options))))
        connection = connection->next;
    if (connection) connection->taken = true;
    unlock();
    return connection;
}

void connections_close_idle(void) {
    for (struct connection *connection; (connection = take_idle(NULL));) destroy(connection);
}

static bool has_expired(const struct connection *connection) {
    return connection->line.is_makeshift &&
           clock_monotonic_ms() - connection->made_ms > MAKESHIFT_LIFE_MS;
}

struct connection *connection_take(const struct connect_options *connect_options,
                                   struct error *err) {
    uint64_t fingerprint = dial_fingerprint();
    struct connection *connection;
    while ((connection = take_idle(connect_options))) {
        if (connection->fingerprint == fingerprint && is_intact(connection) &&
            !has_expired(connection))
            return connection;
        destroy(connection);
    }
    connection = calloc(1, sizeof *connection);
    if (!(connection ? dial(connect_options, &connection->line, err) : fail_memory(err))) {
        free(connection);
        return NULL;
    }
    connection->connect_options = *connect_options;
    connection->fingerprint = fingerprint;
    connection->in_inode = inode_of(connection->line.stream.in);
    connection->out_inode = inode_of(connection->line.stream.out);
    connection->made_ms = clock_monotonic_ms();
    connection->taken = true;
    lock();
    connection->next = connections;
    connections = connection;
    unlock();
    return connection;
}

void connection_return(struct connection *connection, bool reusable) {
    if (!reusable) {
        destroy(connection);
        return;
    }
    lock();
    connection->taken = false;
    unlock();
}

/* Id 0 is for errors about the whole connection. */
uint32_t connection_next_id(struct connection *connection) {
    return connection->last_id = connection->last_id % UINT32_MAX + 1;
}
