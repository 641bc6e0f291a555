#include "client/dropin/nvrtc/program.h"

#include <search.h>
#include <stdlib.h>

#include "proto/limits.h"

static void *programs;

/* A program starts with its handle, so the address of a handle serves as a key. */
static int by_handle(const void *a, const void *b) {
    uintptr_t first = (uintptr_t) * (void *const *)a, second = (uintptr_t) * (void *const *)b;
    return (first > second) - (first < second);
}

struct program *program_find(void *handle) {
    dropin_lock();
    struct program **node = tfind(&handle, &programs, by_handle);
    struct program *program = node ? *node : NULL;
    dropin_unlock();
    return program;
}

void program_remove(struct program *program) {
    if (!program) return;
    dropin_lock();
    tdelete(program, &programs, by_handle);
    dropin_unlock();
    for (size_t i = 0; i < program->served_count; i++) {
        list_builder_free(&program->served[i].options);
        kiln_result_free(program->served[i].result);
    }
    list_builder_free(&program->expressions);
    source_free(&program->source);
    free(program);
}

static bool copy_text(const struct program_text *text, struct source *ret_source) {
    const kiln_source given = {.size = sizeof given,
                               .flags = KILN_NO_TOOLKIT_HEADERS | KILN_NO_STD_HEADERS,
                               .name = text->name,
                               .text = text->source};
    if (!source_import(&given, ret_source, &(struct error){0})) return false;
    ret_source->has_own_compiler = true;
    for (int i = 0; i < text->header_count; i++) {
        list_add(&ret_source->headers, text->header_names[i]);
        list_add(&ret_source->headers, text->header_texts[i]);
    }
    return true;
}

void program_add(void *handle, const struct object *nvrtc, const struct program_text *text) {
    /* The address may be that of a program whose end Kiln did not see. */
    program_remove(program_find(handle));
    struct program *program = malloc(sizeof *program);
    if (!program) return;
    *program = (struct program){
        .handle = handle, .nvrtc = *nvrtc, .expressions = LIST_BUILDER_UP_TO(LIMIT_REQUEST)};
    bool added = copy_text(text, &program->source);
    dropin_lock();
    added = added && tsearch(program, &programs, by_handle);
    dropin_unlock();
    if (!added) program_remove(program);
}

bool program_answers_for(const struct program *program, unsigned kind) {
    return program->answers >=
           (kind == LOG_KIND || kind == CODE_PTX ? ANSWERS_ALL : ANSWERS_LEFTOVERS);
}

/* Each compile replaces the log and the PTX, which are never less than a NUL. Other code stays
 * until a later compile makes more of its kind. */
struct slice program_output(const struct program *program, unsigned kind) {
    const struct served *served = &program->served[program->served_count - 1];
    const struct outputs *latest = &served->result->outputs;
    if (kind == LOG_KIND) return outputs_whole_log(latest);
    if (kind == CODE_PTX && !latest->code[kind].size) return (struct slice){(const uint8_t *)"", 1};
    while (served > program->served && !served->result->outputs.code[kind].size) served--;
    return served->result->outputs.code[kind];
}

const kiln_result *program_last_success(const struct program *program) {
    for (size_t i = program->served_count; i--;)
        if (program->served[i].result->outputs.status == NVRTC_OK) return program->served[i].result;
    return NULL;
}
