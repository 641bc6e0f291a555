#include "daemon/worker/vfs/vfs.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash_table.h"
#include "base/log.h"
#include "base/text.h"
#include "cache/key.h"
#include "cache/source/scan.h"
#include "proto/limits.h"
#include "proto/tools/options.h"

#define MANY_TRIPS 192

struct vfs_node *vfs_node_new(const char *path, size_t length) {
    struct vfs_node *node = must(calloc(1, sizeof *node + length + 1));
    memcpy(node->path, path, length);
    return node;
}

const struct digest *vfs_node_digest(struct vfs_node *node) {
    if (digest_equals(&node->digest, &(struct digest){0}))
        node->digest = digest_of(node->answer.content);
    return &node->digest;
}

void vfs_node_free(struct vfs_node *node) {
    block_unref(node->payload);
    free(node);
}

void vfs_free(struct vfs *vfs) {
    HASH_FREE_ALL(vfs->nodes, vfs_node_free);
}

void vfs_rewind(struct vfs *vfs) {
    for (struct vfs_node *each = vfs->nodes; each; each = each->hh.next) {
        each->use = each->kept_use;
        each->stages = (struct stages){0};
    }
    vfs->std_use = STD_UNUSED;
    vfs->first_std = NULL;
    vfs->opened_any = vfs->pch_has_files = false;
    vfs->opened_bytes = 0;
}

void vfs_keep_uses(struct vfs *vfs) {
    for (struct vfs_node *each = vfs->nodes; each; each = each->hh.next) each->kept_use = each->use;
}

void vfs_forbid_caching(struct vfs *vfs, enum reason reason, const char *subject) {
    if (!vfs->bypass.reason) explain(&vfs->bypass, reason, subject);
}

static struct vfs_node *find(const struct vfs *vfs, const char *path, size_t length) {
    struct vfs_node *node;
    HASH_FIND(hh, vfs->nodes, path, length, node);
    return node;
}

static struct vfs_node *add(struct vfs *vfs, const char *path, size_t length, uint32_t error) {
    struct vfs_node *node = vfs_node_new(path, length);
    node->answer.status.error = error;
    HASH_ADD_KEYPTR(hh, vfs->nodes, node->path, length, node);
    if (HASH_COUNT(vfs->nodes) > LIMIT_PATHS)
        error_set(&vfs->failure, ERROR_LIMIT,
                  "the compile looks at more than %d paths; use fewer include directories",
                  LIMIT_PATHS);
    return node;
}

static struct vfs_node *find_hiding_dir(const struct vfs *vfs, const char *path) {
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        struct vfs_node *dir = find(vfs, path, (size_t)(slash - path));
        if (dir && dir->hides_children) return dir;
    }
    return NULL;
}

static struct block *ask(struct vfs *vfs, enum opcode opcode, struct text_list paths,
                         struct file_answers *ret_answers) {
    struct buffer question = BUFFER_UP_TO(LIMIT_RESULT);
    buffer_list(&question, paths);
    must_fit(&question);
    struct frame reply;
    struct error err;
    /* Without its daemon a worker has no purpose, and this call is deep inside NVRTC. */
    if (!stream_send_buffer(vfs->daemon, opcode, 0, &question, &err) ||
        !stream_receive(vfs->daemon, LIMIT_REQUEST, &reply, &err))
        _exit(EXIT_FAILURE);
    buffer_free(&question);
    if (!file_answers_decode(block_slice(reply.payload), ret_answers) ||
        ret_answers->count < (opcode == OP_READ ? 1 : paths.count) ||
        ret_answers->count > paths.count) {
        error_set(&vfs->failure, ERROR_PROTOCOL, "the client's answer about files is malformed");
        ret_answers->count = 0;
    }
    return reply.payload;
}

void vfs_stat_many(struct vfs *vfs, struct text_list all_paths) {
    struct list_builder unknown = LIST_BUILDER_UP_TO(LIMIT_RESULT);
    for (const char *path; (path = list_next(&all_paths));)
        if (!find(vfs, path, strlen(path))) list_add(&unknown, path);
    struct text_list paths = list_built(&unknown);
    struct file_answers answers = {0};
    struct block *payload = paths.count ? ask(vfs, OP_STAT, paths, &answers) : NULL;
    for (struct file_answer answer; file_answers_next(&answers, &answer);) {
        const char *path = list_next(&paths);
        if (!find(vfs, path, strlen(path)))
            add(vfs, path, strlen(path), 0)->answer.status = answer.status;
    }
    block_unref(payload);
    list_builder_free(&unknown);
}

/* Also records the absent directory that the answer names, if any. */
static void record_answer(struct vfs *vfs, struct vfs_node *node, struct block *payload,
                          const struct file_answer *answer, bool was_read) {
    block_unref(node->payload);
    node->payload = block_ref(payload);
    node->answer = *answer;
    node->was_read = was_read;
    node->digest = (struct digest){0};

    size_t length = answer->absent_length;
    if (answer->status.error != ENOENT || length == 0 || length >= strlen(node->path) ||
        node->path[length] != '/')
        return;
    struct vfs_node *dir = find(vfs, node->path, length);
    if (!dir) dir = add(vfs, node->path, length, ENOENT);
    if (dir->answer.status.error == ENOENT) dir->hides_children = node->implied = true;
}

