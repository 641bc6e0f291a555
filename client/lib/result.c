#include "client/lib/result.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "client/lib/conn/exit_wait.h"
#include "client/lib/files/file_server.h"
#include "proto/tools/tool.h"

/* The driver and ELF readers cast code to structs. */
static bool align_code(kiln_result *result) {
    for (int kind = 0; kind < CODE_KIND_COUNT; kind++) {
        struct slice *code = &result->outputs.code[kind];
        if ((uintptr_t)code->at % _Alignof(max_align_t) == 0) continue;
        if (!(result->aligned[kind] = malloc(code->size))) return false;
        code->at = memcpy(result->aligned[kind], code->at, code->size);
    }
    return true;
}

static bool list_disk_files(kiln_result *result) {
    struct text_list files = result->summary.files;
    if (!files.count) return true;
    if (!(result->files = calloc(files.count, sizeof *result->files))) return false;
    for (const char *path; (path = list_next(&files));)
        if (!text_after(path, DEVICE_DIR "/") && !text_after(path, CALLBACK_DIR "/"))
            result->files[result->file_count++] = path;
    return true;
}

kiln_result *result_new(struct block *payload, struct error *err) {
    kiln_result *result = calloc_or_fail(sizeof *result, err);
    if (!result) {
        block_unref(payload);
        return NULL;
    }
    result->refcount = 1;
    result->payload = payload;
    bool is_whole = false;
    if (!result_decode(block_slice(payload), &result->summary) ||
        !outputs_decode(result->summary.outputs, &result->outputs))
        error_set(err, ERROR_PROTOCOL, "the daemon's result is malformed; run `kiln stop`");
    else if (!(result->lowered = list_to_array(result->outputs.lowered)) || !align_code(result) ||
             !list_disk_files(result))
        (void)fail_memory(err);
    else
        is_whole = true;
    if (!is_whole) {
        kiln_result_free(result);
        return NULL;
    }
    if (result->summary.flags & RESULT_AWAITS_UPLOAD) exit_wait_request();
    return result;
}

kiln_result *result_ref(kiln_result *result) {
    atomic_fetch_add_explicit(&result->refcount, 1, memory_order_relaxed);
    return result;
}

void kiln_result_free(kiln_result *result) {
    if (!result || atomic_fetch_sub_explicit(&result->refcount, 1, memory_order_acq_rel) > 1)
        return;
    for (int kind = 0; kind < CODE_KIND_COUNT; kind++) free(result->aligned[kind]);
    free(result->lowered);
    free(result->files);
    block_unref(result->payload);
    free(result);
}

static const char *first_error_line(const char *log) {
    const char *line = strstr(log, "error");
    if (!line) return log;
    while (line > log && line[-1] != '\n') line--;
    return line;
}

bool result_succeeded(const kiln_result *result, const struct compile_request *request,
                      struct error *err) {
    const struct outputs *outputs = &result->outputs;
    if (outputs->status == NVRTC_OK) return true;
    const struct tool *tool = tool_of(request);
    const char *line = tool->takes_source ? first_error_line(outputs->log) : outputs->log;
    return fail(err, tool_error(tool, outputs->status), "cannot %s%s%.200s: %.*s%s%s", tool->verb,
                tool->takes_source ? " " : "", tool->takes_source ? request->name : "",
                (int)min_u64(strcspn(line, "\n"), 500), line, *line && *outputs->advice ? "; " : "",
                outputs->advice);
}

const void *kiln_result_code(const kiln_result *result, kiln_code code, size_t *ret_size) {
    struct slice bytes = {0};
    if (result && (unsigned)code < CODE_KIND_COUNT) bytes = result->outputs.code[code];
    if (ret_size) *ret_size = bytes.size;
    return bytes.at;
}

const char *kiln_result_lowered(const kiln_result *result, size_t index) {
    return result && index < result->outputs.lowered.count ? result->lowered[index] : NULL;
}

const char *kiln_result_file(const kiln_result *result, size_t index) {
    return result && index < result->file_count ? result->files[index] : NULL;
}

const char *kiln_result_log(const kiln_result *result) {
    return result ? result->outputs.log : "";
}

int kiln_result_nvrtc_status(const kiln_result *result) {
    return result ? (int)result->outputs.status : -1;
}

kiln_outcome kiln_result_outcome(const kiln_result *result) {
    return result ? (kiln_outcome)result->summary.outcome : KILN_BYPASS;
}

const char *kiln_result_reason(const kiln_result *result) {
    return result ? result->summary.reason : "";
}

const char *kiln_result_id(const kiln_result *result) {
    return result ? result->summary.id : "";
}

kiln_pch kiln_result_pch(const kiln_result *result) {
    uint32_t flags = result ? result->summary.flags : 0;
    if (flags & RESULT_PCH_USED) return KILN_PCH_USED;
    return flags & RESULT_PCH_MADE ? KILN_PCH_MADE : KILN_PCH_NONE;
}

const char *kiln_result_pch_reason(const kiln_result *result) {
    return result ? result->outputs.pch_why : "";
}
