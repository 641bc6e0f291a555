#include "cache/deps.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/log.h"
#include "base/text.h"
#include "proto/limits.h"

struct dep dep_describe(const char *path, const struct file_answer *answer,
                        const struct digest *digest, bool timed) {
    const struct file_status *status = &answer->status;
    struct dep dep = {.path = path, .mtime_s = DEP_UNTIMED};
    if (status->error) {
        dep.kind = DEP_ABSENT;
        dep.detail = status->error;
        return dep;
    }
    if (!digest || !S_ISREG(status->mode)) {
        dep.kind = DEP_PRESENT;
        dep.detail = status->mode & S_IFMT;
    } else if (answer->read_error) {
        dep.kind = DEP_UNREADABLE;
        dep.detail = answer->read_error;
    } else {
        dep.kind = DEP_CONTENT;
        dep.size = status->size;
        dep.digest = *digest;
    }
    if (timed && S_ISREG(status->mode)) {
        dep.size = status->size;
        dep.mtime_s = status->mtime_ns / NS_PER_SECOND;
    }
    return dep;
}

const char *dep_state(const struct dep *dep) {
    static const char *const states[] = {[DEP_ABSENT] = "absent",
                                         [DEP_PRESENT] = "examined",
                                         [DEP_UNREADABLE] = "unreadable",
                                         [DEP_CONTENT] = "read"};
    return dep->kind == DEP_PRESENT && dep->detail == S_IFDIR ? "folder" : states[dep->kind];
}

enum reason dep_compare_status(const struct dep *dep, const struct file_status *status) {
    if (file_error_is_transient(status->error)) return REASON_FILE_CHANGED;
    if (dep->kind == DEP_ABSENT) {
        if (!status->error) return REASON_FILE_APPEARED;
        return status->error == dep->detail ? REASON_NONE : REASON_FILE_CHANGED;
    }
    if (status->error) return REASON_FILE_VANISHED;
    bool timed = dep->mtime_s != DEP_UNTIMED;
    uint32_t type = dep->kind == DEP_PRESENT ? dep->detail : S_IFREG;
    if ((status->mode & S_IFMT) != type) return REASON_FILE_CHANGED;
    if ((timed || dep->kind == DEP_CONTENT) && status->size != dep->size)
        return REASON_FILE_CHANGED;
    if (timed && status->mtime_ns / NS_PER_SECOND != dep->mtime_s) return REASON_FILE_CHANGED;
    return REASON_NONE;
}

bool dep_needs_reading(const struct dep *dep) {
    return dep->kind == DEP_CONTENT || dep->kind == DEP_UNREADABLE;
}

enum reason dep_compare_read(const struct dep *dep, const struct file_answer *answer,
                             const struct digest *digest) {
    enum reason reason = dep_compare_status(dep, &answer->status);
    if (reason) return reason;
    bool same = dep->kind == DEP_UNREADABLE
                    ? answer->read_error == dep->detail
                    : !answer->read_error && digest_equals(digest, &dep->digest);
    return same ? REASON_NONE : REASON_FILE_CHANGED;
}

uint32_t *deps_find_aliases(const struct file_status *statuses, uint32_t count) {
    /* This runs on every hit, so its hash table shares the result's allocation. The table uses open
     * addressing, and holds each index plus one. */
    size_t slots = 2;
    while (slots < 2 * (size_t)count) slots *= 2;
    uint32_t *same_as = calloc(count + slots, sizeof *same_as);
    if (!same_as) return NULL;
    uint32_t *table = same_as + count;
    for (uint32_t i = 0; i < count; i++) {
        const struct file_status *status = &statuses[i];
        same_as[i] = i;
        if (status->error) continue;
        size_t slot = (status->inode ^ status->device << 32) * UINT64_C(0x9e3779b97f4a7c15) >> 40;
        for (; table[slot &= slots - 1]; slot++) {
            const struct file_status *other = &statuses[table[slot] - 1];
            if (other->inode == status->inode && other->device == status->device) break;
        }
        if (!table[slot]) table[slot] = i + 1;
        same_as[i] = table[slot] - 1;
    }
    return same_as;
}

