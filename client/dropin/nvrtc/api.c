/* NVRTC's functions, as the program sees them. Kiln answers only for what it served, and only a
 * well-formed call: the real library checks all the rest, in its own version's way. */
#include <string.h>

#include "base/text.h"
#include "client/dropin/nvrtc/compile.h"
#include "client/dropin/nvrtc/functions.h"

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

enum { PASS_ON = -1 };

typedef int create_fn(void **ret_handle, const char *source, const char *name, int header_count,
                      const char *const *header_texts, const char *const *header_names);
typedef int add_name_fn(void *handle, const char *expression);

static int create(struct binding binding, const union word *words) {
    struct object nvrtc;
    if (!tool_library_at(binding.tool, binding.real, &nvrtc)) return PASS_ON;
    void **ret_handle = words[0].pointer;
    const struct program_text text = {.source = words[1].pointer,
                                      .name = words[2].pointer,
                                      .header_count = words[3].integer,
                                      .header_texts = words[4].pointer,
                                      .header_names = words[5].pointer};
    int status = ((create_fn *)binding.real)(ret_handle, text.source, text.name, text.header_count,
                                             text.header_texts, text.header_names);
    if (status == NVRTC_OK) program_add(*ret_handle, &nvrtc, &text);
    return status;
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
    const kiln_result *result = program_last_success(program);
    if (!result || !program->answers) return PASS_ON;
    if (!expression || !ret_name) return pass_null_on(program);
    struct text_list known = list_built(&program->expressions);
    size_t index = 0;
    while (known.count && !text_equals(list_next(&known), expression)) index++;
    *ret_name = kiln_result_lowered(result, index);
    return *ret_name ? NVRTC_OK : NVRTC_UNKNOWN_EXPRESSION;
}

static int get_output(const struct program *program, const struct function *function, void *out) {
    if (!out || !program_answers_for(program, function->kind)) return PASS_ON;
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
    return program_find(function->role == ROLE_DESTROY ? *(void **)first : first);
}

static const struct object *owner(const struct function *function, const union word *words) {
    const struct program *program = program_of(function, words);
    return program ? &program->nvrtc : NULL;
}

static int answer(struct binding binding, const union word *words) {
    if (binding.function->role == ROLE_CREATE) return create(binding, words);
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

static void *call(struct binding binding, union word *words) {
    int status = answer(binding, words);
    if (status == PASS_ON) return binding.real;
    words[0].integer = status;
    return NULL;
}

#define FUNCTION(name, role, kind) {#name, ROLE_##role, kind},
#define VERSION(version) version,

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
    /* A compile that Kiln serves leaves no Tile IR, and no precompiled header of the caller's. */
    "nvrtcGetTileIRSize",
    "nvrtcGetTileIR",
    "nvrtcGetPCHCreateStatus",
    "nvrtcGetPCHHeapSizeRequired",
    NULL,
};

struct interposed_tool interposed_nvrtc = {
    .prefix = "nvrtc",
    .soname_prefix = "libnvrtc",
    .functions = (const struct function[]){NVRTC_FUNCTIONS(FUNCTION){0}},
    .symbol_versions = (const char *const[]){NVRTC_SYMBOL_VERSIONS(VERSION) NULL},
    .unwrapped = unwrapped,
    .probes = {"nvrtcVersion", "nvrtcGetErrorString"},
    .missing_status = NVRTC_INTERNAL_ERROR,
    /* A program that has just loaded NVRTC may be about to put its variables back. */
    .on_lookup = variables_sample,
    .owner = owner,
    .call = call,
};
