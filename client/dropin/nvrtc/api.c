/* NVRTC's functions, as the program sees them. Kiln answers only for what it served, and only a
 * well-formed call: the real library checks all the rest, in its own version's way. */
#include <stdlib.h>
#include <string.h>

#include "base/object_memory.h"
#include "base/text.h"
#include "client/dropin/interpose/handles.h"
#include "client/dropin/nvrtc/compile.h"
#include "client/dropin/nvrtc/functions.h"
#include "client/dropin/variables.h"
#include "proto/limits.h"

enum function_role {
    ROLE_UNKNOWN,
    ROLE_CREATE,
    ROLE_DESTROY,
    ROLE_ADD_NAME,
    ROLE_SET_CALLBACK,
    ROLE_COMPILE,
    ROLE_LOWERED_NAME,
    ROLE_SIZE,
    ROLE_COPY
};

#define LOG_KIND CODE_KIND_COUNT /* a getter is for the log, or for a code_kind */

typedef int create_fn(void **ret_handle, const char *source, const char *name, int header_count,
                      const char *const *header_texts, const char *const *header_names);
typedef int add_name_fn(void *handle, const char *expression);

static struct handle_table programs;

static void program_remove(struct program *program) {
    if (!program) return;
    handle_table_remove(&programs, program);
    for (size_t i = 0; i < program->served_count; i++) {
        list_builder_free(&program->served[i].options);
        kiln_result_free(program->served[i].result);
    }
    list_builder_free(&program->expressions);
    source_free(&program->source);
    free(program);
}

/* Without memory there is no record, and then all the program's calls are passed on. */
static struct program *program_add(void *handle, const struct object *nvrtc, const char *name,
                                   const char *text) {
    /* The address may be that of a program whose end Kiln did not see. */
    program_remove(handle_table_find(&programs, handle));
    struct program *program = malloc(sizeof *program);
    if (!program) return NULL;
    *program = (struct program){
        .handle = handle, .nvrtc = *nvrtc, .expressions = LIST_BUILDER_UP_TO(LIMIT_REQUEST)};
    const kiln_source given = {.size = sizeof given,
                               .flags = KILN_NO_TOOLKIT_HEADERS | KILN_NO_STD_HEADERS,
                               .name = name,
                               .text = text};
    bool added = source_import(&given, &program->source, &(struct error){0});
    program->source.can_compile = true;
    if (added && handle_table_add(&programs, program)) return program;
    program_remove(program);
    return NULL;
}

static void copy_headers(struct list_builder *list, int count, const char **names,
                         const char **texts) {
    size_t length = 0;
    for (int i = 0; i < count; i++) length += strlen(names[i]) + strlen(texts[i]);
    if (count > 0) list_reserve(list, 2 * (size_t)count, length);
    for (int i = 0; i < count; i++) {
        list_add(list, names[i]);
        list_add(list, texts[i]);
    }
}

static int create(struct binding binding, void **ret_handle, const char *text, const char *name,
                  int header_count, const char **header_texts, const char **header_names) {
    struct object nvrtc;
    if (!tool_library_at(binding.tool, binding.real, &nvrtc)) return PASS_ON;
    create_fn *real = (create_fn *)binding.real;
    int status = real(ret_handle, text, name, header_count, header_texts, header_names);
    if (status != NVRTC_OK) return status;
    struct program *program = program_add(*ret_handle, &nvrtc, name, text);
    if (program) copy_headers(&program->source.headers, header_count, header_names, header_texts);
    return NVRTC_OK;
}

/* Versions differ in whether they look at the argument or at the program's state first. */
static int pass_null_on(struct program *program) {
    compile_hand_over(program, "a call about it had a NULL argument");
    return PASS_ON;
}

static int add_name(add_name_fn *real, struct program *program, const char *expression) {
    if (program->answers) return expression ? NVRTC_ALREADY_COMPILED : pass_null_on(program);
    int status = real(program->handle, expression);
    if (status == NVRTC_OK) list_add(&program->expressions, expression);
    return status;
}

static int get_lowered_name(struct program *program, const char *expression,
                            const char **ret_name) {
    if (!program->last_success || !program->answers) return PASS_ON;
    if (!expression || !ret_name) return pass_null_on(program);
    struct text_list known = list_built(&program->expressions);
    size_t index = 0;
    while (known.count && !text_equals(list_next(&known), expression)) index++;
    *ret_name = kiln_result_lowered(program->last_success, index);
    return *ret_name ? NVRTC_OK : NVRTC_UNKNOWN_EXPRESSION;
}

/* Each compile replaces the log and the PTX, which are never less than a NUL. Other code stays
 * until a later compile makes more of its kind. */
