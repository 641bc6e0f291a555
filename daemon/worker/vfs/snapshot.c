#include "daemon/worker/vfs/snapshot.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/log.h"
#include "base/text.h"
#include "cache/source/prelude.h"
#include "cache/source/scan.h"
#include "proto/limits.h"
#include "proto/tools/options.h"

/* Which of the snapshot's paths, and then `new_dir` if any, are the same file in the vfs. */
static uint32_t *find_aliases(const struct snapshot *snapshot, struct vfs *vfs,
                              const char *new_dir) {
    struct file_status *statuses = must(calloc(snapshot->count + 1, sizeof *statuses));
    for (uint32_t i = 0; i <= snapshot->count; i++) statuses[i].error = ENOENT;
    for (uint32_t i = 0; i < snapshot->count; i++)
        if (!snapshot->nodes[i]->implied)
            statuses[i] = vfs_observe(vfs, snapshot->nodes[i]->path, false)->answer.status;
    if (new_dir)
        statuses[snapshot->count] =
            vfs_observe(vfs, *new_dir ? new_dir : ".", false)->answer.status;
    uint32_t *aliases = must(deps_find_aliases(statuses, snapshot->count + 1));
    free(statuses);
    return aliases;
}

static void name_program(struct snapshot *snapshot, const char *program) {
    snapshot->program = must(strdup(program));
    snapshot->dir = must(strndup(program, path_dir_length(program)));
}

/* NVRTC stats the name of an in-memory header when it includes it. Some releases first rewrite the
 * name as a path, so any look-up with the same last part counts. A header whose stat would not show
 * counts as included. */
static struct stages stages_of_memory_header(const struct vfs *vfs, const char *name) {
    const char *last_part = basename(name);
    if (strspn(last_part, ".") == strlen(last_part) || vfs_may_ignore_stat(last_part))
        return (struct stages){.first = STAGE_OF_OPTIONS, .last_read = UINT32_MAX};
    struct stages stages = {0};
    for (const struct vfs_node *each = vfs->nodes; each; each = each->hh.next) {
        if (!each->stages.first || !text_equals(basename(each->path), last_part)) continue;
        if (!stages.first || each->stages.first < stages.first) stages.first = each->stages.first;
        if (each->stages.last > stages.last_read) stages.last_read = each->stages.last;
    }
    return stages;
}

void snapshot_take(struct snapshot *snapshot, struct vfs *vfs) {
    name_program(snapshot, vfs->request->name);
    snapshot->std_use = vfs->std_use;
    snapshot->nodes = must(calloc(HASH_COUNT(vfs->nodes) + 1, sizeof(struct vfs_node *)));
    for (const struct vfs_node *each = vfs->nodes; each; each = each->hh.next) {
        if (each->use <= USE_PROBED || !each->stages.first) continue;
        size_t size = sizeof *each + strlen(each->path) + 1;
        snapshot->nodes[snapshot->count++] = memcpy(must(malloc(size)), each, size);
        block_ref(each->payload);
    }
    snapshot->aliases = find_aliases(snapshot, vfs, NULL);

    struct text_list headers = vfs->request->headers;
    snapshot->headers = must(calloc(headers.count / 2 + 1, sizeof *snapshot->headers));
    for (; headers.count; snapshot->header_count++) {
        struct memory_header *header = &snapshot->headers[snapshot->header_count];
        header->stages = stages_of_memory_header(vfs, list_next(&headers));
        struct slice text = slice_of_text(list_next(&headers));
        if (header->stages.first) header->digest = digest_of(text);
        header->size = text.size;
    }
}

void snapshot_free(struct snapshot *snapshot) {
    for (uint32_t i = 0; i < snapshot->count; i++) vfs_node_free(snapshot->nodes[i]);
    free(snapshot->nodes);
    free(snapshot->aliases);
    free(snapshot->headers);
    free(snapshot->program);
    free(snapshot->dir);
    *snapshot = (struct snapshot){0};
}

