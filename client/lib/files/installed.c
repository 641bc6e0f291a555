#include "client/lib/files/installed.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utlist.h>

#include "base/network_fs.h"
#include "base/settings.h"
#include "base/text.h"
#include "base/thread.h"
#include "client/lib/files/disk_files.h"
#include "proto/limits.h"

#define INCLUDE "/include/"

#define MAX_THREADS 8
#define MIN_PATHS_PER_THREAD 4

/* What this process has found out about a path. */
struct finding {
    bool is_installed; /* if not, the rest is unset */
    struct file_status status;
    uint32_t absent_length; /* of the absent directory that hides the path, or 0 */
};

struct node {
    struct slice path;
    struct finding finding;
    bool is_forgotten;
    struct node *next;
    char text[]; /* the path and a NUL */
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

/* Each node is in both the tree and the list, and is never freed. */
static void *tree; /* of tsearch */
static struct node *list;

static void lock(void) {
    pthread_mutex_lock(&mutex);
}

static void unlock(void) {
    pthread_mutex_unlock(&mutex);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(lock, unlock, unlock);
}

static int by_path(const void *a, const void *b) {
    struct slice first = ((const struct node *)a)->path, second = ((const struct node *)b)->path;
    if (first.size != second.size) return first.size < second.size ? -1 : 1;
    return memcmp(first.at, second.at, first.size);
}

static bool recall(struct slice path, struct finding *ret_finding) {
    lock();
    struct node **found = tfind(&(struct node){.path = path}, &tree, by_path);
    bool is_known = found && !(*found)->is_forgotten;
    if (is_known) *ret_finding = (*found)->finding;
    unlock();
    return is_known;
}

/* Without memory, the path is only looked at again. */
static void remember(struct slice path, struct finding finding) {
    struct node *node = calloc(1, sizeof *node + path.size + 1);
    if (!node) return;
    node->path = (struct slice){memcpy(node->text, path.at, path.size), path.size};
    lock();
    struct node **found = tsearch(node, &tree, by_path);
    bool is_kept = found && *found == node;
    if (is_kept) LL_PREPEND(list, node);
    if (found) {
        (*found)->finding = finding;
        (*found)->is_forgotten = false;
    }
    unlock();
    if (!is_kept) free(node);
}

static bool has_appeared(const struct node *node) {
    struct finding finding;
    if (!recall(node->path, &finding) || !finding.is_installed) return false;
    /* A path that an absent directory hides cannot appear before that directory does. */
    if (!finding.status.error || finding.absent_length) return false;
    return disk_status(node->text).error != finding.status.error;
}

bool installed_forget_if_any_appeared(void) {
    lock();
    struct node *node = list;
    unlock();
    while (node && !has_appeared(node)) node = node->next;
    if (!node) return false;
    lock();
    for (node = list; node; node = node->next) node->is_forgotten = true;
    unlock();
    return true;
}

/* Roots: the directories that installed headers are under. */

struct installed_dirs installed_dirs_of(struct text_list toolkit_options) {
    const char *extra = setting_text(SETTING_INSTALLED_DIRS);
    return (struct installed_dirs){!extra || env_switch_is_on(extra), extra, toolkit_options, {0}};
}

/* These two go by the path's letters. They return the length of its root, or 0. */

static size_t extra_root_length(const char *extra, const char *path) {
    for (struct slice dir; extra && (dir = text_next_item(&extra, ":")).size;) {
        while (dir.size && dir.at[dir.size - 1] == '/') dir.size--;
        if (strncmp(path, (const char *)dir.at, dir.size) == 0 && path[dir.size] == '/')
            return dir.size;
    }
    return 0;
}

static size_t package_root_length(const struct installed_dirs *dirs, const char *path) {
    static const char *const names[] = {"/site-packages/", "/dist-packages/"};
    size_t length = extra_root_length(dirs->extra, path);
    for (size_t i = 0; i < COUNT_OF(names) && !length; i++) {
        const char *name = strstr(path, names[i]);
        if (name) length = (size_t)(name - path) + strlen(names[i]) - 1;
    }
    return length;
}

static bool is_in_toolkit(const struct installed_dirs *dirs, const char *real) {
    char dir[PATH_MAX];
    for (struct text_list options = dirs->toolkit_options; options.count;) {
        if (!realpath(list_next(&options) + strlen("-I"), dir)) continue;
        const char *rest = text_after(real, dir);
        if (rest && (!*rest || *rest == '/')) return true;
    }
    return false;
}

static bool is_in_conda_include(const char *real_and_slash) {
    const char *include = strstr(real_and_slash, INCLUDE);
    char marker[PATH_MAX];
    return include &&
           text_format(marker, sizeof marker, "%.*s/conda-meta", (int)(include - real_and_slash),
                       real_and_slash) &&
           access(marker, F_OK) == 0;
}

/* Whether the place that a path really leads to is installed, and on a network mount. */
static bool leads_to_installed(const struct installed_dirs *dirs, const char *path) {
    char real[PATH_MAX], with_slash[PATH_MAX + 1];
    if (!realpath(path, real) || !path_is_on_network(real)) return false;
    text_format(with_slash, sizeof with_slash, "%s/", real);
    return package_root_length(dirs, with_slash) || is_in_conda_include(with_slash) ||
           is_in_toolkit(dirs, real);
}

/* A user names a directory as they spell it, whatever that leads to. */
static struct finding examine_root(const struct installed_dirs *dirs, const char *root,
                                   bool is_extra) {
    char real[PATH_MAX];
    bool is_installed = is_extra ? realpath(root, real) && path_is_on_network(real)
                                 : leads_to_installed(dirs, root);
    if (!is_installed) return (struct finding){0};
    return (struct finding){true, .status = disk_status_in(AT_FDCWD, root)};
}

/* Paths under a root. */

/* `parent` is the finding for the path's directory, which is `parent_length` long. */
static struct finding examine(const struct installed_dirs *dirs, const char *path,
                              const struct finding *parent, size_t parent_length) {
    if (parent->status.error == ENOENT) {
        uint32_t length = parent->absent_length ? parent->absent_length : (uint32_t)parent_length;
        return (struct finding){true, parent->status, length};
    }
    struct file_status status = disk_link_status(path);
    bool may_leave = S_ISLNK(status.mode) || text_ends_with(path, "/..") ||
                     (!status.error && status.device != parent->status.device);
    if (may_leave && !leads_to_installed(dirs, path)) return (struct finding){0};
    if (S_ISLNK(status.mode)) status = disk_status_in(AT_FDCWD, path);
    return (struct finding){!file_error_is_transient(status.error), status, 0};
}

static struct slice start_of(const char *path, size_t length) {
    return (struct slice){(const uint8_t *)path, length};
}

/* Examines each directory from the root down, unless that has been done, and then the path. */
static struct finding walk(const struct installed_dirs *dirs, const char *path, size_t length,
                           struct finding finding) {
    char part[PATH_MAX];
    while (finding.is_installed && path[length]) {
        size_t parent_length = length;
        length += 1 + strcspn(path + length + 1, "/");
        if (recall(start_of(path, length), &finding)) continue;
        text_format(part, sizeof part, "%.*s", (int)length, path);
        finding = examine(dirs, part, &finding, parent_length);
        remember(start_of(path, length), finding);
    }
    return finding;
}

/* Returns the length of the path's root, or 0 if it has none. */
static size_t find_root(const struct installed_dirs *dirs, const char *path,
                        struct finding *ret_root) {
    *ret_root = (struct finding){0};
    if (!dirs->is_on || *path != '/') return 0;
    size_t length = package_root_length(dirs, path);
    const char *include = length ? NULL : strstr(path, INCLUDE);
    if (include) length = (size_t)(include - path) + strlen(INCLUDE) - 1;
    if (!length || strlen(path) >= PATH_MAX) return 0;
    if (!recall(start_of(path, length), ret_root)) {
        char dir[PATH_MAX];
        text_format(dir, sizeof dir, "%.*s", (int)length, path);
        *ret_root = examine_root(dirs, dir, extra_root_length(dirs->extra, path));
        remember(start_of(path, length), *ret_root);
    }
    return length;
}

static struct finding find(const struct installed_dirs *dirs, const char *path) {
    struct finding root, finding;
    size_t length = find_root(dirs, path, &root);
    if (!root.is_installed) return root;
    return recall(slice_of_text(path), &finding) ? finding : walk(dirs, path, length, root);
}

static bool is_unexamined(const struct installed_dirs *dirs, const char *path) {
    struct finding finding;
    find_root(dirs, path, &finding);
    return finding.is_installed && !recall(slice_of_text(path), &finding);
}

/* A kernel may have hundreds of headers, and nearly all of a check is waiting for the server. */

struct share {
    const struct installed_dirs *dirs;
    struct text_list paths;
};

static void *examine_share(void *context) {
    struct share *share = context;
    while (share->paths.count) find(share->dirs, list_next(&share->paths));
    return NULL;
}

static void examine_in_parallel(const struct installed_dirs *dirs, struct text_list paths) {
    struct list_builder unexamined = LIST_BUILDER_UP_TO(LIMIT_RESULT);
    for (const char *path; (path = list_next(&paths));)
        if (is_unexamined(dirs, path)) list_add(&unexamined, path);
    struct text_list rest =
        unexamined.items.error ? (struct text_list){0} : list_built(&unexamined);
    struct share shares[MAX_THREADS];
    size_t count = min_u64(rest.count / MIN_PATHS_PER_THREAD, MAX_THREADS);
    for (size_t i = 0; i < count; i++) {
        shares[i] = (struct share){dirs, {rest.count / (uint32_t)(count - i), rest.items}};
        for (uint32_t taken = 0; taken < shares[i].paths.count; taken++) list_next(&rest);
    }
    pthread_t threads[MAX_THREADS];
    size_t started = 0;
    while (started < count &&
           thread_start_without_signals(&threads[started], examine_share, &shares[started]))
        started++;
    while (started) pthread_join(threads[--started], NULL);
    list_builder_free(&unexamined);
}

bool installed_status(struct installed_dirs *dirs, const char *path, struct text_list later,
                      struct file_status *ret_status) {
    struct slice other = dirs->other_root;
    if (other.size && strncmp(path, (const char *)other.at, other.size) == 0) return false;
    struct finding finding;
    size_t length = find_root(dirs, path, &finding);
    if (!finding.is_installed) {
        if (length) dirs->other_root = start_of(path, length + strlen("/"));
        return false;
    }
    if (is_unexamined(dirs, path)) examine_in_parallel(dirs, later);
    finding = find(dirs, path);
    *ret_status = finding.status;
    return finding.is_installed;
}

bool installed_read(const struct installed_dirs *dirs, const char *path, struct buffer *content,
                    struct file_answer *ret_answer) {
    struct finding finding = find(dirs, path);
    if (!finding.is_installed) return false;
    *ret_answer = (struct file_answer){finding.status, .absent_length = finding.absent_length};
    if (!S_ISREG(finding.status.mode)) return true;
    *ret_answer = disk_read_installed(path, content);
    if (file_status_equals(&ret_answer->status, &finding.status)) return true;
    /* The package is being changed, so from here on this header is checked each time. */
    remember(slice_of_text(path), (struct finding){0});
    return true;
}
