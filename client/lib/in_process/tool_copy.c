#include "client/lib/in_process/tool_copy.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <unistd.h>
#include <utlist.h>

#include "base/text.h"
#include "client/lib/in_process/destructors.h"
#include "client/lib/in_process/imports.h"
#include "client/lib/in_process/tool_threads.h"

/* The idle copies that are kept of each library. Copies in use do not count. */
#define MAX_IDLE_COPIES 2

struct tool_copy {
    uint64_t identity_tag;
    int fd; /* a memfd with the library's bytes */
    uint64_t inode;

    void *handle; /* NULL unless it is loaded */
    char path[PATH_MAX];
    struct object object;
    uint64_t setup; /* of the requests that it has served since it was loaded */
    bool is_spoiled, is_exclusive;
    size_t user_count;
    struct tool_copy *next;
};

/* Held while a copy is made or loaded, so that threads that start together make only one, and so
 * that no fork catches the loader halfway. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct tool_copy *copies;

static void lock(void) {
    pthread_mutex_lock(&mutex);
}

static void unlock(void) {
    pthread_mutex_unlock(&mutex);
}

/* Another thread of the parent may have held a lock in any copy. */
static void forget_copies_in_child(void) {
    copies = NULL;
    unlock();
}

/* The copies call into this code, which may be part of a library that the program unloads. */
static void prepare_process(void) {
    Dl_info self;
    if (dladdr(&copies, &self)) dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE);
    pthread_atfork(lock, unlock, forget_copies_in_child);
}

static uint64_t setup_of(const struct compile_request *request) {
    struct slice variables = request->environment.items;
    uint64_t hash = text_hash_bytes(TEXT_HASH_START, variables.at, variables.size);
    struct text_list options = request->options;
    for (struct tool_option option; tool_next_sticky_option(tool_of(request), &options, &option);)
        hash = text_hash(text_hash(hash, option.text), option.value);
    return hash;
}

static bool copy_file(const char *path, struct tool_copy *copy, struct error *err) {
    struct stat status;
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_FSIZE, &limit);
    int in = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    bool ok = in >= 0 && fstat(in, &status) == 0;
    /* Writing past the limit would raise SIGXFSZ. */
    if (ok && (uint64_t)status.st_size > limit.rlim_cur) {
        fd_close(&in);
        return fail(err, ERROR_IO, "cannot copy %s into memory: raise `ulimit -f`", path);
    }
    if (ok) copy->fd = fd_above_stdio(memfd_create(basename(path), MFD_CLOEXEC));
    for (ssize_t sent = 1; ok && sent;) {
        sent = sendfile(copy->fd, in, NULL, GIB);
        ok = sent >= 0;
    }
    fd_close(&in);
    if (!ok || fstat(copy->fd, &status) < 0)
        return fail_errno(err, ERROR_IO, "cannot copy %s into memory", path);
    copy->inode = status.st_ino;
    return elf_make_private(copy->fd) ||
           fail(err, ERROR_NO_COMPILER, "%s is not a shared library; reinstall it", path);
}

/* The program may have closed the descriptor, and reused its number. */
static bool has_its_file(const struct tool_copy *copy) {
    struct stat status;
    return fstat(copy->fd, &status) == 0 && status.st_ino == copy->inode;
}

static bool is_loaded(const char *path) {
    void *handle = dlopen(path, RTLD_NOW | RTLD_NOLOAD);
    if (handle) dlclose(handle);
    return handle;
}

/* Returns whether the copy can be loaded again, as new. */
static bool unload(struct tool_copy *copy) {
    dlclose_with_destructors(copy->handle);
    copy->handle = NULL;
    return has_its_file(copy) && !is_loaded(copy->path);
}

static void discard(struct tool_copy *copy) {
    LL_DELETE(copies, copy);
    if (!copy->inode || has_its_file(copy)) fd_close(&copy->fd);
    free(copy);
}

/* The path has this process's id, because a debugger would take "self" to mean itself. The loader
 * knows a library by its path, which an earlier one may have had, so slashes are added until the
 * path is new. */
static bool choose_path(struct tool_copy *copy) {
    char dir[PATH_MAX];
    if (!realpath("/proc/self/fd", dir)) return false;
    for (size_t length = strlen(dir); length + 1 < sizeof dir; length++) {
        stpcpy(dir + length, "/");
        if (text_format(copy->path, PATH_MAX, "%s%d", dir, copy->fd) && !is_loaded(copy->path))
            return true;
    }
    return false;
}

