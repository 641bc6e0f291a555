#include "client/lib/files/file_server.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/text.h"
#include "client/lib/files/disk_files.h"
#include "client/lib/files/file_system.h"
#include "client/lib/files/installed.h"
#include "client/lib/pathmap/request_map.h"
#include "proto/limits.h"

/* Opening and closing a directory costs as much as walking about this many names. */
#define OPEN_COST_IN_NAMES 48
#define LOOK_AHEAD 12

/* About as many paths as can be checked in one round trip to the daemon. */
#define MAX_EARLY_PATHS 128
#define PATHS_PER_POLL 8

/* A reply to OP_READ stops growing here, and the daemon asks again for the rest. */
#define REPLY_BUDGET (8 * MIB)

/* Stats many paths in order, each from an open directory that its neighbours share, so that the
 * kernel does not walk their common start every time. */
struct stat_batch {
    int cwd, fd;
    const char *path; /* its first `length` bytes name the directory `fd`, with a slash */
    size_t length;
    struct text_list later, ahead; /* the paths after the current one, and after `ahead_path` */
    const char *ahead_path;        /* LOOK_AHEAD paths from the current one, or NULL */
    struct installed_dirs installed;
};

/* Opens the directory that the paths up to `ahead_path` share, if that saves more than it costs. */
static void move_closer(struct stat_batch *batch, const char *path) {
    if (!batch->ahead_path || strncmp(path, batch->ahead_path, batch->length) != 0) return;
    size_t length = batch->length, names = 0;
    for (size_t i = length; path[i] && path[i] == batch->ahead_path[i]; i++) {
        if (path[i] != '/' || i == 0 || path[i + 1] == '/') continue;
        length = i + 1;
        names++;
    }
    char step[PATH_MAX];
    if (names * LOOK_AHEAD < OPEN_COST_IN_NAMES || (batch->length && path[batch->length] == '/') ||
        !text_format(step, sizeof step, "%.*s", (int)(length - batch->length),
                     path + batch->length))
        return;
    int fd = openat(batch->length ? batch->fd : batch->cwd, step, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) return;
    fd_close(&batch->fd);
    batch->fd = fd;
    batch->path = path;
    batch->length = length;
}

static struct file_status stat_batch_status(struct stat_batch *batch, const char *path) {
    struct file_status status;
    if (installed_status(&batch->installed, path, batch->later, &status)) return status;
    if (strncmp(path, batch->path, batch->length) != 0) {
        fd_close(&batch->fd);
        batch->length = 0;
    }
    move_closer(batch, path);
    const char *rest = path + batch->length;
    /* From the directory, an empty or absolute rest would mean something else, and a path that is
     * too long would be allowed. */
    bool is_plain = batch->length && *rest && *rest != '/' && strlen(path) < PATH_MAX;
    return is_plain ? disk_status_in(batch->fd, rest) : disk_status_in(batch->cwd, path);
}