void snapshot_encode(struct buffer *out, const struct snapshot *snapshot) {
    buffer_text(out, snapshot->program);
    buffer_u32(out, snapshot->std_use);
    buffer_bytes(out, (struct slice){(const uint8_t *)snapshot->headers,
                                     snapshot->header_count * sizeof *snapshot->headers});
    buffer_u32(out, snapshot->count);
    for (uint32_t i = 0; i < snapshot->count; i++) {
        const struct vfs_node *node = snapshot->nodes[i];
        buffer_text(out, node->path);
        buffer_append(out, &node->answer.status, sizeof node->answer.status);
        buffer_append(out, &node->digest, sizeof node->digest);
        buffer_u32(out, node->answer.read_error);
        buffer_u32(out, node->use);
        buffer_u32(out, node->stages.first);
        buffer_u32(out, node->hides_children);
        buffer_u32(out, node->implied);
    }
    buffer_append(out, snapshot->aliases, (snapshot->count + 1) * sizeof *snapshot->aliases);
}

static void read_raw(struct reader *in, void *out, size_t size) {
    struct slice bytes = reader_take(in, size);
    if (bytes.size) memcpy(out, bytes.at, size);
}

/* The nodes have no contents and are not settled, so the first check reads every file. */
void snapshot_decode(struct reader *in, struct snapshot *ret) {
    name_program(ret, reader_text(in));
    ret->std_use = reader_u32(in);
    struct reader headers = reader_of(reader_bytes(in));
    ret->header_count = (uint32_t)(headers.left / sizeof *ret->headers);
    ret->headers = must(calloc(ret->header_count + 1, sizeof *ret->headers));
    read_raw(&headers, ret->headers, ret->header_count * sizeof *ret->headers);

    uint32_t count = reader_u32(in);
    in->bad |= count > LIMIT_PATHS;
    ret->nodes = must(calloc(in->bad ? 1 : count + 1, sizeof(struct vfs_node *)));
    while (ret->count < count && !in->bad) {
        const char *path = reader_text(in);
        struct vfs_node *node = ret->nodes[ret->count++] = vfs_node_new(path, strlen(path));
        read_raw(in, &node->answer.status, sizeof node->answer.status);
        read_raw(in, &node->digest, sizeof node->digest);
        node->answer.read_error = reader_u32(in);
        node->use = reader_u32(in);
        node->stages.first = reader_u32(in);
        node->hides_children = reader_u32(in);
        node->implied = reader_u32(in);
    }
    ret->aliases = must(calloc(ret->count + 1, sizeof *ret->aliases));
    read_raw(in, ret->aliases, (ret->count + 1) * sizeof *ret->aliases);
}

uint64_t snapshot_bytes(const struct snapshot *snapshot, uint32_t last_stage) {
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < snapshot->count; i++) {
        const struct vfs_node *node = snapshot->nodes[i];
        if (node->use == USE_OPENED && node->stages.first <= last_stage)
            bytes += node->answer.status.size;
    }
    for (uint32_t i = 0; i < snapshot->header_count; i++) {
        const struct memory_header *header = &snapshot->headers[i];
        if (header->stages.first && header->stages.first <= last_stage) bytes += header->size;
    }
    return bytes;
}

bool snapshot_has(const struct snapshot *snapshot, const struct digest *content,
                  uint32_t last_stage) {
    for (uint32_t i = 0; i < snapshot->count; i++)
        if (digest_equals(&snapshot->nodes[i]->digest, content))
            return snapshot->nodes[i]->stages.first <= last_stage;
    for (uint32_t i = 0; i < snapshot->header_count; i++)
        if (digest_equals(&snapshot->headers[i].digest, content))
            return snapshot->headers[i].stages.first <= last_stage;
    return false;
}

bool snapshot_names_program(const struct snapshot *snapshot, const char *program) {
    for (uint32_t i = 0; i < snapshot->count; i++)
        if (quotes_file(snapshot->nodes[i]->answer.content, program)) return true;
    return false;
}

/* For a program in another directory, lists where the look-ups beside the first program lead. A
 * path does not tell how it was reached, so all under the old directory count. Fails if one of
 * them found a header, whose path is in the precompiled header. */