static int find_object(struct dl_phdr_info *info, size_t size, void *context) {
    (void)size;
    struct tool_copy *copy = context;
    copy->object = object_of(info);
    return text_equals(info->dlpi_name, copy->path);
}

static bool load(struct tool_copy *copy, const struct compiler_name *name, struct error *err) {
    if (!choose_path(copy))
        return fail(err, ERROR_IO, "/proc is not mounted, and Kiln needs it; mount it");
    /* NVRTC opens its builtins by bare name, which finds those that are already loaded. */
    if (!*name->builtins || dlopen(name->builtins, RTLD_NOW))
        copy->handle = dlopen(copy->path, RTLD_NOW);
    if (!copy->handle)
        return fail(err, ERROR_NO_COMPILER, "cannot load %s: %s", name->library, dlerror());
    if (!dl_iterate_phdr(find_object, copy) || !imports_replace(&copy->object)) {
        unload(copy);
        return fail(err, ERROR_MEMORY, "cannot change the imports of %s", name->library);
    }
    object_run_deferred_constructors(&copy->object);
    return true;
}

/* tool_has_threads comes first, so that ended threads are forgotten while the copy is in use. */
static bool is_idle(const struct tool_copy *copy) {
    return !tool_has_threads(&copy->object) && !copy->user_count;
}

/* Returns a copy that is loaded for this setup, else an idle one that is now unloaded, else NULL.
 */
static struct tool_copy *find_copy(uint64_t identity_tag, uint64_t setup, bool is_exclusive) {
    struct tool_copy *idle = NULL;
    for (struct tool_copy *each = copies; each; each = each->next) {
        if (each->identity_tag != identity_tag) continue;
        bool is_available = !each->user_count || (!is_exclusive && !each->is_exclusive);
        if (is_available && each->setup == setup && !each->is_spoiled) return each;
        if (is_idle(each)) idle = each;
    }
    if (!idle || unload(idle)) return idle;
    discard(idle);
    return NULL;
}

static struct tool_copy *take_locked(const struct compile_request *request, bool is_exclusive,
                                     struct error *err) {
    uint64_t identity_tag = text_tag(request->compiler.identity), setup = setup_of(request);
    struct tool_copy *copy = find_copy(identity_tag, setup, is_exclusive);
    bool ok = true;
    if (!copy) {
        if (!(copy = calloc_or_fail(sizeof *copy, err))) return NULL;
        *copy = (struct tool_copy){.identity_tag = identity_tag, .fd = -1};
        LL_PREPEND(copies, copy);
        ok = copy_file(request->compiler.library, copy, err);
    }
    if (!ok || (!copy->handle && !load(copy, &request->compiler, err))) {
        discard(copy);
        return NULL;
    }
    copy->setup = setup;
    copy->is_spoiled = false;
    copy->is_exclusive = is_exclusive;
    copy->user_count++;
    return copy;
}

struct tool_copy *tool_copy_take(const struct compile_request *request, bool is_exclusive,
                                 struct error *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare_process);
    lock();
    struct tool_copy *copy = take_locked(request, is_exclusive, err);
    unlock();
    return copy;
}

void tool_copy_return(struct tool_copy *copy, bool is_spoiled) {
    lock();
    copy->is_spoiled |= is_spoiled;
    copy->user_count--;
    uint64_t identity_tag = copy->identity_tag;
    size_t idle_count = 0;
    struct tool_copy *each, *next;
    LL_FOREACH_SAFE (copies, each, next) {
        if (each->identity_tag != identity_tag || !is_idle(each)) continue;
        if (++idle_count <= MAX_IDLE_COPIES) continue;
        unload(each);
        discard(each);
    }
    unlock();
}

/* Under `kiln run`, dlsym would give the drop-in's function in place of the copy's. */
static void *find_function(void *object, const char *name) {
    return object_function(object, name);
}

struct runner *tool_copy_new_runner(struct tool_copy *copy, const struct compile_request *request,
                                    struct error *err) {
    struct tool_library library = {request->compiler.library, &copy->object, find_function,
                                   imports_begin_capture, imports_end_capture};
    return runner_new(request->tool, &library, err);
}