/* A callback's header has no times and is never settled, so it is read on every lookup. */
static bool ask_callback(const struct file_source *headers, const char *path,
                         struct file_answer *ret_answer) {
    char name[PATH_MAX];
    const char *text = NULL;
    size_t size = 0;
    if (!text_format(name, sizeof name, "%s", path)) return false;
    /* So that the callback knows a header by one name. */
    path_simplify(name);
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

/* Name, text, name, text..., each with a NUL, and then an empty name. */
extern __attribute__((visibility("hidden"))) const char device_header_table[];

static const char *device_header_text(const char *name) {
    for (const char *at = device_header_table; *at;) {
        const char *text = at + strlen(at) + 1;
        if (text_equals(at, name)) return text;
        at = text + strlen(text) + 1;
    }
    return NULL;
}

/* A hash of the text serves as the ctime, so that the status changes with the text. */
static struct file_answer device_header(const char *name) {
    if (!*name) return (struct file_answer){.status = {.inode = 1, .mode = S_IFDIR | 0555}};
    const char *text = device_header_text(name + 1);
    if (!text) return (struct file_answer){.status.error = ENOENT};
    return (struct file_answer){.status = {.inode = text_hash(TEXT_HASH_START, name),
                                           .size = strlen(text),
                                           .ctime_ns = (int64_t)text_hash(TEXT_HASH_START, text),
                                           .mode = S_IFREG | 0444},
                                .flags = FILE_SETTLED,
                                .content = slice_of_text(text)};
}

static bool answer_from_memory(const struct file_source *headers, const char *path,
                               struct file_answer *ret_answer) {
    const char *own = text_after(path, DEVICE_DIR);
    if (own && (!*own || *own == '/')) {
        *ret_answer = device_header(own);
        return true;
    }
    const char *bare = text_after(path, CALLBACK_DIR "/");
    *ret_answer = (struct file_answer){.status.error = ENOENT};
    if (!headers->find) return false;
    /* What the callback passes on goes to the disk, unless it is under CALLBACK_DIR. */
    return ask_callback(headers, bare ? bare : path, ret_answer) || bare;
}

static struct file_answer answer_for(const struct file_source *headers, struct stat_batch *batch,
                                     const char *asked, const char *path, bool with_content,
                                     struct buffer *content) {
    struct file_answer answer;
    if ((headers->override && headers->override(headers->context, asked, &answer)) ||
        answer_from_memory(headers, path, &answer))
        return with_content ? answer : (struct file_answer){.status = answer.status};
    if (!with_content) return (struct file_answer){.status = stat_batch_status(batch, path)};
    bool is_installed = installed_read(&batch->installed, path, content, &answer);
    if (!is_installed) answer = disk_read(batch->cwd, path, content);
    /* A header that cannot be decoded goes as it is, for the compiler to complain of. */
    if (headers->cleans_text && answer.content.size) {
        if (!encoding_normalize(content) && errno == ENOMEM) answer.read_error = ENOMEM;
        answer.content = buffer_slice(content);
    }
    /* A callback can have headers under a directory that the disk lacks. */
    if (headers->find || headers->override)
        answer.absent_length = 0;
    else if (answer.status.error == ENOENT && !is_installed)
        answer.absent_length = disk_absent_length(batch->cwd, path);
    return answer;
}

static int open_cwd(const char *cwd) {
    char now[PATH_MAX];
    if (!cwd || !*cwd || (getcwd(now, sizeof now) && text_equals(now, cwd))) return AT_FDCWD;
    return open(cwd, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static struct stat_batch stat_batch_begin(const struct file_source *headers,
                                          struct text_list paths) {
    file_systems_refresh();
    struct stat_batch batch = {.cwd = open_cwd(headers->cwd),
                               .fd = -1,
                               .path = "",
                               .later = paths,
                               .ahead = paths,
                               .installed = installed_dirs_of(headers->toolkit_options)};
    for (int i = 1; i < LOOK_AHEAD; i++) list_next(&batch.ahead);
    return batch;
}

static const char *stat_batch_next(struct stat_batch *batch) {
    batch->ahead_path = list_next(&batch->ahead);
    return list_next(&batch->later);
}

static void stat_batch_end(struct stat_batch *batch) {
    fd_close(&batch->fd);
    fd_close(&batch->cwd);
}

struct file_answer file_source_answer(const struct file_source *headers, const char *path,
                                      struct buffer *content) {
    struct stat_batch batch = stat_batch_begin(headers, (struct text_list){0});
    struct file_answer answer = answer_for(headers, &batch, path, path, content, content);
    stat_batch_end(&batch);
    return answer;
}

/* A callback or a placeholder makes an answer depend on the request, and may have side effects. */
static bool answers_from_disk_alone(const struct file_source *headers) {
    const struct path_map *map = headers->path_map;
    return !headers->find && !headers->override &&
           !(map && (map->temp_rule || map->uses_base_rules));
}

static bool is_interrupted(const struct file_source *headers) {
    const struct incoming *in = headers->interrupter;
    return in && (in->inbox->at < in->inbox->end || stream_wait(in->stream, 0));
}

struct early_statuses stat_early(const struct file_source *headers, struct text_list paths) {
    struct early_statuses early = {paths, BUFFER_UP_TO(MAX_EARLY_PATHS * FILE_ANSWER_MIN_SIZE)};
    if (!answers_from_disk_alone(headers) || !buffer_reserve(&early.answers, early.answers.limit))
        return early;
    struct stat_batch batch = stat_batch_begin(headers, paths);
    for (uint32_t count = 1; batch.later.count && count <= MAX_EARLY_PATHS; count++) {
        const char *path = stat_batch_next(&batch);
        struct file_answer answer = answer_for(headers, &batch, path, path, false, NULL);
        file_answer_encode(&early.answers, &answer);
        if (count % PATHS_PER_POLL == 0 && is_interrupted(headers)) break;
    }
    stat_batch_end(&batch);
    return early;
}

/* Answers the first of `*paths`, as far as they are the early ones. Returns how many those are. */
static uint32_t take_early(const struct early_statuses *early, struct text_list *paths,
                           struct buffer *reply) {
    struct text_list known = early->paths, rest = *paths;
    size_t size = 0;
    while (size < early->answers.size && rest.count &&
           text_equals(list_next(&known), list_next(&rest))) {
        *paths = rest;
        size += FILE_ANSWER_MIN_SIZE;
    }
    buffer_append(reply, early->answers.at, size);
    return (uint32_t)(size / FILE_ANSWER_MIN_SIZE);
}

bool serve_files(const struct file_source *headers, const struct frame *question,
                 struct buffer *reply, struct error *err) {
    struct reader in = reader_of(block_slice(question->payload));
    struct text_list questions = reader_list(&in), paths = questions;
    if (in.bad) return fail(err, ERROR_PROTOCOL, "the daemon's question about files is malformed");
    struct list_builder restored = LIST_BUILDER_UP_TO(LIMIT_RESULT);
    struct path_map *map = headers->path_map;
    if (map) paths = restore_question(map, questions, &restored);
    bool uses_base_rules = map && map->uses_base_rules;
    bool with_content = question->opcode == OP_READ;
    struct buffer content = BUFFER_UP_TO(LIMIT_HEADER);
    uint32_t count = 0;
    bool is_out_of_memory = restored.items.error;
    buffer_reserve(reply, (size_t)paths.count * FILE_ANSWER_MIN_SIZE);
    buffer_u32(reply, 0);
    if (headers->early && !with_content) count = take_early(headers->early, &paths, reply);
    struct stat_batch batch = stat_batch_begin(headers, paths);
    for (; batch.later.count && !(with_content && reply->size >= REPLY_BUDGET); count++) {
        if (is_interrupted(headers)) break;
        const char *path = stat_batch_next(&batch);
        const char *asked = uses_base_rules ? list_next(&questions) : path;
        struct file_answer answer =
            answer_for(headers, &batch, asked, path, with_content, &content);
        if (uses_base_rules) map_answer(map, asked, path, &answer);
        file_answer_encode(reply, &answer);
        /* The compiler would report a header that did not fit as an error in the source. */
        if (answer.read_error == ENOMEM) is_out_of_memory = true;
    }
    if (!reply->error) store_u32(reply->at, count);
    buffer_free(&content);
    stat_batch_end(&batch);
    list_builder_free(&restored);
    return !is_out_of_memory || fail_memory(err);
}
