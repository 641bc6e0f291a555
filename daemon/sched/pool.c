#include "daemon/sched/pool.h"

#include <errno.h>
#include <inttypes.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utlist.h>

#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "cache/entry.h"
#include "cache/key.h"
#include "daemon/sched/pch_server.h"
#include "proto/exec_context.h"
#include "proto/limits.h"
#include "proto/tools/tool.h"

#define WORKER_IDLE_MS 300000

/* A worker that is larger than this between compiles is replaced. */
#define MAX_IDLE_WORKER_BYTES (2 * GIB)

bool pool_can_assign(const struct pool *pool) {
    return pool->busy < pool->config->workers;
}

void worker_release(struct worker *worker) {
    if (worker->job) {
        worker->pool->busy--;
        worker->tenant->busy_workers--;
    }
    worker->job = NULL;
    worker->since_ms = uv_now(worker->pool->loop);
}

void worker_send_work(struct worker *worker, struct block *request, uint32_t flags) {
    uint8_t head[4];
    store_u32(head, flags);
    if (worker->pchs) pch_server_set_budget(worker->pchs, worker->pool->config->pch_size);
    worker->since_ms = uv_now(worker->pool->loop);
    worker->owes_message = true;
    conn_send(worker->conn, OP_WORK, 0, (struct slice){head, sizeof head}, request,
              block_slice(request));
}

void worker_send_files(struct worker *worker, struct block *answer) {
    worker->owes_message = true;
    conn_send_block(worker->conn, OP_FILES, 0, answer);
}

static void end_worker(struct worker *worker) {
    worker_release(worker);
    DL_DELETE(worker->pool->workers, worker);
    conn_close(worker->conn);
    worker->conn = NULL;
    if (!worker->ended) kill(worker->pid, SIGKILL);
}

void worker_kill(struct worker *worker) {
    if (worker->pchs) pch_server_keep_file_in_use(worker->pchs);
    end_worker(worker);
}

static void kill_and_fail(struct worker *worker, const struct error *err) {
    struct job *job = worker->job;
    end_worker(worker);
    if (job) worker->pool->events->failed(job, err, worker->was_killed);
}

static void on_idle_check(uv_timer_t *timer) {
    struct pool *pool = CONTAINER_OF(timer, struct pool, idle_timer);
    struct worker *worker, *next;
    DL_FOREACH_SAFE (pool->workers, worker, next)
        if (!worker->job && uv_now(pool->loop) - worker->since_ms >= WORKER_IDLE_MS)
            worker_kill(worker);
    if (pool->workers) return;
    uv_timer_stop(timer);
    malloc_trim(0);
}

bool worker_is_out_of_time(const struct worker *worker) {
    uint64_t limit_ms = worker->pool->config->timeout_ms;
    return limit_ms && uv_now(worker->pool->loop) - worker->since_ms >= limit_ms;
}

/* Memory is sampled, because an address-space limit would also count what NVRTC only reserves. */
void worker_enforce_limits(struct worker *worker) {
    const struct config *config = worker->pool->config;
    struct error err;
    if (worker_is_out_of_time(worker))
        error_set(&err, ERROR_TIMEOUT, "%s did not finish within %g s; to allow longer, %s",
                  worker->tool, (double)config->timeout_ms / 1000,
                  config_advise_raising(config, SETTING_TIMEOUT).text);
    else if (config->worker_memory && process_resident_bytes(worker->pid) > config->worker_memory)
        error_set(&err, ERROR_MEMORY, "%s used more than %s of memory; to allow more, %s",
                  worker->tool, text_of_size(config->worker_memory).text,
                  config_advise_raising(config, SETTING_WORKER_MEMORY).text);
    else
        return;
    kill_and_fail(worker, &err);
}

static bool has_grown(const struct worker *worker) {
    uint64_t limit = worker->pool->config->worker_memory;
    return process_resident_bytes(worker->pid) >
           (limit ? min_u64(limit / 2, MAX_IDLE_WORKER_BYTES) : MAX_IDLE_WORKER_BYTES);
}

