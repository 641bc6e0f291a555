#include "cache/bundle/mounts.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "cache/bundle/bundle.h"

static bool is_unchanged(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_ctim.tv_sec == b->st_ctim.tv_sec && a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

static void mount_free(struct mount *mount) {
    db_close(&mount->db);
    free(mount->path);
    free(mount);
}

static struct mount *remove_at(struct mount *list[], size_t *count, size_t index) {
    struct mount *mount = list[index];
    for (--*count; index < *count; index++) list[index] = list[index + 1];
    return mount;
}

/* A read error may be transient, and a bundle that was one too many may fit next time. */
static bool must_be_tried_again(const struct mount *mount) {
    return mount->refusal.code == ERROR_IO || mount->refusal.code == ERROR_LIMIT;
}

/* Whether opening the file again with these keys would give the same result. */
static bool is_reusable(const struct mount *mount, const char *path, const struct stat *status,
                        const struct keyring *keyring) {
    if (!text_equals(mount->path, path) || !is_unchanged(&mount->status, status)) return false;
    if (!mount->refusal.code) return keyring_trusts(keyring, &mount->db.provenance);
    return !must_be_tried_again(mount) && keyring_trusts_same(keyring, &mount->keyring);
}

static struct mount *take_reusable(struct mount *list[], size_t *count, const char *path,
                                   const struct stat *status, const struct keyring *keyring) {
    for (size_t i = 0; i < *count; i++)
        if (is_reusable(list[i], path, status, keyring)) return remove_at(list, count, i);
    return NULL;
}

static void add(struct mounts *mounts, struct mounts *old, const char *path,
                const struct keyring *keyring) {
    for (size_t i = 0; i < mounts->count; i++)
        if (text_equals(mounts->at[i]->path, path)) return;
    if (mounts->count > MAX_MOUNTS) return;
    bool fits = mounts->count < MAX_MOUNTS;
    struct stat status = {0};
    struct mount *mount = NULL;
    if (stat(path, &status) == 0 && fits) {
        mount = take_reusable(old->at, &old->count, path, &status, keyring);
        if (!mount)
            mount = take_reusable(mounts->idle, &mounts->idle_count, path, &status, keyring);
    }
    if (!mount) {
        mount = must(calloc(1, sizeof *mount));
        mount->path = must(strdup(path));
        mount->status = status;
        mount->keyring = *keyring;
        if (!fits)
            error_set(&mount->refusal, ERROR_LIMIT, "only the first %d are mounted; merge them",
                      MAX_MOUNTS);
        else if (bundle_open(&mount->db, path, keyring, &mount->refusal))
            mount->db.mount_path = mount->path;
    }
    mounts->at[mounts->count++] = mount;
}

static int is_bundle(const struct dirent *file) {
    return *file->d_name != '.' && text_ends_with(file->d_name, ".kiln");
}

static void add_all(struct mounts *mounts, struct mounts *old, const char *path,
                    const struct keyring *keyring) {
    struct dirent **files = NULL;
    int count = scandir(path, &files, is_bundle, alphasort);
    if (count < 0) add(mounts, old, path, keyring);
    for (int i = 0; i < count; i++) {
        char whole[PATH_MAX];
        if (text_format(whole, sizeof whole, "%s/%s", path, files[i]->d_name))
            add(mounts, old, whole, keyring);
        free(files[i]);
    }
    free(files);
}

void mounts_refresh(struct mounts *mounts, const char *paths, const struct keyring *keyring) {
    struct mounts old = *mounts;
    mounts->count = 0;
    char *copy = must(strdup(paths)), *rest = copy;
    for (const char *path; (path = strsep(&rest, ":"));)
        if (*path) add_all(mounts, &old, path, keyring);
    free(copy);
    while (old.count) mount_free(old.at[--old.count]);
}

/* An open file that has been deleted or replaced would keep its space on the disk. */
static void close_stale_idle(struct mounts *mounts) {
    for (size_t i = mounts->idle_count; i-- > 0;) {
        const struct mount *mount = mounts->idle[i];
        struct stat status;
        if (stat(mount->path, &status) < 0 || !is_unchanged(&mount->status, &status))
            mount_free(remove_at(mounts->idle, &mounts->idle_count, i));
    }
}

void mounts_make_idle(struct mounts *mounts) {
    close_stale_idle(mounts);
    while (mounts->count) {
        struct mount *mount = mounts->at[--mounts->count];
        if (must_be_tried_again(mount)) {
            mount_free(mount);
            continue;
        }
        if (mounts->idle_count == COUNT_OF(mounts->idle))
            mount_free(remove_at(mounts->idle, &mounts->idle_count, 0));
        mounts->idle[mounts->idle_count++] = mount;
    }
}

void mounts_close(struct mounts *mounts) {
    while (mounts->count) mount_free(mounts->at[--mounts->count]);
    while (mounts->idle_count) mount_free(mounts->idle[--mounts->idle_count]);
}
