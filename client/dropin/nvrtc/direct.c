#include "client/dropin/nvrtc/direct.h"

#include <stdlib.h>

#include "base/clock.h"
#include "client/dropin/compile_log.h"
#include "client/dropin/nvrtc/pch_options.h"

static int run(compile_fn *real, const struct program *program, int option_count,
               const char *const *options, const char *why) {
    int64_t start_ns = clock_monotonic_ns();
    int status = real(program->handle, option_count, options);
    compile_log_direct(program->source.name, start_ns, status, why);
    return status;
}

static int run_afresh(compile_fn *real, const struct program *program, struct text_list options,
                      const char *why) {
    const char **array = list_to_array(options);
    if (!array) return NVRTC_OUT_OF_MEMORY;
    /* Before 12.8 they must be rejected. */
    bool has_pch = object_function(&program->nvrtc, "nvrtcGetPCHCreateStatus");
    size_t count = has_pch ? pch_options_remove(options, array) : options.count;
    int status = run(real, program, (int)count, array, why);
    free(array);
    return status;
}

static void catch_up(struct program *program, const char *why) {
    compile_fn *real = (compile_fn *)object_function(&program->nvrtc, "nvrtcCompileProgram");
    while (program->replayed < program->served_count) {
        const struct served *served = &program->served[program->replayed++];
        int status = run_afresh(real, program, list_built(&served->options), why);
        if (served->result->outputs.status == NVRTC_OK) program->replay_failed = status != NVRTC_OK;
    }
}

void direct_hand_over(struct program *program, const char *why) {
    catch_up(program, why);
    program->why_direct = why;
}

static int conclude(struct program *program, int status) {
    if (!program->why_direct) program->why_direct = "NVRTC itself has compiled it before";
    if (status == NVRTC_OK) program->replay_failed = false;
    program->answers = program->replay_failed ? ANSWERS_LEFTOVERS : ANSWERS_NOTHING;
    return status;
}

int direct_compile(compile_fn *real, struct program *program, int option_count,
                   const char *const *options, const char *why) {
    catch_up(program, why);
    return conclude(program, run(real, program, option_count, options, why));
}

int direct_compile_afresh(compile_fn *real, struct program *program, struct text_list options,
                          const char *why) {
    catch_up(program, why);
    return conclude(program, run_afresh(real, program, options, why));
}
