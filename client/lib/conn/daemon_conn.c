#include "client/lib/conn/daemon_conn.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/text.h"
#include "base/thread.h"
#include "proto/exec_context.h"
#include "proto/message.h"

#define CHILD_EXIT_MS 3000

void daemon_conn_close(struct daemon_conn *conn) {
    stream_close(&conn->stream);
    if (conn->child) process_finish(conn->child, clock_monotonic_ms() + CHILD_EXIT_MS);
    conn->child = 0;
}

bool daemon_conn_sees_same_files(const struct daemon_conn *conn) {
    return !conn->mounts_tag || conn->mounts_tag == exec_context_mounts_tag();
}

bool daemon_conn_accepts(const struct daemon_conn *conn, uint32_t opcode, struct slice payload,
                         struct error *err) {
    if (conn->version == PROTOCOL_VERSION || conn->version >= message_version(opcode, payload))
        return true;
    bool is_users = !conn->is_service && !setting_text(SETTING_SERVER);
    return fail(err, ERROR_PROTOCOL,
                "the daemon is an older release, which would ignore part of this request; %s",
                is_users ? "run `kiln stop`" : "upgrade it");
}

bool daemon_conn_send(const struct daemon_conn *conn, uint32_t opcode, uint32_t id,
                      const struct buffer *payload, struct error *err) {
    if (stream_send_buffer(&conn->stream, opcode, id, payload, err)) return true;
    struct frame frame;
    struct error ignored;
    while (err->code == ERROR_DAEMON && stream_wait(&conn->stream, 0) &&
           stream_receive(&conn->stream, LIMIT_RESULT, &frame, &ignored)) {
        if (frame.opcode == OP_ERROR && frame.id == 0)
            error_decode(block_slice(frame.payload), err);
        block_unref(frame.payload);
    }
    return false;
}

static void take_hello_reply(struct daemon_conn *conn, const struct hello_reply *reply) {
    struct service_offer *offer = &conn->offer;
    conn->is_service = offer->is_present = reply->flags & HELLO_SERVICE;
    conn->is_activated = reply->flags & HELLO_ACTIVATED;
    conn->version = reply->hello.version;
    conn->dir_tag = reply->dir_tag;
    conn->mounts_tag = reply->mounts_tag;
    for (struct reader in = reader_of(reply->setting_tags); in.left && !in.bad;) {
        const char *name = reader_text(&in);
        uint64_t tag = reader_u64(&in);
        for (enum setting each = FIRST_DAEMON_SETTING; each < SETTING_COUNT; each++)
            if (text_equals(name, setting_table[each].name)) conn->setting_tags[each] = tag;
    }
    struct reader in = reader_of(reply->compiler_tags);
    while (in.left && !in.bad && offer->compiler_count < LIMIT_COMPILERS)
        offer->compilers[offer->compiler_count++] = reader_u64(&in);
}

static bool read_hello_reply(struct daemon_conn *conn, struct error *err) {
    struct frame frame;
    struct hello_reply reply;
    if (!stream_receive(&conn->stream, LIMIT_HELLO, &frame, err)) {
        /* Any text reads as the size of a huge frame. */
        if (conn->child && err->code == ERROR_LIMIT)
            error_set(err, ERROR_DAEMON,
                      "the command printed text where a daemon should answer; a login script "
                      "must print nothing");
        return false;
    }
    bool ok = frame.opcode == OP_HELLO && hello_reply_decode(block_slice(frame.payload), &reply) &&
              reply.hello.version <= PROTOCOL_VERSION;
    if (ok)
        take_hello_reply(conn, &reply);
    else if (frame.opcode == OP_ERROR)
        error_decode(block_slice(frame.payload), err);
    else
        error_set(err, ERROR_DAEMON, "the answer is not a Kiln daemon's");
    block_unref(frame.payload);
    return ok;
}

static bool greet(struct daemon_conn *conn, int timeout_ms, struct error *err) {
    conn->stream.timeout_ms = timeout_ms;
    stream_limit_blocking(&conn->stream, PING_AFTER_MS);
    /* Without a boot id, the daemon must take no other connection to be from the same machine. */
    char host[64];
    if (!file_first_line("/proc/sys/kernel/random/boot_id", host, sizeof host))
        text_format(host, sizeof host, "%d-%lld", thread_id(), (long long)clock_wall_ns());
    struct buffer hello = BUFFER_UP_TO(LIMIT_HELLO);
    hello_encode(&hello, &(struct hello){PROTOCOL_VERSION, KILN_RELEASE, host});
    bool ok = daemon_conn_send(conn, OP_HELLO, 0, &hello, err) && read_hello_reply(conn, err);
    buffer_free(&hello);
    if (!ok) daemon_conn_close(conn);
    return ok;
}

bool daemon_conn_open_socket(int fd, int timeout_ms, struct daemon_conn *ret_conn,
                             struct error *err) {
    *ret_conn = (struct daemon_conn){.stream = STREAM_ON(fd)};
    return fd >= 0 && greet(ret_conn, timeout_ms, err);
}

bool daemon_conn_open_command(struct process_spec command, int stderr_fd, int timeout_ms,
                              struct daemon_conn *ret_conn, struct error *err) {
    int down[2] = {-1, -1}, up[2] = {-1, -1};
    bool ok = pipe2(down, O_CLOEXEC) == 0 && pipe2(up, O_CLOEXEC) == 0;
    for (int i = 0; i < 2; i++) {
        down[i] = fd_above_stdio(down[i]);
        up[i] = fd_above_stdio(up[i]);
        ok = ok && down[i] >= 0 && up[i] >= 0;
    }
    *ret_conn = (struct daemon_conn){.stream = {.in = up[0], .out = down[1]}};
    command.fds = (int[]){down[0], up[1], stderr_fd};
    command.fd_count = 3;
    ok = ok ? process_launch(&command, &ret_conn->child, err)
            : fail_errno(err, ERROR_IO, "cannot make pipes for %s", command.argv[0]);
    fd_close(&down[0]);
    fd_close(&up[1]);
    if (!ok) stream_close(&ret_conn->stream);
    return ok && greet(ret_conn, timeout_ms, err);
}
