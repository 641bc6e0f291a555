#include "daemon/sched/pch_server.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "base/thread.h"
#include "cache/pch_dir.h"
#include "daemon/os/store_location.h"
#include "daemon/worker/pch/protocol.h"
#include "daemon/worker/protocol.h"

struct pch_server {
    const struct config *config;
    char store_dir[PATH_MAX];
    int socket;
    pthread_t thread;
    _Atomic uint64_t budget;
    atomic_bool keeps_file_in_use;

    /* These belong to the thread. */
    struct pch_dir dir;
    char in_use[PCH_NAME_SIZE]; /* "" outside a use */
};

static void list(const struct pch_dir *dir, const char *prefix, struct pch_reply *reply) {
    struct buffer found = BUFFER_UP_TO(64 * MIB);
    pch_dir_list(dir, prefix, &found);
    const struct pch_file *files = (const struct pch_file *)found.at;
    reply->count = (uint32_t)min_u64(found.size / sizeof *files, PCH_LIST_LIMIT);
    for (uint32_t i = 0; i < reply->count; i++) {
        text_format(reply->files[i].name, PCH_NAME_SIZE, "%s", files[i].name);
        reply->files[i].was_used = files[i].was_used;
    }
    buffer_free(&found);
}

static int begin_use(struct pch_server *server, const char *name) {
    int error = *server->in_use ? EINVAL : pch_dir_note_use(&server->dir, name);
    if (!error) text_format(server->in_use, PCH_NAME_SIZE, "%s", name);
    return error;
}

static int end_use(struct pch_server *server) {
    if (!*server->in_use) return EINVAL;
    *server->in_use = '\0';
    return 0;
}

static void locate(struct pch_server *server) {
    store_location_of_pchs(server->config, server->store_dir, server->dir.path);
}

static int perform(struct pch_server *server, const struct pch_call *call, struct pch_reply *reply,
                   int *ret_fd) {
    struct pch_dir *dir = &server->dir;
    const char *name = call->name;
    bool is_named = pch_name_is_valid(name) && *name;
    switch (call->operation) {
    case PCH_LIST:
        if (!pch_name_is_valid(name)) return EINVAL;
        list(dir, name, reply);
        return 0;
    case PCH_OPEN: return is_named ? pch_dir_open(dir, name, ret_fd) : EINVAL;
    case PCH_BEGIN_USE: return is_named ? begin_use(server, name) : EINVAL;
    case PCH_END_USE: return end_use(server);
    case PCH_CREATE:
        /* The store's directory may have become read-only, or writable again. */
        if (!*dir->owner) locate(server);
        return pch_dir_create(dir, server->budget, ret_fd, &reply->max_size);
    case PCH_PUBLISH:
    case PCH_PUBLISH_PRIVATE:
        if (is_named)
            return pch_dir_publish(dir, name, call->operation != PCH_PUBLISH, server->budget);
        pch_dir_discard(dir);
        return EINVAL;
    case PCH_DISCARD: return pch_dir_discard(dir);
    case PCH_REMOVE: return is_named ? pch_dir_remove(dir, name) : EINVAL;
    default: return EINVAL;
    }
}

static bool send_reply(int socket, struct pch_reply *reply, int fd) {
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof fd)];
    } control = {.bytes = {0}};
    struct iovec data = {reply,
                         offsetof(struct pch_reply, files) + reply->count * sizeof *reply->files};
    struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1};
    if (fd >= 0) {
        control.header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
        message.msg_control = &control;
        message.msg_controllen = sizeof control;
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) >= 0;
}

static bool answer_call(struct pch_server *server) {
    struct pch_call call;
    ssize_t size = TEMP_FAILURE_RETRY(recv(server->socket, &call, sizeof call, MSG_TRUNC));
    if (size <= 0) return false;
    struct pch_reply reply = {0};
    int fd = -1;
    reply.error = (uint32_t)(size == sizeof call ? perform(server, &call, &reply, &fd) : EINVAL);
    bool is_sent = send_reply(server->socket, &reply, fd);
    fd_close(&fd);
    return is_sent;
}

static void *serve(void *context) {
    struct pch_server *server = context;
    locate(server);
    while (answer_call(server)) continue;
    if (*server->in_use && !server->keeps_file_in_use) pch_dir_remove(&server->dir, server->in_use);
    pch_dir_close(&server->dir);
    shutdown(server->socket, SHUT_RDWR);
    return NULL;
}

struct pch_server *pch_server_start(const struct config *config, const char *store_dir,
                                    int *ret_socket) {
    int ends[2];
    *ret_socket = -1;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0) return NULL;
    /* The descriptor must not be among those that a worker is given. */
    *ret_socket = fcntl(ends[1], F_DUPFD_CLOEXEC, WORKER_FD_COUNT);
    close(ends[1]);
    struct pch_server *server = must(malloc(sizeof *server));
    *server = (struct pch_server){
        .config = config, .socket = ends[0], .budget = config->pch_size, .dir = PCH_DIR_EMPTY};
    text_format(server->store_dir, sizeof server->store_dir, "%s", store_dir);
    if (*ret_socket >= 0 && thread_start_without_signals(&server->thread, serve, server))
        return server;
    fd_close(ret_socket);
    close(ends[0]);
    free(server);
    return NULL;
}

void pch_server_set_budget(struct pch_server *server, uint64_t budget) {
    server->budget = budget;
}

void pch_server_keep_file_in_use(struct pch_server *server) {
    server->keeps_file_in_use = true;
}

void pch_server_free(struct pch_server *server) {
    /* A child of the worker may still hold the other end. */
    shutdown(server->socket, SHUT_RDWR);
    pthread_join(server->thread, NULL);
    close(server->socket);
    free(server);
}
