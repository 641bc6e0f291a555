/* The other processes that take turns with this one. */
#include <dlfcn.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/log.h"
#include "base/process.h"
#include "client/lib/compile.h"
#include "client/lib/result.h"
#include "tests/bench/bench.h"

struct timed_child child_start(const char *const argv[]) {
    int down[2], up[2];
    struct timed_child child;
    struct error err;
    require(pipe2(down, O_CLOEXEC) == 0 && pipe2(up, O_CLOEXEC) == 0, "no pipes");
    struct process_spec spec = {
        .argv = argv, .fds = (int[]){down[0], up[1], STDERR_FILENO}, .fd_count = 3};
    require(process_launch(&spec, &child.pid, &err), err.text);
    close(down[0]);
    close(up[1]);
    child.to = fdopen(down[1], "w");
    child.from = fdopen(up[0], "r");
    return child;
}

void child_time(struct timed_child *child, const char *what, int count, struct bench_side *side) {
    fprintf(child->to, "%s %d\n", what, count);
    fflush(child->to);
    for (char line[64]; count; count--) {
        require(fgets(line, sizeof line, child->from),
                format("a child process failed at %s", what));
        add_sample(side, strtoll(line, NULL, 10));
    }
}

void child_finish(struct timed_child *child) {
    fclose(child->to);
    fclose(child->from);
    require(process_finish(child->pid, NO_DEADLINE) == 0, "a child process failed");
}

void child_time_once(const char *const argv[], const char *what, struct bench_side *side) {
    struct timed_child child = child_start(argv);
    child_time(&child, what, 1, side);
    child_finish(&child);
}

/* The calls that an unmodified program makes for a kernel. */
static struct {
    int (*create)(void **, const char *, const char *, int, void *, void *);
    int (*add_name)(void *, const char *);
    int (*compile)(void *, int, const char *const *);
    int (*cubin_size)(void *, size_t *);
    int (*cubin)(void *, char *);
    int (*lowered_name)(void *, const char *, const char **);
    int (*destroy)(void **);
} nvrtc;

static void *find_function(void *library, const char *name) {
    void *function = dlsym(library, name);
    require(function, dlerror());
    return function;
}

static void load_nvrtc(void) {
    if (nvrtc.create) return;
    struct error err;
    require((toolkit = toolkit_find(NULL, &err)), err.text);
    require(dlopen(toolkit->nvrtc.builtins, RTLD_NOW), dlerror());
    void *library = dlopen(toolkit->nvrtc.library, RTLD_NOW);
    require(library, dlerror());
    nvrtc.create = find_function(library, "nvrtcCreateProgram");
    nvrtc.add_name = find_function(library, "nvrtcAddNameExpression");
    nvrtc.compile = find_function(library, "nvrtcCompileProgram");
    nvrtc.cubin_size = find_function(library, "nvrtcGetCUBINSize");
    nvrtc.cubin = find_function(library, "nvrtcGetCUBIN");
    nvrtc.lowered_name = find_function(library, "nvrtcGetLoweredName");
    nvrtc.destroy = find_function(library, "nvrtcDestroyProgram");
}

static void time_calls(const struct bench_kernel *kernel, struct bench_side *side) {
    static char cubin[MIB];
    const kiln_source *source = &kernel->source;
    const char *arch = "--gpu-architecture=sm_90", *name;
    void *program;
    size_t size;
    int header_count = (int)source->header_count;
    const char **texts = must(calloc(2 * source->header_count + 1, sizeof *texts));
    const char **names = texts + header_count;
    for (int i = 0; i < header_count; i++) {
        texts[i] = source->headers[i].text;
        names[i] = source->headers[i].name;
    }
    load_nvrtc();
    int64_t start_ns = clock_monotonic_ns();
    bool failed = nvrtc.create(&program, source->text, source->name, header_count, texts, names) ||
                  (kernel->expression && nvrtc.add_name(program, kernel->expression)) ||
                  nvrtc.compile(program, source->arch ? 1 : (int)source->option_count,
                                source->arch ? &arch : source->options) ||
                  nvrtc.cubin_size(program, &size) || size > sizeof cubin ||
                  nvrtc.cubin(program, cubin) ||
                  (kernel->expression && nvrtc.lowered_name(program, kernel->expression, &name)) ||
                  nvrtc.destroy(&program);
    add_sample_since(side, start_ns);
    require(!failed, "a call of NVRTC failed");
    free(texts);
}

