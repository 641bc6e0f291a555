#include "daemon/worker/pch/pch_cache.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/socket.h>
#include <unistd.h>
#include <utlist.h>

#include "base/fs.h"
#include "base/text.h"

/* A known PCH holds the text of its headers, once they have been checked. */
#define MAX_KNOWN (PCH_LIST_LIMIT + 16)

/* `ret_fd` may be NULL. */
static bool call(const struct pch_cache *cache, enum pch_operation operation, const char *name,
                 struct pch_reply *ret_reply, int *ret_fd) {
    struct pch_call request = {.operation = operation};
    text_format(request.name, sizeof request.name, "%s", name);
    struct iovec part = {&request, sizeof request};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    if (TEMP_FAILURE_RETRY(sendmsg(cache->socket, &message, MSG_NOSIGNAL)) < 0) return false;

    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    part = (struct iovec){ret_reply, sizeof *ret_reply};
    message.msg_control = control;
    message.msg_controllen = sizeof control;
    if (TEMP_FAILURE_RETRY(recvmsg(cache->socket, &message, MSG_CMSG_CLOEXEC)) <= 0) return false;
    const struct cmsghdr *passed = CMSG_FIRSTHDR(&message);
    if (passed && ret_fd) memcpy(ret_fd, CMSG_DATA(passed), sizeof *ret_fd);
    return ret_reply->error == 0;
}

bool pch_cache_call(struct pch_cache *cache, enum pch_operation operation, const char *name) {
    struct pch_reply reply;
    return call(cache, operation, name, &reply, NULL);
}

bool pch_cache_has(struct pch_cache *cache, const char *prefix) {
    struct pch_reply reply;
    return call(cache, PCH_LIST, prefix, &reply, NULL) && reply.count;
}

void pch_cache_remove_all(struct pch_cache *cache, const char *prefix) {
    struct pch_reply reply;
    if (!call(cache, PCH_LIST, prefix, &reply, NULL)) return;
    for (uint32_t i = 0; i < reply.count; i++)
        pch_cache_call(cache, PCH_REMOVE, reply.files[i].name);
}

static int open_file(const struct pch_cache *cache, const char *name) {
    struct pch_reply reply;
    int fd = -1;
    call(cache, PCH_OPEN, name, &reply, &fd);
    return fd;
}

struct pch *pch_cache_read(struct pch_cache *cache, const char *name) {
    int fd = open_file(cache, name);
    if (fd < 0) return NULL;
    struct pch *pch = pch_read(fd);
    fd_close(&fd);
    if (pch)
        text_format(pch->name, sizeof pch->name, "%s", name);
    else
        pch_cache_call(cache, PCH_REMOVE, name);
    return pch;
}

/* A PCH's name is its family's prefix and a random number. */
static void format_prefix(const struct pch_cache *cache, const struct digest *family,
                          char out[PCH_NAME_SIZE]) {
    text_format(out, PCH_NAME_SIZE, "%.32s-%08" PRIx32 "-", digest_hex(family).text,
                (uint32_t)cache->scope);
}

static struct pch *take_known(struct pch_cache *cache, const char *name) {
    struct pch *pch = cache->known;
    while (pch && !text_equals(pch->name, name)) pch = pch->next;
    if (pch) DL_DELETE(cache->known, pch);
    return pch;
}

/* Also forgets the files under `prefix` that come after the first `listed`, since those are gone.
 */
static void forget_surplus(struct pch_cache *cache, const char *prefix, size_t listed) {
    struct pch *pch, *next;
    size_t count = 0;
    DL_FOREACH_SAFE (cache->known, pch, next) {
        if (++count <= listed || (count <= MAX_KNOWN && !text_after(pch->name, prefix))) continue;
        DL_DELETE(cache->known, pch);
        pch_free(pch);
    }
}

void pch_cache_list(struct pch_cache *cache, const struct digest *family, struct pch_list *ret) {
    char prefix[PCH_NAME_SIZE];
    format_prefix(cache, family, prefix);
    struct pch_reply reply;
    if (!call(cache, PCH_LIST, prefix, &reply, NULL)) reply.count = 0;
    ret->count = 0;
    for (const struct pch_listed *file = reply.files; file < reply.files + reply.count; file++) {
        struct pch *pch = take_known(cache, file->name);
        if (!pch) pch = pch_cache_read(cache, file->name);
        if (!pch) continue;
        pch->was_used = file->was_used;
        pch->files.change = (struct snapshot_change){0};
        DL_PREPEND(cache->known, pch);
        ret->pchs[ret->count++] = pch;
    }
    forget_surplus(cache, prefix, ret->count);
}

bool pch_cache_check_files(struct pch_cache *cache, struct pch *pch, struct vfs *vfs) {
    int fd = pch->verified_mtime_ns ? -1 : open_file(cache, pch->name);
    if (fd >= 0) pch_begin_verify(pch, fd);
    bool are_unchanged = snapshot_reuse(&pch->files, vfs);
    pch_end_verify(pch);
    fd_close(&fd);
    return are_unchanged;
}

int pch_cache_open(struct pch_cache *cache, struct pch *pch) {
    int fd = open_file(cache, pch->name);
    if (fd < 0 || pch_verify(pch, fd)) return fd;
    fd_close(&fd);
    pch_cache_call(cache, PCH_REMOVE, pch->name);
    return -1;
}

int pch_cache_create(struct pch_cache *cache, uint64_t *ret_max_size) {
    struct pch_reply reply;
    int fd = -1;
    if (call(cache, PCH_CREATE, "", &reply, &fd)) *ret_max_size = reply.max_size;
    return fd;
}

bool pch_cache_publish_as(struct pch_cache *cache, const char *name, struct pch *pch, int fd,
                          bool is_shared) {
    pch->maker = cache->worker_id;
    if (pch_write(pch, fd))
        return pch_cache_call(cache, is_shared ? PCH_PUBLISH : PCH_PUBLISH_PRIVATE, name);
    pch_cache_call(cache, PCH_DISCARD, "");
    return false;
}

bool pch_cache_publish(struct pch_cache *cache, const struct digest *family, struct pch *pch,
                       int fd, bool is_shared) {
    char prefix[PCH_NAME_SIZE];
    format_prefix(cache, family, prefix);
    text_format(pch->name, sizeof pch->name, "%s%08" PRIx32 "%08" PRIx32, prefix,
                randombytes_random(), randombytes_random());
    if (!pch_cache_publish_as(cache, pch->name, pch, fd, is_shared)) return false;
    DL_PREPEND(cache->known, pch);
    return true;
}

void pch_cache_list_keys(const struct pch_cache *cache, struct buffer *keys) {
    for (const struct pch *pch = cache->known; pch; pch = pch->next)
        if (pch->verified_mtime_ns) buffer_append(keys, &pch->includes_key, DIGEST_SIZE);
}
