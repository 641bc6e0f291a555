#include "daemon/worker/pch/snapshot.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/log.h"
#include "base/text.h"
#include "cache/preamble.h"
#include "proto/limits.h"

static char *folder_of(const char *name) {
    return must(strndup(name, path_folder_length(name)));
}

void snapshot_take(struct snapshot *snapshot, const struct view *view) {
    snapshot_free(snapshot);
    snapshot->program = must(strdup(view->request->name));
    snapshot->folder = folder_of(view->request->name);
    snapshot->sightings = must(calloc(HASH_COUNT(view->sightings) + 1, sizeof(struct sighting *)));
    for (const struct sighting *each = view->sightings; each; each = each->hh.next)
        if (each->use > USE_PROBED) snapshot->sightings[snapshot->count++] = sighting_copy(each);
}

void snapshot_free(struct snapshot *snapshot) {
    for (uint32_t i = 0; i < snapshot->count; i++) sighting_free(snapshot->sightings[i]);
    free(snapshot->sightings);
    free(snapshot->program);
    free(snapshot->folder);
    *snapshot = (struct snapshot){0};
}

bool snapshot_names_program(const struct snapshot *snapshot, const char *program) {
    for (uint32_t i = 0; i < snapshot->count; i++)
        if (quotes_file(snapshot->sightings[i]->answer.content, program)) return true;
    return false;
}

/* For a program in another folder, lists where the look-ups beside the first one now lead. A
 * path does not tell how it was reached, so all under the old folder count. Fails if one of them
 * found a header, whose path is in the precompiled header. */
static bool relocate(const struct snapshot *snapshot, const char *folder,
                     struct list_builder *moved) {
    /* NVRTC 13.5 drops repeated slashes, so look-ups beside such a name do not start with it. */
    if (strstr(snapshot->folder, "//")) return false;
    for (uint32_t i = 0; i < snapshot->count; i++) {
        const struct sighting *old = snapshot->sightings[i];
        const char *rest = text_after(old->path, snapshot->folder);
        if (!rest || *rest == '/' || old->hides_children) continue;
        if (old->use == USE_LOOKED && S_ISDIR(old->answer.status.mode)) continue;
        char path[PATH_MAX];
        if (old->answer.status.error != ENOENT ||
            !text_format(path, sizeof path, "%s%s", folder, rest))
            return false;
        list_add(moved, path);
    }
    return true;
}

/* Equal bytes are not enough: the precompiled header holds inode numbers and mtimes. It holds no
 * ctime, which differs between two mounts of one image. */
static bool is_same_file(const struct file_status *was, struct file_status is) {
    is.ctime_ns = was->ctime_ns;
    return file_status_equals(was, &is);
}

static bool is_unchanged(struct sighting *old, struct view *view) {
    struct sighting *now = view_observe(view, old->path, false);
    const struct file_status *was = &old->answer.status, *is = &now->answer.status;
    if (!S_ISREG(was->mode))
        return is->error == was->error && (is->mode & S_IFMT) == (was->mode & S_IFMT);
    if (!is_same_file(was, *is)) return false;
    if (old->use != USE_OPENED) return true;
    if ((old->answer.flags & FILE_SETTLED) && file_status_equals(was, is) && !now->was_read) {
        block_drop(now->payload);
        now->payload = block_hold(old->payload);
        now->answer = old->answer;
        now->digest = old->digest;
        now->was_read = true;
        return true;
    }
    /* For a file that was read ahead, the time before that read is not known. */
    int64_t asked_ms = now->was_read ? 0 : clock_monotonic_ms();
    view_observe(view, old->path, true);
    if (!is_same_file(was, *is) || now->answer.read_error != old->answer.read_error ||
        !digest_equals(&now->digest, &old->digest))
        return false;
    if (!old->seen_ms || !file_status_equals(was, is)) old->seen_ms = clock_monotonic_ms();
    old->answer.status = *is;
    old->answer.flags =
        file_answer_is_settled(&now->answer, old->seen_ms, asked_ms) ? FILE_SETTLED : 0;
    return true;
}

/* NVRTC spells a header's path differently when its folder is the same as its includer's, so a
 * new program folder must be none of the snapshot's. */
static bool aliases_hold(const struct snapshot *snapshot, struct view *view,
                         const char *new_folder) {
    uint32_t count = snapshot->count + 1;
    struct file_status *was = must(calloc(2 * (size_t)count, sizeof *was)), *is = was + count;
    for (uint32_t i = 0; i < count; i++) was[i].error = is[i].error = ENOENT;
    for (uint32_t i = 0; i < snapshot->count; i++) {
        const struct sighting *old = snapshot->sightings[i];
        if (old->implied) continue;
        was[i] = old->answer.status;
        is[i] = view_observe(view, old->path, false)->answer.status;
    }
    if (new_folder)
        is[count - 1] = view_observe(view, *new_folder ? new_folder : ".", false)->answer.status;
    uint32_t *before = must(deps_find_aliases(was, count));
    uint32_t *after = must(deps_find_aliases(is, count));
    bool same = memcmp(before, after, count * sizeof *before) == 0;
    free(after);
    free(before);
    free(was);
    return same;
}

static bool still_holds(struct snapshot *snapshot, struct view *view, struct text_list moved) {
    struct list_builder paths = LIST_BUILDER_UP_TO(LIMIT_RESULT);
    for (uint32_t i = 0; i < snapshot->count; i++)
        if (!snapshot->sightings[i]->implied) list_add(&paths, snapshot->sightings[i]->path);
    for (struct text_list rest = moved; rest.count;) list_add(&paths, list_next(&rest));
    view_stat_many(view, list_built(&paths));
    list_builder_free(&paths);

    while (moved.count)
        if (view_observe(view, list_next(&moved), false)->answer.status.error != ENOENT)
            return false;
    for (uint32_t i = 0; i < snapshot->count; i++)
        if (!snapshot->sightings[i]->implied && !is_unchanged(snapshot->sightings[i], view))
            return false;
    return true;
}

static void count_as_used(const struct snapshot *snapshot, struct view *view,
                          struct text_list moved) {
    for (uint32_t i = 0; i < snapshot->count; i++) {
        const struct sighting *old = snapshot->sightings[i];
        if (old->implied) continue;
        struct sighting *now = view_observe(view, old->path, false);
        if (now->use < old->use) now->use = old->use;
        now->hides_children |= old->hides_children;
        view->opened_any |= old->use == USE_OPENED;
    }
    while (moved.count) view_open(view, list_next(&moved));
}

bool snapshot_adopt(struct snapshot *snapshot, struct view *view) {
    const char *program = view->request->name;
    if (!text_equals(program, snapshot->program) && snapshot_names_program(snapshot, program))
        return false;
    char *folder = folder_of(program);
    bool elsewhere = !text_equals(folder, snapshot->folder);
    struct list_builder moved = LIST_BUILDER_UP_TO(LIMIT_RESULT);
    bool holds = (!elsewhere || relocate(snapshot, folder, &moved)) && !moved.items.fault &&
                 still_holds(snapshot, view, list_built(&moved)) &&
                 aliases_hold(snapshot, view, elsewhere ? folder : NULL);
    if (holds) count_as_used(snapshot, view, list_built(&moved));
    list_builder_free(&moved);
    free(folder);
    return holds;
}