static bool relocate(const struct snapshot *snapshot, const char *dir, struct list_builder *moved) {
    /* NVRTC 13.5 drops repeated slashes, so look-ups beside such a name do not start with it. */
    if (strstr(snapshot->dir, "//")) return false;
    for (uint32_t i = 0; i < snapshot->count; i++) {
        const struct vfs_node *old = snapshot->nodes[i];
        const char *rest = text_after(old->path, snapshot->dir);
        if (!rest || *rest == '/' || old->hides_children) continue;
        if (old->use == USE_LOOKED && S_ISDIR(old->answer.status.mode)) continue;
        char path[PATH_MAX];
        if (old->answer.status.error != ENOENT ||
            !text_format(path, sizeof path, "%s%s", dir, rest))
            return false;
        list_add(moved, path);
    }
    return true;
}

/* Line information embeds a file's time. Nothing else in a status reaches the code. */
static bool looks_the_same(const struct vfs *vfs, const struct file_status *before,
                           const struct file_status *after) {
    if (after->error != before->error || (after->mode & S_IFMT) != (before->mode & S_IFMT))
        return false;
    if (!S_ISREG(before->mode)) return true;
    return after->size == before->size &&
           (after->mtime_ns == before->mtime_ns || !(vfs->option_traits & OPTION_EMBEDS_TIMES));
}

static bool has_content(const struct vfs_node *node) {
    return node->use == USE_OPENED && S_ISREG(node->answer.status.mode);
}

static void share_content(struct vfs_node *to, const struct vfs_node *from) {
    struct block *payload = block_ref(from->payload);
    block_unref(to->payload);
    to->payload = payload;
    to->answer = from->answer;
    to->digest = from->digest;
    to->was_read = true;
}

/* Reads, in one batch, the files whose status cannot stand for their content. Returns a time before
 * all of the vfs's reads of them, or 0 if none is known. */
static int64_t fetch_contents(const struct snapshot *snapshot, struct vfs *vfs) {
    int64_t asked_ms = clock_monotonic_ms();
    struct list_builder paths = LIST_BUILDER_UP_TO(LIMIT_RESULT);
    for (uint32_t i = 0; i < snapshot->count; i++) {
        const struct vfs_node *old = snapshot->nodes[i];
        if (!has_content(old)) continue;
        struct vfs_node *now = vfs_observe(vfs, old->path, false);
        if (now->was_read)
            asked_ms = 0;
        else if ((old->answer.flags & FILE_SETTLED) &&
                 file_status_equals(&old->answer.status, &now->answer.status))
            share_content(now, old);
        else
            list_add(&paths, old->path);
    }
    vfs_read_many(vfs, list_built(&paths));
    list_builder_free(&paths);
    return asked_ms;
}

static bool has_same_content(struct vfs_node *old, struct vfs *vfs, int64_t asked_ms) {
    struct vfs_node *now = vfs_observe(vfs, old->path, true);
    if (!looks_the_same(vfs, &old->answer.status, &now->answer.status) ||
        now->answer.read_error != old->answer.read_error ||
        !digest_equals(vfs_node_digest(now), &old->digest))
        return false;
    if (!old->seen_ms || !file_status_equals(&old->answer.status, &now->answer.status))
        old->seen_ms = clock_monotonic_ms();
    share_content(old, now);
    old->answer.flags =
        file_answer_is_settled(&now->answer, old->seen_ms, asked_ms) ? FILE_SETTLED : 0;
    return true;
}

/* NVRTC spells a header's path differently when its directory is the same as its includer's, so a
 * new program directory must be none of the snapshot's. */
static bool aliases_are_unchanged(const struct snapshot *snapshot, struct vfs *vfs,
                                  const char *new_dir) {
    uint32_t *aliases = find_aliases(snapshot, vfs, new_dir);
    bool same = memcmp(aliases, snapshot->aliases, (snapshot->count + 1) * sizeof *aliases) == 0;
    free(aliases);
    return same;
}

static void note_change(struct snapshot *snapshot, struct stages stages, struct slice state) {
    if (snapshot->change.stage && snapshot->change.stage <= stages.first) return;
    snapshot->change = (struct snapshot_change){stages.first, digest_of(state)};
}