static void on_frame(void *owner, const struct frame *frame) {
    struct worker *worker = owner;
    const struct pool_events *events = worker->pool->events;
    struct work_done done;
    struct error err;
    bool is_expected = worker->owes_message;
    worker->owes_message = false;
    if (is_expected && (frame->opcode == OP_STAT || frame->opcode == OP_READ)) {
        events->question(worker->job, frame);
    } else if (is_expected && frame->opcode == OP_WORK_DONE &&
               work_done_decode(block_slice(frame->payload), &done)) {
        struct job *job = worker->job;
        worker_release(worker);
        buffer_free(&worker->pch_keys);
        buffer_append(&worker->pch_keys, done.pch_keys.at, done.pch_keys.size);
        if (done.is_last || has_grown(worker)) worker_kill(worker);
        events->finished(job, frame->payload, &done);
    } else {
        error_set(&err, ERROR_CRASH, "a worker sent a malformed message; reinstall Kiln");
        if (frame->opcode == OP_ERROR) error_decode(block_slice(frame->payload), &err);
        uint64_t limit = exec_context_memory_limit();
        if (err.code == ERROR_MEMORY && limit != UINT64_MAX)
            error_prefix(&err, "under a ulimit of %s", text_of_size(limit).text);
        kill_and_fail(worker, &err);
    }
}

/* on_worker_exit reports why the worker ended, so this only makes sure that it does exit. */
static void on_conn_ended(void *owner, const struct error *why) {
    (void)why;
    struct worker *worker = owner;
    kill(worker->pid, SIGKILL);
}

static void free_pch_server(uv_work_t *work) {
    pch_server_free(work->data);
}

static void on_pch_server_freed(uv_work_t *work, int status) {
    (void)status;
    free(work);
}

/* The loop runs on until the worker's private files are gone, but does not wait for them. */
static void end_pch_server(struct pool *pool, struct pch_server *server) {
    if (!server) return;
    uv_work_t *work = must(malloc(sizeof *work));
    work->data = server;
    uv_queue_work(pool->loop, work, free_pch_server, on_pch_server_freed);
}

/* A compiler that gets no more memory may end in any way, and the kernel ends one with SIGKILL. */
static void explain_crash(const struct worker *worker, const char *how, struct error *err) {
    uint64_t limit = exec_context_memory_limit();
    if (worker->was_killed)
        error_set(err, ERROR_CRASH, "%s was killed (%s), perhaps for a lack of memory",
                  worker->tool, how);
    else if (limit != UINT64_MAX)
        error_set(err, ERROR_CRASH,
                  "%s crashed (%s), perhaps for a lack of memory under a ulimit of %s",
                  worker->tool, how, text_of_size(limit).text);
    else
        error_set(err, ERROR_CRASH,
                  "%s crashed on this program (%s); try other options or another version",
                  worker->tool, how);
}

static void on_worker_exit(struct worker *worker, int status) {
    worker->ended = true;
    worker->was_killed = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
    if (worker->conn) {
        char how[64];
        struct error err;
        if (WIFSIGNALED(status))
            text_format(how, sizeof how, "signal %d, %s", WTERMSIG(status),
                        strsignal(WTERMSIG(status)));
        else
            text_format(how, sizeof how, "exit status %d", WEXITSTATUS(status));
        explain_crash(worker, how, &err);
        kill_and_fail(worker, &err);
    }
    buffer_free(&worker->pch_keys);
    end_pch_server(worker->pool, worker->pchs);
    free(worker->library);
    free(worker->identity);
    free(worker);
}

/* The signal handle keeps the loop running until the last worker is reaped. Other children are left
 * to the threads that started them, which need their exit status. */
static void on_child_signal(uv_signal_t *handle, int signal) {
    (void)signal;
    struct pool *pool = CONTAINER_OF(handle, struct pool, child_signal);
    for (struct worker **link = &pool->children; *link;) {
        struct worker *worker = *link;
        int status;
        if (waitpid(worker->pid, &status, WNOHANG) <= 0) {
            link = &worker->next_child;
            continue;
        }
        *link = worker->next_child;
        on_worker_exit(worker, status);
    }
    if (!pool->children) uv_unref((uv_handle_t *)handle);
}

