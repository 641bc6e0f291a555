#include "daemon/worker/vfs/snapshot.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/log.h"
#include "base/text.h"
#include "cache/preamble.h"
#include "proto/limits.h"

void snapshot_take(struct snapshot *snapshot, const struct vfs *vfs) {
    snapshot_free(snapshot);
    snapshot->program = must(strdup(vfs->request->name));
    snapshot->dir = must(strndup(snapshot->program, path_dir_length(snapshot->program)));
    snapshot->nodes = must(calloc(HASH_COUNT(vfs->nodes) + 1, sizeof(struct vfs_node *)));
    for (const struct vfs_node *each = vfs->nodes; each; each = each->hh.next) {
        if (each->use <= USE_PROBED) continue;
        size_t size = sizeof *each + strlen(each->path) + 1;
        snapshot->nodes[snapshot->count++] = memcpy(must(malloc(size)), each, size);
        block_ref(each->payload);
    }
}

void snapshot_free(struct snapshot *snapshot) {
    for (uint32_t i = 0; i < snapshot->count; i++) vfs_node_free(snapshot->nodes[i]);
    free(snapshot->nodes);
    free(snapshot->program);
    free(snapshot->dir);
    *snapshot = (struct snapshot){0};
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

/* Equal bytes are not enough: the precompiled header holds inode numbers and mtimes. It holds no
 * ctime, which differs between two mounts of one image. */
static bool is_same_file(const struct file_status *before, struct file_status after) {
    after.ctime_ns = before->ctime_ns;
    return file_status_equals(before, &after);
}

static bool is_unchanged(struct vfs_node *old, struct vfs *vfs) {
    struct vfs_node *now = vfs_observe(vfs, old->path, false);
    const struct file_status *before = &old->answer.status, *after = &now->answer.status;
    if (!S_ISREG(before->mode))
        return after->error == before->error && (after->mode & S_IFMT) == (before->mode & S_IFMT);
    if (!is_same_file(before, *after)) return false;
    if (old->use != USE_OPENED) return true;
    if ((old->answer.flags & FILE_SETTLED) && file_status_equals(before, after) && !now->was_read) {
        block_unref(now->payload);
        now->payload = block_ref(old->payload);
        now->answer = old->answer;
        now->digest = old->digest;
        now->was_read = true;
        return true;
    }
    /* For a file that was read ahead, the time before that read is not known. */
    int64_t asked_ms = now->was_read ? 0 : clock_monotonic_ms();
    vfs_observe(vfs, old->path, true);
    if (!is_same_file(before, *after) || now->answer.read_error != old->answer.read_error ||
        !digest_equals(&now->digest, &old->digest))
        return false;
    if (!old->seen_ms || !file_status_equals(before, after)) old->seen_ms = clock_monotonic_ms();
    old->answer.status = *after;
    old->answer.flags =
        file_answer_is_settled(&now->answer, old->seen_ms, asked_ms) ? FILE_SETTLED : 0;
    return true;
}

/* NVRTC spells a header's path differently when its directory is the same as its includer's, so a
 * new program directory must be none of the snapshot's. */
static bool aliases_are_unchanged(const struct snapshot *snapshot, struct vfs *vfs,
                                  const char *new_dir) {
    uint32_t count = snapshot->count + 1;
    struct file_status *before = must(calloc(2 * (size_t)count, sizeof *before));
    struct file_status *after = before + count;
    for (uint32_t i = 0; i < count; i++) before[i].error = after[i].error = ENOENT;
    for (uint32_t i = 0; i < snapshot->count; i++) {
        const struct vfs_node *old = snapshot->nodes[i];
        if (old->implied) continue;
        before[i] = old->answer.status;
        after[i] = vfs_observe(vfs, old->path, false)->answer.status;
    }
    if (new_dir)
        after[count - 1] = vfs_observe(vfs, *new_dir ? new_dir : ".", false)->answer.status;
    uint32_t *old_aliases = must(deps_find_aliases(before, count));
    uint32_t *new_aliases = must(deps_find_aliases(after, count));
    bool same = memcmp(old_aliases, new_aliases, count * sizeof *old_aliases) == 0;
    free(new_aliases);
    free(old_aliases);
    free(before);
    return same;
}

static bool files_are_unchanged(struct snapshot *snapshot, struct vfs *vfs,
                                struct text_list moved) {
    struct list_builder paths = LIST_BUILDER_UP_TO(LIMIT_RESULT);
    for (uint32_t i = 0; i < snapshot->count; i++)
        if (!snapshot->nodes[i]->implied) list_add(&paths, snapshot->nodes[i]->path);
    list_add_all(&paths, moved);
    vfs_stat_many(vfs, list_built(&paths));
    list_builder_free(&paths);

    while (moved.count)
        if (vfs_observe(vfs, list_next(&moved), false)->answer.status.error != ENOENT) return false;
    for (uint32_t i = 0; i < snapshot->count; i++)
        if (!snapshot->nodes[i]->implied && !is_unchanged(snapshot->nodes[i], vfs)) return false;
    return true;
}

static void count_as_used(const struct snapshot *snapshot, struct vfs *vfs,
                          struct text_list moved) {
    for (uint32_t i = 0; i < snapshot->count; i++) {
        const struct vfs_node *old = snapshot->nodes[i];
        if (old->implied) continue;
        struct vfs_node *now = vfs_observe(vfs, old->path, false);
        if (now->use < old->use) now->use = old->use;
        now->hides_children |= old->hides_children;
        vfs->opened_any |= old->use == USE_OPENED;
    }
    while (moved.count) vfs_open(vfs, list_next(&moved));
}

bool snapshot_reuse(struct snapshot *snapshot, struct vfs *vfs) {
    const char *program = vfs->request->name;
    if (!text_equals(program, snapshot->program) && snapshot_names_program(snapshot, program))
        return false;
    char *dir = must(strndup(program, path_dir_length(program)));
    bool elsewhere = !text_equals(dir, snapshot->dir);
    struct list_builder moved = LIST_BUILDER_UP_TO(LIMIT_RESULT);
    bool matches = (!elsewhere || relocate(snapshot, dir, &moved)) && !moved.items.error &&
                   files_are_unchanged(snapshot, vfs, list_built(&moved)) &&
                   aliases_are_unchanged(snapshot, vfs, elsewhere ? dir : NULL);
    if (matches) count_as_used(snapshot, vfs, list_built(&moved));
    list_builder_free(&moved);
    free(dir);
    return matches;
}