static struct slice program_output(const struct program *program, unsigned kind) {
    const struct served *served = &program->served[program->served_count - 1];
    const struct outputs *latest = &served->result->outputs;
    if (kind == LOG_KIND) return outputs_whole_log(latest);
    if (kind == CODE_PTX && !latest->code[kind].size) return (struct slice){(const uint8_t *)"", 1};
    while (served > program->served && !served->result->outputs.code[kind].size) served--;
    return served->result->outputs.code[kind];
}

static int get_output(const struct program *program, const struct function *function, void *out) {
    bool is_leftover = function->kind != LOG_KIND && function->kind != CODE_PTX;
    if (!out || program->answers < (is_leftover ? ANSWERS_LEFTOVERS : ANSWERS_ALL)) return PASS_ON;
    struct slice output = program_output(program, function->kind);
    if (function->role == ROLE_SIZE)
        *(size_t *)out = output.size;
    else if (output.size)
        memcpy(out, output.at, output.size);
    return NVRTC_OK;
}

/* The program that a call is about, if Kiln knows it. */
static struct program *program_of(const struct function *function, const union word *words) {
    void *first = words[0].pointer;
    if (!first || function->role == ROLE_CREATE) return NULL;
    return handle_table_find(&programs, function->role == ROLE_DESTROY ? *(void **)first : first);
}

static const struct object *owner(const struct function *function, const union word *words) {
    const struct program *program = program_of(function, words);
    return program ? &program->nvrtc : NULL;
}

static int call(struct binding binding, const union word *words) {
    if (binding.function->role == ROLE_CREATE)
        return create(binding, words[0].pointer, words[1].pointer, words[2].pointer,
                      words[3].integer, words[4].pointer, words[5].pointer);
    struct program *program = program_of(binding.function, words);
    if (!program) return PASS_ON;
    switch (binding.function->role) {
    case ROLE_DESTROY: program_remove(program); return PASS_ON;
    case ROLE_ADD_NAME: return add_name((add_name_fn *)binding.real, program, words[1].pointer);
    case ROLE_COMPILE: return compile_program(binding, program, words[1].integer, words[2].pointer);
    case ROLE_LOWERED_NAME: return get_lowered_name(program, words[1].pointer, words[2].pointer);
    case ROLE_SIZE:
    case ROLE_COPY: return get_output(program, binding.function, words[1].pointer);
    case ROLE_SET_CALLBACK: compile_hand_over(program, "it has a flow callback"); return PASS_ON;
    default:
        compile_hand_over(program, "it went to a function that Kiln does not know");
        return PASS_ON;
    }
}

static bool points_into(void **word, void *value, void *object) {
    (void)word;
    return object_contains(object, (uintptr_t)value, 1);
}

static bool is_builtins_in_use(const struct object *object, void *nvrtc) {
    return text_after(object_soname(object), "libnvrtc-builtins") &&
           object_find_variable(nvrtc, points_into, (void *)object);
}

/* Clients load the builtins library ahead of need, but NVRTC takes addresses in it only at its
 * first compile. */
static bool has_compiled(const struct object *library) {
    return object_find(is_builtins_in_use, (void *)library, &(struct object){0});
}

#define FUNCTION(name, role, kind) {#name, ROLE_##role, kind},

static const char *const unwrapped[] = {
    /* These take no program. */
    "nvrtcVersion",
    "nvrtcGetErrorString",
    "nvrtcGetNumSupportedArchs",
    "nvrtcGetSupportedArchs",
    "nvrtcGetPCHHeapSize",
    "nvrtcSetPCHHeapSize",
    "nvrtcGetBundledHeadersInfo",
    "nvrtcInstallBundledHeaders",
    "nvrtcRemoveBundledHeaders",
    /* A compile that Kiln serves leaves no precompiled header of the caller's. */
    "nvrtcGetPCHCreateStatus",
    "nvrtcGetPCHHeapSizeRequired",
    NULL,
};

struct interposed_tool interposed_nvrtc = {
    .prefixes = (const char *const[]){"nvrtc", NULL},
    .soname_prefix = "libnvrtc",
    .functions = (const struct function[]){NVRTC_FUNCTIONS(FUNCTION){0}},
    .spellings = (const struct spelling[]){NVRTC_SPELLINGS(SPELLING){0}},
    .unwrapped = unwrapped,
    .probes = (const char *const[]){"nvrtcVersion", "nvrtcGetErrorString", NULL},
    .missing_status = NVRTC_INTERNAL_ERROR,
    /* A program that has just loaded NVRTC may be about to put its variables back. */
    .on_dlsym = variables_sample,
    .has_compiled = has_compiled,
    .owner = owner,
    .call = call,
};
