#include "daemon/worker/probe.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/fs.h"
#include "base/log.h"
#include "base/text.h"
#include "proto/limits.h"
#include "proto/tools/options.h"

static const char header[] =
    "#define TWICE(x) (2 * (x))\n"
    "namespace probe {\n"
    "enum class unit { one = 1 };\n"
    "struct base { __device__ virtual int get() const { return int(unit::one); } };\n"
    "template <class T, int N> struct row : base {\n"
    "    T at[N];\n"
    "    __device__ T sum() const { T s = get(); for (T x : at) s += x; return s; }\n"
    "};\n"
    "template <class T> __device__ T scale(T x) { T idle; return [=] { return TWICE(x); }(); }\n"
    "__constant__ char text[] = \"probe\";\n"
    "}\n";

static const char source[] =
    "#include \"probe.h\"\n"
    "__global__ void k(probe::row<float, 3> *r, float *out) {\n"
    "    *out = sqrtf(probe::scale(r->sum())) + probe::text[threadIdx.x];\n"
    "}\n";

/* A compile in the probe. It has the real request's sticky options, as all in this worker must. */
struct probe {
    struct compile_task task;
    struct list_builder options, headers;
    char image[PCH_NAME_SIZE];
};

static void name_file(char out[PCH_NAME_SIZE], const struct compile_request *request,
                      const char *suffix) {
    text_format(out, PCH_NAME_SIZE, PCH_PROBE_PREFIX "%016" PRIx64 "-%s",
                text_tag(request->compiler.identity), suffix);
}

static void set_header(struct probe *probe, const char *text) {
    list_builder_free(&probe->headers);
    list_add(&probe->headers, "probe.h");
    list_add(&probe->headers, text);
    probe->task.request.headers = list_built(&probe->headers);
}

static void begin(struct probe *probe, const struct compile_task *real) {
    *probe = (struct probe){.task = {.state = real->state, .request = real->request},
                            .options = LIST_BUILDER_UP_TO(LIMIT_RESULT),
                            .headers = LIST_BUILDER_UP_TO(LIMIT_RESULT)};
    struct compile_request *request = &probe->task.request;
    for (struct tool_option option; option_next(&request->options, &option);)
        if (option.traits & (OPTION_STICKY | OPTION_ARCH))
            list_add_option(&probe->options, &option);
    request->options = list_built(&probe->options);
    request->expressions = (struct text_list){0};
    request->name = "probe.cu";
    request->source = source;
    set_header(probe, header);
    probe->task.vfs = (struct vfs){.request = request};

    struct digest setup = worker_setup_digest(request);
    uint64_t hash = text_hash_bytes(real->state->pchs.scope, &setup, sizeof setup);
    char suffix[32];
    text_format(suffix, sizeof suffix, "image-%016" PRIx64,
                text_hash(hash, options_arch(request->options, "")));
    name_file(probe->image, request, suffix);
}

static void end(struct probe *probe) {
    compilation_free(&probe->task.result);
    vfs_free(&probe->task.vfs);
    list_builder_free(&probe->options);
    list_builder_free(&probe->headers);
}

static void leave_image(struct probe *probe) {
    struct compile_task *task = &probe->task;
    struct pch_cache *cache = &task->state->pchs;
    struct pch *pch = must(calloc(1, sizeof *pch));
    struct pch_access access = {.files = &pch->files};
    access.fd = pch_cache_create(cache, &access.max_size);
    if (access.fd >= 0) {
        task_run(task, &task->request, &access);
        snapshot_take(&pch->files, &task->vfs);
        pch_begin_checksum(pch, access.fd, access.size);
        if (task->result.outputs.status == NVRTC_OK && access.size && !access.is_incomplete)
            pch_cache_publish_as(cache, probe->image, pch, access.fd, true);
        else
            pch_cache_call(cache, PCH_DISCARD, "");
    }
    pch_free(pch);
    fd_close(&access.fd);
}

/* The header is taken away for the second compile, which shows that the image was used. */
static bool gives_equal_result(struct probe *probe, int image) {
    struct compile_task *task = &probe->task;
    task_run(task, &task->request, NULL);
    struct compilation plain = task->result;
    task->result = (struct compilation){0};
    set_header(probe, "#error\n");
    task_run(task, &task->request, &(struct pch_access){.fd = image});
    const struct outputs *a = &plain.outputs, *b = &task->result.outputs;
    bool is_equal = a->status == NVRTC_OK && b->status == NVRTC_OK && text_equals(a->log, b->log) &&
                    slice_equals(a->code[CODE_PTX], b->code[CODE_PTX]);
    compilation_free(&plain);
    return is_equal;
}

static bool leave_mark(const struct compile_task *task, const char *mark) {
    struct pch_cache *cache = &task->state->pchs;
    char name[PCH_NAME_SIZE];
    name_file(name, &task->request, mark);
    int fd = pch_cache_create(cache, &(uint64_t){0});
    bool is_left = fd >= 0 && pch_cache_call(cache, PCH_PUBLISH, name);
    fd_close(&fd);
    return is_left;
}

static bool has_mark(const struct compile_task *task, const char *mark) {
    char name[PCH_NAME_SIZE];
    name_file(name, &task->request, mark);
    return pch_cache_has(&task->state->pchs, name);
}

static bool has_passed(const struct compile_task *task) {
    task->state->probe_passed = task->state->probe_passed || has_mark(task, "passed");
    return task->state->probe_passed;
}

/* The image goes when a test of it ends, or crashes the worker. It stays if the test is cancelled.
 * Another worker may pass between the looks, hence the last. */
bool probe_has_failed(const struct compile_task *task) {
    return !has_passed(task) && has_mark(task, "tried") && !has_mark(task, "image-") &&
           !has_passed(task);
}

bool probe_advance(const struct compile_task *task) {
    if (has_passed(task) || probe_has_failed(task)) return task->state->probe_passed;
    struct pch_cache *cache = &task->state->pchs;
    struct probe probe;
    begin(&probe, task);
    struct pch *image = pch_cache_read(cache, probe.image);
    int fd = image && image->maker != cache->worker_id ? pch_cache_open(cache, image) : -1;
    if (!image) leave_image(&probe);
    if (fd >= 0 && leave_mark(task, "tried")) {
        pch_cache_call(cache, PCH_BEGIN_USE, probe.image);
        bool is_equal = gives_equal_result(&probe, fd);
        pch_cache_call(cache, PCH_END_USE, "");
        if (is_equal) leave_mark(task, "passed");
        name_file(probe.image, &task->request, "image-");
        pch_cache_remove_all(cache, probe.image);
    }
    fd_close(&fd);
    pch_free(image);
    end(&probe);
    return has_passed(task);
}
