#include <stdlib.h>

#include "base/text.h"
#include "runner/tools.h"

struct nvrtc {
    struct runner runner;
    int (*version)(int *major, int *minor);
    int (*create)(void **program, const char *source, const char *name, int header_count,
                  const char *const *header_texts, const char *const *header_names);
    int (*destroy)(void **program);
    int (*add_expression)(void *program, const char *expression);
    int (*compile)(void *program, int option_count, const char *const *options);
    int (*lowered_name)(void *program, const char *expression, const char **ret_name);
    const char *(*error_string)(int status);
    int (*arch_count)(int *ret_count);
    int (*archs)(int *ret_archs);
    int (*pch_create_status)(void *program);
    struct output_getter log, code[CODE_KIND_COUNT];
    int major, minor;
};

#define AT(function) offsetof(struct nvrtc, function)

static const struct tool_symbol symbols[] = {
    {"nvrtcVersion", AT(version), true},
    {"nvrtcCreateProgram", AT(create), true},
    {"nvrtcDestroyProgram", AT(destroy), true},
    {"nvrtcAddNameExpression", AT(add_expression), true},
    {"nvrtcCompileProgram", AT(compile), true},
    {"nvrtcGetLoweredName", AT(lowered_name), true},
    {"nvrtcGetErrorString", AT(error_string), true},
    {"nvrtcGetProgramLogSize", AT(log.size), true},
    {"nvrtcGetProgramLog", AT(log.copy), true},
    {"nvrtcGetNumSupportedArchs", AT(arch_count), false},
    {"nvrtcGetSupportedArchs", AT(archs), false},
    {"nvrtcGetCUBINSize", AT(code[CODE_CUBIN].size), false},
    {"nvrtcGetCUBIN", AT(code[CODE_CUBIN].copy), false},
    {"nvrtcGetPTXSize", AT(code[CODE_PTX].size), false},
    {"nvrtcGetPTX", AT(code[CODE_PTX].copy), false},
    {"nvrtcGetLTOIRSize", AT(code[CODE_LTOIR].size), false},
    {"nvrtcGetLTOIR", AT(code[CODE_LTOIR].copy), false},
    {"nvrtcGetOptiXIRSize", AT(code[CODE_OPTIXIR].size), false},
    {"nvrtcGetOptiXIR", AT(code[CODE_OPTIXIR].copy), false},
    {"nvrtcGetTileIRSize", AT(code[CODE_TILEIR].size), false},
    {"nvrtcGetTileIR", AT(code[CODE_TILEIR].copy), false},
    {"nvrtcGetPCHCreateStatus", AT(pch_create_status), false},
};

/* Kiln's own options go first, where the caller's cannot take one as a value. */
static int choose_options(const struct nvrtc *nvrtc, struct text_list given,
                          const char *const *pch_options, const char **chosen) {
    int count = 0;
    bool has_own_cache = nvrtc->major * 100 + nvrtc->minor >= 1209;
    if (has_own_cache && !(options_traits(given) & OPTION_NO_CACHE)) chosen[count++] = "--no-cache";
    for (size_t i = 0; pch_options && i < PCH_OPTION_COUNT; i++) chosen[count++] = pch_options[i];
    /* NVRTC's own handling of precompiled headers serves stale code. */
    unsigned unwanted = nvrtc->pch_create_status ? OPTION_PCH : 0;
    return count + options_copy_without(given, unwanted, chosen + count);
}

static int create_program(const struct nvrtc *nvrtc, const struct compile_request *request,
                          void **ret_program) {
    struct text_list headers = request->headers, expressions = request->expressions;
    size_t count = headers.count / 2;
    const char **names = calloc(2 * count + 1, sizeof *names);
    if (!names) return NVRTC_OUT_OF_MEMORY;
    const char **texts = names + count;
    for (size_t i = 0; i < count; i++) {
        names[i] = list_next(&headers);
        texts[i] = list_next(&headers);
    }
    int status = nvrtc->create(ret_program, request->source, request->name, (int)count,
                               count ? texts : NULL, count ? names : NULL);
    free(names);
    while (status == NVRTC_OK && expressions.count)
        status = nvrtc->add_expression(*ret_program, list_next(&expressions));
    return status;
}

/* Outputs are fetched after a failure too: when ptxas refuses the PTX, the log's line numbers are
 * in it. */
static bool fetch_outputs(const struct nvrtc *nvrtc, void *program, struct compilation *out) {
    for (int kind = 0; kind < CODE_KIND_COUNT; kind++)
        if (!output_getter_copy(&nvrtc->code[kind], program, &out->code[kind])) return false;
    return output_getter_copy(&nvrtc->log, program, &out->log);
}

static void advise(const struct nvrtc *nvrtc, int status, const char *log, struct buffer *advice) {
    int archs[256], count = 0;
    if (status == NVRTC_OK || status == NVRTC_BAD_SOURCE) return;
    if (status != NVRTC_BAD_OPTION) buffer_append_string(advice, nvrtc->error_string(status));
    if (!strstr(log, "--gpu-architecture") || !nvrtc->arch_count || !nvrtc->archs ||
        nvrtc->arch_count(&count) != NVRTC_OK || count > (int)COUNT_OF(archs) ||
        nvrtc->archs(archs) != NVRTC_OK)
        return;
    text_append(advice, "with NVRTC %d.%d, use one of", nvrtc->major, nvrtc->minor);
    for (int i = 0; i < count; i++) text_append(advice, " sm_%d", archs[i]);
}

static uint32_t run(struct runner *runner, const struct compile_request *request,
                    const char *const *pch_options, struct compilation *ret) {
    const struct nvrtc *nvrtc = (struct nvrtc *)runner;
    const char **options =
        calloc((size_t)request->options.count + 1 + PCH_OPTION_COUNT, sizeof *options);
    if (!options) return NVRTC_OUT_OF_MEMORY;
    int option_count = choose_options(nvrtc, request->options, pch_options, options);
    void *program = NULL;
    int status = create_program(nvrtc, request, &program);
    if (status == NVRTC_OK) status = nvrtc->compile(program, option_count, options);
    for (struct text_list rest = request->expressions; status == NVRTC_OK && rest.count;) {
        const char *name = NULL;
        nvrtc->lowered_name(program, list_next(&rest), &name);
        list_add(&ret->lowered, name ? name : "");
    }
    if (ret->lowered.items.error) status = NVRTC_OUT_OF_MEMORY;
    if (program) {
        if (!fetch_outputs(nvrtc, program, ret)) status = NVRTC_OUT_OF_MEMORY;
        ret->pch_created = pch_options && nvrtc->pch_create_status(program) == NVRTC_OK;
        nvrtc->destroy(&program);
    }
    free(options);

    advise(nvrtc, status, buffer_string(&ret->log), &ret->advice);
    return (uint32_t)status;
}

struct runner *nvrtc_runner_new(const struct tool_library *library, struct error *err) {
    struct nvrtc *nvrtc = calloc_or_fail(sizeof *nvrtc, err);
    if (!nvrtc) return NULL;
    const char *missing = tool_symbols_bind(symbols, COUNT_OF(symbols), library, nvrtc);
    if (missing) {
        error_set(err, ERROR_NO_COMPILER, "%s lacks %s; set KILN_NVRTC to a libnvrtc.so",
                  library->path, missing);
        free(nvrtc);
        return NULL;
    }
    nvrtc->version(&nvrtc->major, &nvrtc->minor);
    nvrtc->runner.run = run;
    return &nvrtc->runner;
}