void run_as_child(const char *kernel_name) {
    struct bench_kernel kernel = kernel_named(kernel_name), empty = {.source = kernel.source};
    empty.source.text = "";
    for (char line[64]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        struct bench_side side = {0};
        for (long count = strtol(strchr(line, ' '), NULL, 10); count; count--) {
            if (text_after(line, "library"))
                time_kiln(&kernel, KILN_HIT, &side);
            else
                time_calls(text_after(line, "empty") ? &empty : &kernel, &side);
        }
        for (size_t at = 0; at < side.ns.size; at += sizeof(int64_t))
            printf("%" PRId64 "\n", *(int64_t *)(side.ns.at + at));
        buffer_free(&side.ns);
    }
}

const char *time_command(const char *const argv[], struct bench_side *side) {
    static struct buffer output = {.limit = GIB};
    int ends[2];
    pid_t pid;
    struct error err;
    output.size = 0;
    require(pipe2(ends, O_CLOEXEC) == 0, "no pipe");
    int64_t start_ns = clock_monotonic_ns();
    struct process_spec spec = {
        .argv = argv, .fds = (int[]){-1, ends[1], STDERR_FILENO}, .fd_count = 3};
    require(process_launch(&spec, &pid, &err), err.text);
    close(ends[1]);
    bool ok = fd_read_all(ends[0], &output) && process_finish(pid, NO_DEADLINE) == 0;
    add_sample_since(side, start_ns);
    close(ends[0]);
    require(ok, format("%s failed", argv[0]));
    return buffer_string(&output);
}

static bool transfer(int fd, size_t out_size, size_t in_size) {
    static char bytes[MIB];
    return (!out_size || write(fd, bytes, out_size) == (ssize_t)out_size) &&
           recv(fd, bytes, in_size, MSG_WAITALL) == (ssize_t)in_size;
}

static size_t request_size_of(const struct bench_kernel *kernel) {
    struct source source;
    struct prepared_request prepared_request;
    struct list_builder expressions = LIST_BUILDER_UP_TO(MIB);
    struct error err;
    if (kernel->expression) list_add(&expressions, kernel->expression);
    require(
        source_import(&kernel->source, &source, &err) &&
            compile_prepare(&source, toolkit, list_built(&expressions), &prepared_request, &err),
        err.text);
    size_t size = prepared_request.payload.size;
    prepared_request_free(&prepared_request);
    list_builder_free(&expressions);
    source_free(&source);
    return size;
}

struct echo echo_start(const struct bench_kernel *kernel) {
    kiln_result *result = time_result(kernel, KILN_HIT, NULL);
    struct echo echo = {.request_size = FRAME_HEADER_SIZE + request_size_of(kernel),
                        .answer_size = FRAME_HEADER_SIZE + result->payload->size};
    kiln_result_free(result);
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0, "no socket pair");
    if ((echo.pid = fork()) == 0) {
        dup2(ends[1], STDIN_FILENO);
        closefrom(STDERR_FILENO + 1);
        for (size_t size = 0; transfer(STDIN_FILENO, size, echo.request_size);)
            size = echo.answer_size;
        _exit(0);
    }
    close(ends[1]);
    echo.fd = ends[0];
    return echo;
}

void echo_time(const struct echo *echo, int count, struct bench_side *side) {
    while (count--) {
        int64_t start_ns = clock_monotonic_ns();
        require(transfer(echo->fd, echo->request_size, echo->answer_size), "the echo failed");
        add_sample_since(side, start_ns);
    }
}

void echo_finish(struct echo *echo) {
    fd_close(&echo->fd);
    process_finish(echo->pid, NO_DEADLINE);
}
