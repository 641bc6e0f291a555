#include "runner/runner.h"

#include <stdlib.h>

#include "base/text.h"
#include "proto/limits.h"
#include "runner/tools.h"

struct runner *runner_new(enum tool_id tool, const struct tool_library *library,
                          struct error *err) {
    static runner_new_fn *const constructors[TOOL_COUNT] = {
        [TOOL_NVRTC] = nvrtc_runner_new,
        [TOOL_NVJITLINK] = nvjitlink_runner_new,
    };
    return constructors[tool](library, err);
}

void runner_free(struct runner *runner) {
    if (runner && runner->forget) runner->forget(runner);
    free(runner);
}

void compilation_point_to_log(struct compilation *compilation) {
    struct outputs *outputs = &compilation->outputs;
    outputs->log = buffer_string(&compilation->log);
    size_t counted = *outputs->log ? compilation->log.size - 1 : 0;
    outputs->log_excess = counted - strnlen(outputs->log, counted);
}

void runner_run(struct runner *runner, const struct compile_request *request,
                const char *const *pch_options, struct compilation *result) {
    compilation_free(result);
    *result = (struct compilation){.log = BUFFER_UP_TO(LIMIT_RESULT),
                                   .advice = BUFFER_UP_TO(4 * KIB),
                                   .lowered = LIST_BUILDER_UP_TO(LIMIT_RESULT)};
    for (int kind = 0; kind < CODE_KIND_COUNT; kind++)
        result->code[kind] = BUFFER_UP_TO(LIMIT_RESULT);

    struct outputs *outputs = &result->outputs;
    outputs->status = runner->run(runner, request, pch_options, result);
    compilation_point_to_log(result);
    outputs->advice = buffer_string(&result->advice);
    outputs->lowered = list_built(&result->lowered);
    for (int kind = 0; kind < CODE_KIND_COUNT; kind++)
        outputs->code[kind] = buffer_slice(&result->code[kind]);
}

void compilation_free(struct compilation *compilation) {
    buffer_free(&compilation->log);
    buffer_free(&compilation->advice);
    for (int kind = 0; kind < CODE_KIND_COUNT; kind++) buffer_free(&compilation->code[kind]);
    list_builder_free(&compilation->lowered);
}

bool compilation_lacks_header(const struct compilation *compilation, const char *dir,
                              char ret_path[PATH_MAX]) {
    static const char before_name[] = " open source file \"";
    const char *name = strstr(compilation->outputs.log, before_name);
    if (compilation->outputs.status != NVRTC_BAD_SOURCE || !name) return false;
    name += strlen(before_name);
    return text_format(ret_path, PATH_MAX, "%s/%.*s", dir, (int)strcspn(name, "\""), name);
}