static void compare_memory_headers(struct snapshot *snapshot, struct text_list headers) {
    for (uint32_t i = 0; i < snapshot->header_count && list_next(&headers); i++) {
        const struct memory_header *old = &snapshot->headers[i];
        struct slice text = slice_of_text(list_next(&headers));
        if (!old->stages.first) continue;
        struct digest digest = digest_of(text);
        if (!digest_equals(&digest, &old->digest)) note_change(snapshot, old->stages, text);
    }
}

static void compare_statuses(struct snapshot *snapshot, struct vfs *vfs, struct text_list moved) {
    struct list_builder paths = LIST_BUILDER_UP_TO(LIMIT_RESULT);
    for (uint32_t i = 0; i < snapshot->count; i++)
        if (!snapshot->nodes[i]->implied) list_add(&paths, snapshot->nodes[i]->path);
    list_add_all(&paths, moved);
    vfs_stat_many(vfs, list_built(&paths));
    list_builder_free(&paths);

    for (uint32_t i = 0; i < snapshot->count; i++) {
        const struct vfs_node *old = snapshot->nodes[i];
        if (old->implied) continue;
        const struct file_status *now = &vfs_observe(vfs, old->path, false)->answer.status;
        if (!looks_the_same(vfs, &old->answer.status, now))
            note_change(snapshot, old->stages, (struct slice){(const uint8_t *)now, sizeof *now});
    }
}

static void compare_contents(struct snapshot *snapshot, struct vfs *vfs) {
    int64_t asked_ms = fetch_contents(snapshot, vfs);
    for (uint32_t i = 0; i < snapshot->count; i++) {
        struct vfs_node *old = snapshot->nodes[i];
        if (has_content(old) && !has_same_content(old, vfs, asked_ms))
            note_change(snapshot, old->stages, vfs_observe(vfs, old->path, true)->answer.content);
    }
}

static bool all_are_absent(struct vfs *vfs, struct text_list paths) {
    while (paths.count)
        if (vfs_observe(vfs, list_next(&paths), false)->answer.status.error != ENOENT) return false;
    return true;
}

static bool files_are_unchanged(struct snapshot *snapshot, struct vfs *vfs, struct text_list moved,
                                const char *new_dir) {
    compare_memory_headers(snapshot, vfs->request->headers);
    compare_statuses(snapshot, vfs, moved);
    if (snapshot->change.stage || !all_are_absent(vfs, moved)) return false;
    compare_contents(snapshot, vfs);
    return !snapshot->change.stage && aliases_are_unchanged(snapshot, vfs, new_dir);
}

static void count_as_used(const struct snapshot *snapshot, struct vfs *vfs,
                          struct text_list moved) {
    for (uint32_t i = 0; i < snapshot->count; i++) {
        const struct vfs_node *old = snapshot->nodes[i];
        if (old->implied) continue;
        struct vfs_node *now = vfs_observe(vfs, old->path, false);
        if (now->use < old->use) now->use = old->use;
        now->hides_children |= old->hides_children;
        vfs->pch_has_files |= old->use == USE_OPENED;
    }
    while (moved.count) vfs_open(vfs, list_next(&moved));
    vfs->std_use = snapshot->std_use;
}

bool snapshot_reuse(struct snapshot *snapshot, struct vfs *vfs) {
    const char *program = vfs->request->name;
    char *dir = must(strndup(program, path_dir_length(program)));
    bool elsewhere = !text_equals(dir, snapshot->dir);
    struct list_builder moved = LIST_BUILDER_UP_TO(LIMIT_RESULT);
    snapshot->change = (struct snapshot_change){0};
    bool matches =
        (!elsewhere || relocate(snapshot, dir, &moved)) && !moved.items.error &&
        files_are_unchanged(snapshot, vfs, list_built(&moved), elsewhere ? dir : NULL) &&
        (text_equals(program, snapshot->program) || !snapshot_names_program(snapshot, program));
    if (matches) count_as_used(snapshot, vfs, list_built(&moved));
    list_builder_free(&moved);
    free(dir);
    return matches;
}