static void ask_about(struct vfs *vfs, struct vfs_node *node, bool with_content) {
    vfs->trips++;
    struct list_builder paths = LIST_BUILDER_UP_TO(LIMIT_RESULT);
    struct file_answers answers;
    struct file_answer answer = {.status.error = EIO};
    list_add(&paths, node->path);
    struct block *payload =
        ask(vfs, with_content ? OP_READ : OP_STAT, list_built(&paths), &answers);
    file_answers_next(&answers, &answer);
    record_answer(vfs, node, payload, &answer, with_content);
    block_unref(payload);
    list_builder_free(&paths);
}

const struct vfs_node *vfs_peek(const struct vfs *vfs, const char *path) {
    return find(vfs, path, strlen(path));
}

static bool needs_reading(const struct vfs *vfs, const char *path) {
    const struct vfs_node *node = vfs_peek(vfs, path);
    if (!node) return !find_hiding_dir(vfs, path);
    return !node->was_read && !node->use && S_ISREG(node->answer.status.mode);
}

/* Paths that are only guessed at must not bring a compile near its limits. */
void vfs_read_many(struct vfs *vfs, struct text_list all_paths) {
    struct list_builder unread = LIST_BUILDER_UP_TO(LIMIT_RESULT);
    size_t node_count = HASH_COUNT(vfs->nodes);
    for (const char *path;
         node_count + unread.count < LIMIT_PATHS / 8 && (path = list_next(&all_paths));)
        if (needs_reading(vfs, path)) list_add(&unread, path);
    struct text_list paths = list_built(&unread);
    while (paths.count && vfs->read_ahead_bytes < LIMIT_HEADER && !vfs->failure.code) {
        struct file_answers answers;
        struct block *payload = ask(vfs, OP_READ, paths, &answers);
        for (struct file_answer answer; file_answers_next(&answers, &answer);) {
            const char *path = list_next(&paths);
            struct vfs_node *node = find(vfs, path, strlen(path));
            if (!node) node = add(vfs, path, strlen(path), 0);
            if (!node->was_read) record_answer(vfs, node, payload, &answer, true);
        }
        vfs->read_ahead_bytes += payload->size;
        block_unref(payload);
    }
    list_builder_free(&unread);
}

struct vfs_node *vfs_observe(struct vfs *vfs, const char *path, bool with_content) {
    if (vfs->on_many_trips && vfs->trips >= MANY_TRIPS) {
        vfs->on_many_trips(vfs->context);
        vfs->on_many_trips = NULL;
    }
    struct vfs_node *node = find(vfs, path, strlen(path));
    if (!node && find_hiding_dir(vfs, path)) {
        node = add(vfs, path, strlen(path), ENOENT);
        node->implied = true;
    } else if (!node && !vfs->daemon) {
        node = add(vfs, path, strlen(path), ENOENT);
    } else if (!node) {
        node = add(vfs, path, strlen(path), EIO);
        if (!vfs->failure.code) ask_about(vfs, node, with_content);
    } else if (with_content && !node->was_read && S_ISREG(node->answer.status.mode)) {
        struct file_status before = node->answer.status;
        ask_about(vfs, node, true);
        if (node->use && !file_status_equals(&before, &node->answer.status))
            vfs_forbid_caching(vfs, REASON_FILE_ERROR, path);
    }
    return node;
}

static void mark_use(const struct vfs *vfs, struct vfs_node *node, enum use use) {
    if (node->use < use) node->use = use;
    if (!node->stages.first) node->stages.first = vfs->stage;
    if (vfs->stage) node->stages.last = vfs->stage;
}

static void record_use(struct vfs *vfs, struct vfs_node *node, enum use use) {
    mark_use(vfs, node, use);
    struct vfs_node *dir = node->implied ? find_hiding_dir(vfs, node->path) : NULL;
    if (dir) mark_use(vfs, dir, use);
    if (file_error_is_transient(node->answer.status.error))
        vfs_forbid_caching(vfs, REASON_FILE_ERROR, node->path);
}

bool vfs_may_ignore_stat(const char *name) {
    return text_equals(name, "__nv_nvrtc_builtin_header.h") || text_equals(name, "__nv_name_map") ||
           text_equals(name, PRELUDE_NAME) || text_equals(name, DEFERRED_NAME);
}

/* Every compile stats these, and only line information takes anything from them. */
static bool is_routine_probe(const struct vfs *vfs, const char *path) {
    const char *name = basename(path);
    if (text_equals(name, PRELUDE_NAME) || text_equals(name, DEFERRED_NAME)) return true;
    return !(vfs->option_traits & OPTION_EMBEDS_TIMES) && vfs_may_ignore_stat(name);
}

const struct file_answer *vfs_stat(struct vfs *vfs, const char *path) {
    static const struct file_answer absent = {.status.error = ENOENT};
    if (is_routine_probe(vfs, path)) return &absent;
    /* An open nearly always follows a stat, so one round trip fetches both. */
    struct vfs_node *node = vfs_observe(vfs, path, !text_equals(path, vfs->request->name));
    record_use(vfs, node, vfs->opened_any ? USE_LOOKED : USE_PROBED);
    return &node->answer;
}

