/* kiln-worker: hosts one compiler for the daemon that started it, one compile at a time. */
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/log.h"
#include "base/text.h"
#include "daemon/worker/compile.h"
#include "daemon/worker/confine.h"
#include "daemon/worker/install_headers.h"
#include "daemon/worker/pch/heap.h"
#include "daemon/worker/protocol.h"
#include "daemon/worker/tools/fixed_address.h"
#include "daemon/worker/vfs/intercept.h"
#include "proto/install_headers.h"
#include "proto/limits.h"

#define MAX_HUGE_PAGE (32 * MIB)

/* If memory runs out, the kernel is to kill a compile, and not the daemon or a client. */
static void raise_oom_score(void) {
    int fd = openat(AT_FDCWD, "/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (fd >= 0) fd_write_all(fd, slice_of_text("500"));
    fd_close(&fd);
}

/* With 64 KiB pages a huge page has 512 MiB, which takes longer to clear than most compiles take.
 */
static void avoid_giant_pages(void) {
    char line[32] = "";
    int fd = openat(AT_FDCWD, "/sys/kernel/mm/transparent_hugepage/hpage_pmd_size",
                    O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && read(fd, line, sizeof line - 1) > 0 && strtoull(line, NULL, 10) > MAX_HUGE_PAGE)
        prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    fd_close(&fd);
}

static void prepare_process(void) {
    close(WORKER_PROGRAM_FD);
    fd_close_from(WORKER_FD_COUNT);
    prctl(PR_SET_NAME, "kiln-worker");
    raise_oom_score();
    avoid_giant_pages();
    /* A compile that never returns would not notice the daemon's end of the socket close. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGXFSZ, SIG_IGN);
    setenv("TMPDIR", VIRTUAL_TEMP_DIR, 1);
    /* For __TIME__: the zone is read now, while files can be. With TZ unset, glibc would look at
     * the file again on each use. */
    setenv("TZ", ":/etc/localtime", 0);
    tzset();
    /* Each compile frees what the next one needs again: keep it, and spare the page faults. */
    mallopt(M_MMAP_THRESHOLD, 32 * MIB);
    mallopt(M_TRIM_THRESHOLD, 256 * MIB);
    mallopt(M_TOP_PAD, 16 * MIB);
}

static bool parse_arguments(int argc, char **argv, struct worker_state *state) {
    if (argc != WORKER_ARGUMENT_COUNT) return false;
    for (state->tool = 0; state->tool < TOOL_COUNT; state->tool++)
        if (text_equals(argv[WORKER_TOOL], tools[state->tool]->name)) return true;
    return false;
}

/* Workers share PCHs if they are of one build, and have NVRTC and its heap at the same addresses.
 */
static struct pch_cache open_pch_cache(uint64_t placement, bool may_share) {
    struct pch_cache cache = {.socket = WORKER_PCH_FD};
    randombytes_buf(&cache.worker_id, sizeof cache.worker_id);
    struct build_id own = {KILN_RELEASE, 0};
    elf_identify("/proc/self/exe", &own, NULL, &(struct error){0});
    cache.shares = may_share && placement && heap_reserve(FIXED_HEAP_START);
    cache.scope =
        cache.shares ? text_hash(placement + (uint64_t)getpagesize(), own.hex) : cache.worker_id;
    return cache;
}

int main(int argc, char **argv) {
    if (argc == 5 && text_equals(argv[1], INSTALL_HEADERS_FLAG))
        _exit(install_headers(argv[2], argv[3], argv[4]));
    struct worker_state state = {0};
    if (!parse_arguments(argc, argv, &state) || sodium_init() < 0) {
        log_line("this program is started by kilnd; see `kiln --help`");
        return 2;
    }
    prepare_process();
    struct error err;
    struct compiler_name compiler = {.library = argv[WORKER_LIBRARY],
                                     .builtins = argv[WORKER_BUILTINS],
                                     .identity = argv[WORKER_IDENTITY]};
    bool loaded = tool_load(state.tool, &compiler, &state.loaded, &err);
    if (state.loaded.has_pch)
        state.pchs = open_pch_cache(state.loaded.placement,
                                    text_equals(argv[WORKER_PCH_SHARING], PCH_SHARING_ON));
    intercept_prepare();
    struct error refusal;
    if (!confine(&refusal) && text_equals(argv[WORKER_CONFINEMENT], CONFINEMENT_REQUIRED)) {
        err = refusal;
        loaded = false;
    }

    const struct stream daemon = STREAM_ON(WORKER_FD);
    struct frame work;
    struct error lost;
    while (stream_receive(&daemon, LIMIT_RESULT, &work, &lost)) {
        struct buffer answer = BUFFER_UP_TO(LIMIT_RESULT);
        bool ok =
            loaded && compile_handle(&daemon, &state, block_slice(work.payload), &answer, &err);
        if (!ok) {
            buffer_free(&answer);
            error_encode(&answer, &err);
        }
        stream_send_buffer(&daemon, ok ? OP_WORK_DONE : OP_ERROR, 0, &answer, &lost);
        buffer_free(&answer);
        block_unref(work.payload);
    }
    /* NVRTC's destructors are slow, and there is nothing to save. */
    _exit(EXIT_SUCCESS);
}
