#include "client/lib/serve.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/fs.h"
#include "base/text.h"
#include "client/lib/disk_files.h"
#include "proto/limits.h"

/* A reply to OP_READ stops growing here, and the daemon asks again for the rest. */
#define REPLY_BUDGET (8 * MIB)

/* "a/./b/../c.h" becomes "a/c.h", so that the callback knows a header by one name. */
static void simplify(char *path) {
    char *root = path + (*path == '/'), *to = root, *floor = root;
    for (const char *from = root; *from;) {
        size_t length = strcspn(from, "/"), step = length + (from[length] == '/');
        bool is_up = length == 2 && text_after(from, "..");
        if (is_up && to > floor) {
            do to--;
            while (to > floor && to[-1] != '/');
        } else if (length > 1 || (length == 1 && *from != '.')) {
            memmove(to, from, step);
            to += step;
            if (is_up) floor = to;
        }
        from += step;
    }
    *to = '\0';
}

/* Such a header has no times and is never settled, so it is read on every lookup. */
static bool ask_callback(const struct header_source *headers, const char *path,
                         struct file_answer *ret_answer) {
    char name[PATH_MAX];
    const char *text = NULL;
    size_t size = 0;
    if (!text_format(name, sizeof name, "%s", path)) return false;
    simplify(name);
    if (!*name || !headers->find(headers->context, name, &text, &size) || (!text && size))
        return false;
    *ret_answer = (struct file_answer){.status = {.inode = text_hash(TEXT_HASH_START, name),
                                                  .size = size,
                                                  .mode = S_IFREG | 0444}};
    if (size > LIMIT_HEADER)
        ret_answer->read_error = EFBIG;
    else
        ret_answer->content = (struct slice){(const uint8_t *)text, size};
    return true;
}

static struct file_answer answer_for(const struct header_source *headers, const char *path,
                                     bool with_content, struct buffer *content) {
    struct file_answer answer = {.status.error = ENOENT};
    const char *bare = headers->find ? text_after(path, CALLBACK_FOLDER "/") : NULL;
    if (headers->find && (ask_callback(headers, bare ? bare : path, &answer) || bare))
        return with_content ? answer : (struct file_answer){.status = answer.status};
    if (!with_content) return (struct file_answer){.status = disk_status(path)};
    answer = disk_read(path, content);
    /* A callback can have headers under a folder that the disk lacks. */
    if (answer.status.error == ENOENT && !headers->find)
        answer.absent_length = disk_absent_length(path);
    return answer;
}

bool serve_files(const struct header_source *headers, const struct frame *question,
                 struct buffer *reply, struct error *err) {
    struct block *payload = question->payload;
    if (headers->redirect)
        headers->redirect(headers->context, (char *)payload->bytes, payload->size);
    struct reader in = reader_of(block_slice(payload));
    struct text_list paths = reader_list(&in);
    if (in.bad) return fail(err, ERROR_PROTOCOL, "the daemon's question about files is malformed");

    bool with_content = question->opcode == OP_READ;
    struct buffer content = BUFFER_UP_TO(LIMIT_HEADER);
    uint32_t count = 0;
    buffer_u32(reply, 0);
    for (; paths.count && !(with_content && reply->size >= REPLY_BUDGET); count++) {
        struct file_answer answer = answer_for(headers, list_next(&paths), with_content, &content);
        file_answer_encode(reply, &answer);
    }
    if (!reply->fault) store_u32(reply->at, count);
    buffer_free(&content);
    return true;
}