static void note_std_open(struct vfs *vfs, const struct vfs_node *node) {
    const char *dir = vfs->request->std_headers_dir, *rest = text_after(node->path, dir);
    vfs->first_std = NULL;
    if (vfs->std_use || !*dir || !rest || *rest != '/' || !S_ISREG(node->answer.status.mode))
        return;
    vfs->std_use = STD_PROBED;
    vfs->first_std = node;
}

void vfs_note_read(struct vfs *vfs, struct vfs_node *node) {
    if (vfs->stage) node->stages.last_read = vfs->stage;
    if (node == vfs->first_std) vfs->std_use = STD_READ;
}

struct vfs_node *vfs_open(struct vfs *vfs, const char *path) {
    struct vfs_node *node = vfs_observe(vfs, path, true);
    const struct file_answer *answer = &node->answer;
    if (node->use < USE_OPENED) {
        vfs_node_digest(node);
        if (mentions_clock(answer->content)) vfs_forbid_caching(vfs, REASON_CLOCK, path);
        if (!vfs->unfit_path && is_unfit_for_pch(answer->content)) vfs->unfit_path = node->path;
        vfs->opened_bytes += answer->content.size;
    }
    if (vfs->opened_bytes > LIMIT_HEADERS)
        error_set(&vfs->failure, ERROR_LIMIT, "the headers come to more than %s; include fewer",
                  text_of_size(LIMIT_HEADERS).text);
    if (answer->read_error == EFBIG)
        error_set(&vfs->failure, ERROR_LIMIT, "%s is over the limit of %s for a header; split it",
                  path, text_of_size(LIMIT_HEADER).text);
    if (file_error_is_transient(answer->read_error))
        vfs_forbid_caching(vfs, REASON_FILE_ERROR, path);
    record_use(vfs, node, USE_OPENED);
    bool is_readable = S_ISREG(answer->status.mode) && !answer->read_error;
    vfs->met_unreadable |= !is_readable && answer->status.error != ENOENT;
    note_std_open(vfs, node);
    vfs->opened_any = true;
    return node;
}

static bool is_dependency(const struct vfs *vfs, const struct vfs_node *node) {
    if (node->use == USE_NONE || node->implied) return false;
    if (vfs->option_traits & OPTION_EMBEDS_TIMES) return true;
    if (node->use == USE_PROBED && text_equals(node->path, vfs->request->name)) return false;
    /* Other stats tell which directories are the same, which only decides how a header's path is
     * spelled, or how the working directory is. */
    return vfs->opened_any || vfs->pch_has_files || (vfs->option_traits & OPTION_EMBEDS_PATHS);
}

static int by_path(const void *a, const void *b) {
    return strcmp((*(struct vfs_node *const *)a)->path, (*(struct vfs_node *const *)b)->path);
}

struct dep_set vfs_dependencies(const struct vfs *vfs) {
    size_t capacity = HASH_COUNT(vfs->nodes) + 1;
    struct vfs_node **chosen = must(calloc(capacity, sizeof(struct vfs_node *)));
    struct file_status *statuses = must(calloc(capacity, sizeof *statuses));
    struct dep_set set = {.deps = must(calloc(capacity, sizeof *set.deps))};
    for (struct vfs_node *each = vfs->nodes; each; each = each->hh.next)
        if (is_dependency(vfs, each)) chosen[set.count++] = each;
    /* In a fixed order, equal sets are equal bytes, which the store keeps once. */
    qsort(chosen, set.count, sizeof(struct vfs_node *), by_path);

    for (uint32_t i = 0; i < set.count; i++) statuses[i] = chosen[i]->answer.status;
    uint32_t *same_as = must(deps_find_aliases(statuses, set.count));
    for (uint32_t i = 0; i < set.count; i++) {
        const struct vfs_node *each = chosen[i];
        set.deps[i] =
            dep_describe(each->path, &each->answer, each->use == USE_OPENED ? &each->digest : NULL,
                         vfs->option_traits & OPTION_EMBEDS_TIMES);
        set.deps[i].same_as = same_as[i];
    }
    free(same_as);
    free(statuses);
    free(chosen);
    return set;
}

void vfs_encode(struct vfs *vfs, bool will_be_stored, struct buffer *deps, struct buffer *files) {
    struct dep_set set = vfs_dependencies(vfs);
    const struct dep *end = set.deps + set.count;
    deps_encode(deps, &set);

    uint32_t file_count = 0;
    for (const struct dep *dep = set.deps; dep < end; dep++)
        if (dep->kind == DEP_CONTENT) file_count++;
    buffer_u32(files, file_count);
    for (const struct dep *dep = set.deps; dep < end; dep++) {
        if (dep->kind != DEP_CONTENT) continue;
        struct file_answer answer = find(vfs, dep->path, strlen(dep->path))->answer;
        if (!will_be_stored) answer.content = (struct slice){0};
        file_answer_encode(files, &answer);
    }
    free(set.deps);
}
