#include "client/lib/queue/job.h"

#include <stdlib.h>

#include "client/lib/link.h"
#include "client/lib/program.h"
#include "client/lib/public.h"
#include "proto/limits.h"

static const struct extensible request_type = {"request", "KILN_REQUEST_INIT", sizeof(kiln_request),
                                               0};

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
    if (!!request->source + !!request->program + !!request->linkage != 1)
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
    kiln_job *job = calloc(1, sizeof *job);
    if (!(job ? prepare(&request, job, err) : fail_memory(err))) {
        job_free(job);
        return NULL;
    }
    job->tag = request.tag;
    job->is_prefetch = is_prefetch;
    if (job->result) return job;

    struct compile_request sent;
    request_decode(buffer_slice(&job->prepared.payload), &sent);
    job->prepared.files.cwd = sent.cwd;
    job->expression = list_next(&sent.expressions);
    return job;
}

void job_stamp_priority(kiln_job *job) {
    struct reader in = reader_of(buffer_slice(&job->prepared.payload));
    uint32_t others = reader_u32(&in) & ~(uint32_t)REQUEST_PREFETCH;
    store_u32(job->prepared.payload.at, others | (job->is_prefetch ? REQUEST_PREFETCH : 0));
}

/* An unwanted prefetch gives nothing, so it does not fix what the program will give. */
bool job_conclude(kiln_job *job, struct block *reply) {
    if (!request_map_restore_reply(&job->prepared.map, &job->prepared.payload, &reply, &job->err))
        return false;
    if (reply && prepared_request_finish(&job->prepared, reply, &job->result, &job->err) &&
        job->program && !job->is_unwanted)
        job->result = program_add_kernel(job->program, job->expression, job->result);
    return true;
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
