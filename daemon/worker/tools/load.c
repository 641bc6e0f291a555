#include "daemon/worker/tools/load.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "daemon/worker/pch/heap.h"
#include "daemon/worker/tools/fixed_address.h"
#include "proto/exec_context.h"

/* A library is identified after it is loaded, so that a file replaced since the client looked
 * cannot pass. */
static void *load(const char *path, uint64_t end, uint64_t *ret_address, struct build_id *ret_id,
                  struct error *err) {
    void *library = dlopen_below(path, end, ret_address);
    if (library && elf_identify(path, ret_id, NULL, err)) return library;
    const char *cause = library ? err->text : dlerror();
    if (cause && strstr(cause, "failed to map segment") &&
        exec_context_memory_limit() != UINT64_MAX)
        error_set(err, ERROR_MEMORY, "there is too little memory to load the compiler: %s", cause);
    else
        error_set(err, ERROR_NO_COMPILER,
                  "cannot load the compiler: %s; reinstall it or name another", cause);
    return NULL;
}

static int capture_file, real_stderr;

static void begin_capture(void) {
    capture_file = memfd_create("stderr", MFD_CLOEXEC);
    real_stderr = dup(STDERR_FILENO);
    if (capture_file < 0 || real_stderr < 0) abort_for_lack_of("descriptors");
    dup2(capture_file, STDERR_FILENO);
}

static void end_capture(struct buffer *printed) {
    dup2(real_stderr, STDERR_FILENO);
    lseek(capture_file, 0, SEEK_SET);
    fd_read_all(capture_file, printed);
    fd_close(&capture_file);
    fd_close(&real_stderr);
}

static bool enable_pch(void *library) {
    int (*set_heap_size)(size_t size);
    void *address = dlsym(library, "nvrtcSetPCHHeapSize");
    memcpy(&set_heap_size, &address, sizeof address);
    return set_heap_size && dlsym(library, "nvrtcGetPCHCreateStatus") &&
           set_heap_size(PCH_HEAP_SIZE) == NVRTC_OK;
}

static struct slice find_built_in_header(void *builtins) {
    const uint8_t *(*get)(size_t * ret_size) = NULL;
    void *address = builtins ? dlsym(builtins, "getBuiltinHeader") : NULL;
    memcpy(&get, &address, sizeof address);
    struct slice header = {0};
    if (get) header.at = get(&header.size);
    return header;
}

bool tool_load(enum tool_id tool, const struct compiler_name *name, struct loaded_tool *ret,
               struct error *err) {
    /* NVRTC opens its builtins by bare name, which finds the copy that is already loaded. */
    struct build_id builtins_id = {0}, library_id;
    uint64_t addresses[2] = {0};
    void *builtins = NULL;
    if (*name->builtins) {
        builtins = load(name->builtins, FIXED_BUILTINS_END, &addresses[0], &builtins_id, err);
        if (!builtins) return false;
    }
    void *library = load(name->library, FIXED_LIBRARY_END, &addresses[1], &library_id, err);
    if (!library) return false;
    ret->placement = addresses[0] && addresses[1]
                         ? text_hash_bytes(TEXT_HASH_START, addresses, sizeof addresses)
                         : 0;

    char identity[2 * sizeof(struct build_id)];
    text_format(identity, sizeof identity, "%s+%s", library_id.hex, builtins_id.hex);
    if (!text_equals(identity, name->identity))
        return fail(err, ERROR_NO_COMPILER,
                    "the daemon's %s is not the build that the client saw; it was replaced, or the "
                    "two see different files",
                    name->library);
    ret->runner = runner_new(
        tool, &(struct tool_library){name->library, library, dlsym, begin_capture, end_capture},
        err);
    ret->has_pch = ret->runner && enable_pch(library);
    if (ret->has_pch) ret->built_in_header = find_built_in_header(builtins);
    return ret->runner;
}