void deps_encode(struct buffer *out, const struct dep_set *set) {
    buffer_u32(out, set->count);
    for (const struct dep *dep = set->deps; dep < set->deps + set->count; dep++) {
        buffer_text(out, dep->path);
        buffer_u32(out, dep->kind);
        buffer_u32(out, dep->detail);
        buffer_u32(out, dep->same_as);
        buffer_u64(out, dep->size);
        buffer_u64(out, (uint64_t)dep->mtime_s);
        buffer_bytes(out,
                     dep->kind == DEP_CONTENT ? digest_slice(&dep->digest) : (struct slice){0});
    }
}

bool deps_decode(struct slice bytes, struct dep_set *ret) {
    struct reader in = reader_of(bytes);
    *ret = (struct dep_set){0};
    uint32_t count = reader_u32(&in);
    if (count > LIMIT_PATHS || count > in.left) return false;
    struct dep *deps = must(calloc((size_t)count + 1, sizeof *deps));
    for (uint32_t i = 0; i < count; i++) {
        deps[i].path = reader_text(&in);
        deps[i].path_hash = text_hash(TEXT_HASH_START, deps[i].path);
        deps[i].kind = reader_u32(&in);
        deps[i].detail = reader_u32(&in);
        deps[i].same_as = reader_u32(&in);
        deps[i].size = reader_u64(&in);
        deps[i].mtime_s = (int64_t)reader_u64(&in);
        deps[i].digest = digest_from(reader_bytes(&in));
        if (deps[i].kind > DEP_CONTENT || deps[i].same_as > i) in.bad = true;
    }
    if (in.bad) {
        free(deps);
        return false;
    }
    *ret = (struct dep_set){count, deps};
    return true;
}

/* Spelled as NVRTC spells a directory when it asks for its status. */
static bool dir_of(const char *path, char dir[PATH_MAX]) {
    if (!text_format(dir, PATH_MAX, "%.*s", (int)path_dir_length(path), path)) return false;
    path_simplify(dir);
    size_t length = strlen(dir);
    if (length > 1) dir[length - 1] = '\0';
    if (length == 0) stpcpy(dir, ".");
    return true;
}

static int compare_to_path(const void *key, const void *dep) {
    const struct slice *path = key;
    const char *other = ((const struct dep *)dep)->path;
    int order = strncmp((const char *)path->at, other, path->size);
    if (order) return order;
    return other[path->size] ? -1 : 0;
}

const struct dep *deps_find(const struct dep_set *set, const char *path, size_t length) {
    struct slice key = {(const uint8_t *)path, length};
    return bsearch(&key, set->deps, set->count, sizeof *set->deps, compare_to_path);
}

static bool share_name_and_dir(const struct dep_set *set, const char *a, const char *b) {
    char dir_a[PATH_MAX], dir_b[PATH_MAX];
    if (!text_equals(basename(a), basename(b))) return false;
    if (!dir_of(a, dir_a) || !dir_of(b, dir_b)) return false;
    if (text_equals(dir_a, dir_b)) return true;
    /* NVRTC compares differently spelled directories by their status, so both are in the set. */
    const struct dep *dep_a = deps_find(set, dir_a, strlen(dir_a));
    const struct dep *dep_b = deps_find(set, dir_b, strlen(dir_b));
    return dep_a && dep_b && dep_a->same_as == dep_b->same_as;
}

bool aliases_need_inodes(const struct dep_set *set) {
    const char **first_read = must(calloc((size_t)set->count + 1, sizeof *first_read));
    bool need = false;
    for (const struct dep *dep = set->deps; dep < set->deps + set->count && !need; dep++) {
        if (dep->kind != DEP_CONTENT) continue;
        if (first_read[dep->same_as])
            need = !share_name_and_dir(set, first_read[dep->same_as], dep->path);
        else
            first_read[dep->same_as] = dep->path;
    }
    free(first_read);
    return need;
}
