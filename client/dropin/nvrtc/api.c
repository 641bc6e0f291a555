#include "client/dropin/nvrtc/api.h"

#include <string.h>

#include "base/text.h"
#include "client/dropin/nvrtc/compile.h"
#include "client/dropin/nvrtc/direct.h"

enum { PASS_ON = -1 };

typedef int create_fn(void **ret_handle, const char *source, const char *name, int header_count,
                      const char *const *header_texts, const char *const *header_names);
typedef int add_name_fn(void *handle, const char *expression);

static int create(create_fn *real, void **ret_handle, struct program_text text) {
    struct object nvrtc;
    if (!nvrtc_at((void *)real, &nvrtc)) return PASS_ON;
    int status = real(ret_handle, text.source, text.name, text.header_count, text.header_texts,
                      text.header_names);
    if (status == NVRTC_OK) program_add(*ret_handle, &nvrtc, &text);
    return status;
}

/* Versions differ in whether they look at the argument or at the program's state first. */
static int pass_null_on(struct program *program) {
    direct_hand_over(program, "a call about it had a NULL argument");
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

static int answer(struct binding binding, const union word *words) {
    if (binding.function->role == ROLE_CREATE)
        return create((create_fn *)binding.real, words[0].pointer,
                      (struct program_text){words[1].pointer, words[2].pointer, words[3].integer,
                                            words[4].pointer, words[5].pointer});
    struct program *program = api_program(binding.function, words);
    if (!program) return PASS_ON;
    switch (binding.function->role) {
    case ROLE_DESTROY: program_remove(program); return PASS_ON;
    case ROLE_ADD_NAME: return add_name((add_name_fn *)binding.real, program, words[1].pointer);
    case ROLE_COMPILE:
        return compile_program((compile_fn *)binding.real, program, words[1].integer,
                               words[2].pointer);
    case ROLE_LOWERED_NAME: return get_lowered_name(program, words[1].pointer, words[2].pointer);
    case ROLE_SIZE:
    case ROLE_COPY: return get_output(program, binding.function, words[1].pointer);
    case ROLE_WATCH: direct_hand_over(program, "it has a flow callback"); return PASS_ON;
    default:
        direct_hand_over(program, "it went to a function that Kiln does not know");
        return PASS_ON;
    }
}

struct program *api_program(const struct function *function, const union word *words) {
    void *first = words[0].pointer;
    if (!first || function->role == ROLE_CREATE) return NULL;
    return program_find(function->role == ROLE_DESTROY ? *(void **)first : first);
}

void *api_route(struct binding binding, union word *words) {
    int status = answer(binding, words);
    if (status == PASS_ON) return binding.real;
    words[0].integer = status;
    return NULL;
}
