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
#include "daemon/worker/protocol.h"
#include "daemon/worker/vfs/intercept.h"
#include "proto/limits.h"

static const struct runner *const runners[TOOL_COUNT] = {
    [TOOL_NVRTC] = &nvrtc_runner,
    [TOOL_NVJITLINK] = &nvjitlink_runner,
};

/* If memory runs out, the kernel is to kill a compile, and not the daemon or a client. */
static void raise_oom_score(void) {
    int fd = openat(AT_FDCWD, "/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (fd >= 0) fd_write_all(fd, slice_of_text("500"));
    fd_close(&fd);
}

static void prepare_process(void) {
    close(WORKER_PROGRAM_FD);
    prctl(PR_SET_NAME, "kiln-worker");
    raise_oom_score();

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
    for (enum tool_id tool = 0; tool < TOOL_COUNT; tool++) {
        if (!text_equals(argv[WORKER_TOOL], tools[tool]->name)) continue;
        state->tool = tool;
        state->runner = runners[tool];
    }
    return state->runner && text_parse_count(argv[WORKER_PCH_SIZE], &state->pchs.limit);
}

int main(int argc, char **argv) {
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
    bool loaded = runner_load(state.runner, &compiler, &err);
    state.pchs.dir = openat(AT_FDCWD, argv[WORKER_TEMP_DIR], O_PATH | O_DIRECTORY | O_CLOEXEC);
    intercept_prepare();
    struct error refusal;
    if (!confine(state.pchs.dir, &refusal) &&
        text_equals(argv[WORKER_CONFINEMENT], CONFINEMENT_REQUIRED)) {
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
