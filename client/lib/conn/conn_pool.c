#include "client/lib/conn/conn_pool.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <utlist.h>

#include "base/clock.h"

/* How long a connection to a fallback is used, before the daemon that failed is tried again. */
#define FALLBACK_LIFE_MS 60000

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct pooled_conn *connections;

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

static bool is_intact(const struct pooled_conn *pooled) {
    const struct stream *stream = &pooled->conn.stream;
    return stream->in >= 0 && inode_of(stream->in) == pooled->in_inode &&
           (stream->out == stream->in || inode_of(stream->out) == pooled->out_inode);
}

static void close_intact_descriptors(struct pooled_conn *pooled) {
    struct stream *stream = &pooled->conn.stream;
    if (inode_of(stream->in) != pooled->in_inode) stream->in = -1;
    if (inode_of(stream->out) != pooled->out_inode) stream->out = -1;
    stream_close(stream);
}

/* The parent goes on using the connections, and frames from two processes must not interleave. */
static void disown_in_child(void) {
    for (struct pooled_conn *each = connections; each; each = each->next) {
        close_intact_descriptors(each);
        each->conn.child = 0;
    }
    unlock();
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(lock, unlock, disown_in_child);
}

static void destroy(struct pooled_conn *pooled) {
    lock();
    LL_DELETE(connections, pooled);
    /* Closed under the lock, or a fork just now would keep a copy open. */
    close_intact_descriptors(pooled);
    unlock();
    daemon_conn_close(&pooled->conn);
    block_unref(pooled->last_stat);
    free(pooled);
}

bool pooled_conn_suits(const struct pooled_conn *pooled, const struct connect_options *options) {
    bool is_private = pooled->options.first == CANDIDATE_PRIVATE;
    if (pooled->options.own != options->own) return false;
    if (pooled->options.was_refused != options->was_refused) return false;
    if (options->first == CANDIDATE_PRIVATE) return is_private;
    /* What the service refused goes to the user's daemon first, which has a store. */
    if (options->was_refused && is_private) return false;
    return daemon_conn_suits(&pooled->conn, options);
}

/* With NULL for `options`, any idle connection will do. */
static struct pooled_conn *take_idle(const struct connect_options *options) {
    lock();
    struct pooled_conn *pooled = connections;
    while (pooled && (pooled->taken || (options && !pooled_conn_suits(pooled, options))))
        pooled = pooled->next;
    if (pooled) pooled->taken = true;
    unlock();
    return pooled;
}

void conn_pool_close_idle(void) {
    for (struct pooled_conn *pooled; (pooled = take_idle(NULL));) destroy(pooled);
}

static bool has_expired(const struct pooled_conn *pooled) {
    const struct daemon_conn *conn = &pooled->conn;
    /* An unreachable KILN_SERVER is not tried again, as a command may take a minute to fail. */
    bool replaces_service =
        pooled->options.service_failed || (conn->is_substitute && !setting_text(SETTING_SERVER));
    return (conn->candidate == CANDIDATE_PRIVATE || replaces_service) &&
           clock_monotonic_ms() - pooled->made_ms > FALLBACK_LIFE_MS;
}

struct pooled_conn *conn_pool_take(const struct connect_options *options, struct error *err) {
    uint64_t fingerprint = connect_fingerprint();
    struct pooled_conn *pooled;
    while ((pooled = take_idle(options))) {
        if (pooled->fingerprint == fingerprint && is_intact(pooled) && !has_expired(pooled))
            return pooled;
        destroy(pooled);
    }
    pooled = calloc_or_fail(sizeof *pooled, err);
    if (!pooled || !daemon_connect(options, &pooled->conn, err)) {
        free(pooled);
        return NULL;
    }
    pooled->options = *options;
    pooled->fingerprint = fingerprint;
    pooled->in_inode = inode_of(pooled->conn.stream.in);
    pooled->out_inode = inode_of(pooled->conn.stream.out);
    pooled->made_ms = clock_monotonic_ms();
    pooled->taken = true;
    lock();
    LL_PREPEND(connections, pooled);
    unlock();
    return pooled;
}

void conn_pool_return(struct pooled_conn *pooled, bool reusable) {
    if (!reusable) {
        destroy(pooled);
        return;
    }
    lock();
    pooled->taken = false;
    unlock();
}

/* Id 0 is for errors about the whole connection. */
uint32_t pooled_conn_next_id(struct pooled_conn *pooled) {
    return pooled->last_id = pooled->last_id % UINT32_MAX + 1;
}