void pool_init(struct pool *pool, uv_loop_t *loop, const struct config *config,
               const struct executable *program, const struct pool_events *events) {
    *pool = (struct pool){.loop = loop, .config = config, .program = program, .events = events};
    uv_timer_init(loop, &pool->idle_timer);
    uv_signal_init(loop, &pool->child_signal);
    uv_signal_start(&pool->child_signal, on_child_signal, SIGCHLD);
    uv_unref((uv_handle_t *)&pool->child_signal);
    /* Whoever started the daemon may have blocked SIGCHLD. */
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    pthread_sigmask(SIG_UNBLOCK, &child, NULL);
}

/* A worker gets only TZ from the daemon's environment, since other variables may change results. */
static void list_environment(struct text_list requested, struct list_builder *variables) {
    /* The tunable puts NVRTC's heap in huge pages, where glibc and the kernel have them. */
    list_add(variables, "GLIBC_TUNABLES=glibc.malloc.hugetlb=1");
    for (char **variable = environ; *variable; variable++)
        if (text_after(*variable, "TZ=")) list_add(variables, *variable);
    list_add_all(variables, requested);
    must_fit(&variables->items);
}

/* uv_spawn would fork, and copying the memory cache's page tables would hold up the loop. */
static bool spawn(const struct pool *pool, const struct assignment *assignment, int socket,
                  int pch_socket, pid_t *ret_pid, struct error *err) {
    const struct config *config = pool->config;
    const struct executable *program = pool->program;
    const struct compiler_name *compiler = &assignment->compiler;
    struct list_builder variables = LIST_BUILDER_UP_TO(LIMIT_REQUEST);
    list_environment(assignment->input->args.environment, &variables);
    const char **environment = must(list_to_array(list_built(&variables)));
    const char *arguments[WORKER_ARGUMENT_COUNT + 1] = {
        [0] = program->path,
        [WORKER_TOOL] = tool_of(&assignment->input->args)->name,
        [WORKER_LIBRARY] = compiler->library,
        [WORKER_BUILTINS] = compiler->builtins,
        [WORKER_IDENTITY] = compiler->identity,
        [WORKER_CONFINEMENT] = config->is_service ? CONFINEMENT_REQUIRED : "wanted",
        [WORKER_PCH_SHARING] = config->shares_pchs ? PCH_SHARING_ON : "private",
    };
    /* What the compiler prints is a user's text, which has no place in the service's log. */
    const int fds[WORKER_FD_COUNT] = {-1,
                                      -1,
                                      config->is_service ? -1 : STDERR_FILENO,
                                      [WORKER_FD] = socket,
                                      [WORKER_PROGRAM_FD] = program->fd,
                                      [WORKER_PCH_FD] = pch_socket};
    /* Detached, so that a terminal's Ctrl-C drains the daemon and spares the compiles. */
    struct process_spec spec = {.program = program->fd < 0 ? NULL : WORKER_PROGRAM_PATH,
                                .argv = arguments,
                                .environment = (char *const *)environment,
                                .fds = fds,
                                .fd_count = COUNT_OF(fds),
                                .detaches = true,
                                .closes_the_rest = true};
    bool ok = process_launch(&spec, ret_pid, err);
    if (!ok)
        error_set(err, ERROR_IO, "cannot run %s: %s; check the installation, then run `kiln stop`",
                  program->path, strerror(errno));
    free(environment);
    list_builder_free(&variables);
    return ok;
}

