#include <stdlib.h>
#include <sys/eventfd.h>
#include <utlist.h>

#include "client/lib/program.h"
#include "client/lib/public.h"
#include "client/lib/queue/queue.h"

static const struct public_struct request_type = {
    .name = "request", .initializer = "KILN_REQUEST_INIT", .size = sizeof(kiln_request)};

static bool prepare_compile(const kiln_request *request, const struct source *source, kiln_job *job,
                            struct error *err) {
    struct list_builder expressions = LIST_BUILDER_UP_TO(LIMIT_REQUEST);
    bool ok = import_texts(&expressions, request->expressions, request->expression_count,
                           "name expression", err);
    if (ok && request->program && request->expression_count == 1) {
        job->program = program_ref(request->program);
        job->result = program_find_kernel(job->program, request->expressions[0]);
    }
    if (ok && !job->result) {
        const struct toolkit *toolkit = toolkit_find(source->nvrtc, err);
        ok = toolkit &&
             compile_prepare(source, toolkit, list_built(&expressions), &job->prepared, err);
    }
    list_builder_free(&expressions);
    return ok;
}

static bool prepare(const kiln_request *request, kiln_job *job, struct error *err) {
    int kinds = 0;
    if (request->source) kinds++;
    if (request->program) kinds++;
    if (request->linkage) kinds++;
    if (kinds != 1)
        return fail(err, ERROR_INVALID,
                    "a request needs exactly one of a source, a program and a linkage");
    if (request->linkage) return link_prepare(request->linkage, &job->prepared, err);
    if (request->program)
        return prepare_compile(request, program_source(request->program), job, err);
    struct source source;
    bool ok =
        source_import(request->source, &source, err) && prepare_compile(request, &source, job, err);
    source_free(&source);
    return ok;
}

kiln_job *job_new(const kiln_request *given, bool is_prefetch, struct error *err) {
    kiln_request request;
    if (!public_import(&request_type, given, &request, err)) return NULL;
    kiln_job *job = calloc_or_fail(sizeof *job, err);
    if (!job || !prepare(&request, job, err)) {
        job_free(job);
        return NULL;
    }
    job->tag = request.tag;
    job->is_prefetch = is_prefetch;
    if (job->result) return job;

    struct compile_request real = request_map_real(&job->prepared.map, &job->prepared.payload);
    job->prepared.files.cwd = real.cwd;
    job->expression = list_next(&real.expressions);
    return job;
}

/* A queue takes no part in compiling ahead: its user says what is to come. */
void job_encode_priority(kiln_job *job) {
    struct reader in = reader_of(buffer_slice(&job->prepared.payload));
    uint32_t others = reader_u32(&in) & ~(uint32_t)(REQUEST_PREFETCH | REQUEST_AHEAD);
    store_u32(job->prepared.payload.at, others | (job->is_prefetch ? REQUEST_PREFETCH : 0));
}

/* Nobody sees a detached job's result, so the program does not keep it as its snapshot. */
static void keep_result(kiln_job *job, struct block *reply) {
    bool ok =
        reply && prepared_request_decode_reply(&job->prepared, reply, &job->result, &job->err);
    if (ok && job->program && !job->is_detached)
        job->result = program_add_kernel(job->program, job->expression, job->result);
}

bool job_take_reply(kiln_job *job, struct block *reply) {
    if (!prepared_request_take_reply(&job->prepared, &reply, &job->err)) return false;
    keep_result(job, reply);
    return true;
}

void job_run_in_process(kiln_job *job) {
    keep_result(job, prepared_request_run_in_process(&job->prepared, &job->err));
}

void job_free(kiln_job *job) {
    if (!job) return;
    kiln_result_free(job->result);
    kiln_program_free(job->program);
    prepared_request_free(&job->prepared);
    free(job);
}

void *kiln_job_tag(const kiln_job *job) {
    return job ? job->tag : NULL;
}

static bool is_awaited(const kiln_job *job) {
    return job->state != JOB_RETURNED && !job->is_detached;
}

void job_list_add(kiln_job *job, enum job_state state) {
    kiln_queue *queue = job->queue;
    if (state == JOB_FINISHED && !queue->jobs[state]) eventfd_write(queue->ready_fd, 1);
    job->state = state;
    DL_APPEND(queue->jobs[state], job);
    if (is_awaited(job)) queue->awaited_count++;
    pthread_cond_broadcast(&queue->changed);
}

void job_list_remove(kiln_job *job) {
    kiln_queue *queue = job->queue;
    DL_DELETE(queue->jobs[job->state], job);
    if (is_awaited(job)) queue->awaited_count--;
    if (job->state == JOB_FINISHED && !queue->jobs[JOB_FINISHED])
        eventfd_read(queue->ready_fd, &(eventfd_t){0});
    pthread_cond_broadcast(&queue->changed);
}

void job_set_state(kiln_job *job, enum job_state state) {
    job_list_remove(job);
    job_list_add(job, state);
}

void job_finish(kiln_job *job) {
    job_list_remove(job);
    prepared_request_free(&job->prepared);
    if (job->is_detached)
        job_free(job);
    else
        job_list_add(job, JOB_FINISHED);
}

void job_choose_in_process(kiln_job *job) {
    if (job->is_detached)
        job_finish(job);
    else
        job_set_state(job, JOB_IN_PROCESS);
}