static struct worker *start_worker(struct pool *pool, const struct assignment *assignment,
                                   struct error *err) {
    static const struct conn_events events = {on_frame, on_conn_ended};
    const struct compiler_name *compiler = &assignment->compiler;
    int ends[2] = {-1, -1}, pch_socket = -1;
    struct pch_server *pchs = NULL;
    if (tool_of(&assignment->input->args)->takes_source)
        pchs = pch_server_start(pool->config, assignment->input->tenant->dir, &pch_socket);
    pid_t pid;
    bool started = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0
                       ? spawn(pool, assignment, ends[1], pch_socket, &pid, err)
                       : fail_errno(err, ERROR_IO, "cannot make a socket for a worker");
    fd_close(&ends[1]);
    fd_close(&pch_socket);
    if (!started) {
        end_pch_server(pool, pchs);
        fd_close(&ends[0]);
        return NULL;
    }
    struct worker *worker = must(calloc(1, sizeof *worker));
    worker->pool = pool;
    worker->pid = pid;
    worker->pchs = pchs;
    worker->shares_pchs = pool->config->shares_pchs;
    worker->tool = tool_of(&assignment->input->args)->name;
    worker->conn = conn_new(pool->loop, &events, worker);
    worker->library = must(strdup(compiler->library));
    worker->identity = must(strdup(compiler->identity));
    worker->pch_keys = BUFFER_UP_TO(64 * KIB);
    LL_PREPEND2(pool->children, worker, next_child);
    uv_ref((uv_handle_t *)&pool->child_signal);
    uv_pipe_open(conn_pipe(worker->conn), ends[0]);
    conn_start(worker->conn, LIMIT_RESULT, NULL);
    if (!pool->workers)
        uv_timer_start(&pool->idle_timer, on_idle_check, WORKER_IDLE_MS, WORKER_IDLE_MS / 10);
    DL_PREPEND(pool->workers, worker);
    return worker;
}

/* Callers' workers and prefetches' workers are counted apart. Of each kind, one user may keep as
 * many as may be busy, and all users together twice that. So a user who compiles now and then keeps
 * their PCHs while another runs a batch. */
static void kill_surplus_worker(struct pool *pool, const struct worker *newcomer,
                                const struct assignment *assignment) {
    struct worker *oldest_idle = NULL, *own_oldest_idle = NULL, *worker;
    size_t count = 0, own_count = 0;
    DL_FOREACH (pool->workers, worker) {
        if (worker == newcomer || worker->is_for_prefetches != assignment->is_prefetch) continue;
        bool is_own = worker->tenant == assignment->input->tenant;
        count++;
        if (is_own) own_count++;
        if (!worker->job) oldest_idle = worker;
        if (!worker->job && is_own) own_oldest_idle = worker;
    }
    if (own_oldest_idle && own_count >= pool->config->workers)
        worker_kill(own_oldest_idle);
    else if (oldest_idle && count >= 2 * pool->config->workers)
        worker_kill(oldest_idle);
}

static bool suits(const struct worker *worker, const struct assignment *assignment,
                  const struct digest *setup) {
    return !worker->job && worker->tenant == assignment->input->tenant &&
           (worker->is_for_prefetches || !assignment->is_prefetch) &&
           worker->shares_pchs == worker->pool->config->shares_pchs &&
           text_equals(worker->identity, assignment->compiler.identity) &&
           text_equals(worker->library, assignment->compiler.library) &&
           digest_equals(&worker->setup, setup);
}

struct worker *pool_assign(struct pool *pool, const struct assignment *assignment,
                           struct error *err) {
    const struct compile_input *input = assignment->input;
    struct digest setup = worker_setup_digest(&assignment->input->args);
    struct worker *chosen = NULL, *worker;
    DL_FOREACH (pool->workers, worker) {
        if (!suits(worker, assignment, &setup)) continue;
        bool holds = input->has_includes &&
                     ids_contain(buffer_slice(&worker->pch_keys), &input->includes_key);
        if (holds || !chosen) chosen = worker;
        if (holds) break;
    }
    kill_surplus_worker(pool, chosen, assignment);
    if (!chosen) chosen = start_worker(pool, assignment, err);
    if (!chosen) return NULL;
    chosen->tenant = assignment->input->tenant;
    chosen->setup = setup;
    chosen->is_for_prefetches = assignment->is_prefetch;
    DL_DELETE(pool->workers, chosen);
    DL_PREPEND(pool->workers, chosen);
    chosen->job = assignment->job;
    chosen->since_ms = uv_now(pool->loop);
    pool->busy++;
    chosen->tenant->busy_workers++;
    return chosen;
}

void pool_close(struct pool *pool) {
    while (pool->workers) worker_kill(pool->workers);
    uv_close((uv_handle_t *)&pool->idle_timer, NULL);
}
