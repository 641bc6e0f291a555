#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "daemon/worker/pch/heap.h"
#include "daemon/worker/tools/runner.h"
#include "daemon/worker/vfs/intercept.h"

#define MAX_OWN_OPTIONS 4

static struct {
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
    int (*set_pch_heap_size)(size_t size);
    int (*pch_create_status)(void *program);
    struct output_getter log, code[CODE_KIND_COUNT];
    int major, minor;
} nvrtc;

static const struct {
    const char *name;
    void *slot;
    bool required;
} symbols[] = {
    {"nvrtcVersion", &nvrtc.version, true},
    {"nvrtcCreateProgram", &nvrtc.create, true},
    {"nvrtcDestroyProgram", &nvrtc.destroy, true},
    {"nvrtcAddNameExpression", &nvrtc.add_expression, true},
    {"nvrtcCompileProgram", &nvrtc.compile, true},
    {"nvrtcGetLoweredName", &nvrtc.lowered_name, true},
    {"nvrtcGetErrorString", &nvrtc.error_string, true},
    {"nvrtcGetProgramLogSize", &nvrtc.log.size, true},
    {"nvrtcGetProgramLog", &nvrtc.log.copy, true},
    {"nvrtcGetNumSupportedArchs", &nvrtc.arch_count, false},
    {"nvrtcGetSupportedArchs", &nvrtc.archs, false},
    {"nvrtcGetCUBINSize", &nvrtc.code[CODE_CUBIN].size, false},
    {"nvrtcGetCUBIN", &nvrtc.code[CODE_CUBIN].copy, false},
    {"nvrtcGetPTXSize", &nvrtc.code[CODE_PTX].size, false},
    {"nvrtcGetPTX", &nvrtc.code[CODE_PTX].copy, false},
    {"nvrtcGetLTOIRSize", &nvrtc.code[CODE_LTOIR].size, false},
    {"nvrtcGetLTOIR", &nvrtc.code[CODE_LTOIR].copy, false},
    {"nvrtcGetOptiXIRSize", &nvrtc.code[CODE_OPTIXIR].size, false},
    {"nvrtcGetOptiXIR", &nvrtc.code[CODE_OPTIXIR].copy, false},
    {"nvrtcGetTileIRSize", &nvrtc.code[CODE_TILEIR].size, false},
    {"nvrtcGetTileIR", &nvrtc.code[CODE_TILEIR].copy, false},
    {"nvrtcSetPCHHeapSize", &nvrtc.set_pch_heap_size, false},
    {"nvrtcGetPCHCreateStatus", &nvrtc.pch_create_status, false},
};

static struct slice find_built_in_header(void *builtins) {
    const uint8_t *(*get)(size_t * ret_size) = NULL;
    void *address = builtins ? dlsym(builtins, "getBuiltinHeader") : NULL;
    memcpy(&get, &address, sizeof address);
    struct slice header = {0};
    if (get) header.at = get(&header.size);
    return header;
}

static bool bind_functions(void *library, void *builtins, const char *path, struct error *err) {
    for (size_t i = 0; i < COUNT_OF(symbols); i++) {
        void *address = dlsym(library, symbols[i].name);
        if (!address && symbols[i].required)
            return fail(err, ERROR_NO_COMPILER, "%s lacks %s; set KILN_NVRTC to a libnvrtc.so",
                        path, symbols[i].name);
        memcpy(symbols[i].slot, &address, sizeof address);
    }
    nvrtc.version(&nvrtc.major, &nvrtc.minor);
    nvrtc_runner.has_pch = nvrtc.pch_create_status && nvrtc.set_pch_heap_size &&
                           nvrtc.set_pch_heap_size(PCH_HEAP_SIZE) == NVRTC_OK;
    if (nvrtc_runner.has_pch) nvrtc_runner.built_in_header = find_built_in_header(builtins);
    return true;
}

/* Kiln's own options go first, where the caller's cannot take one as a value. */
static int choose_options(struct text_list given, enum pch_mode pch, const char **chosen) {
    int count = 0;
    bool has_own_cache = nvrtc.major * 100 + nvrtc.minor >= 1209;
    if (has_own_cache && !(options_traits(given) & OPTION_NO_CACHE)) chosen[count++] = "--no-cache";
    if (pch) {
        /* The message about making a PCH shows where the headers' part of the log ends. */
        chosen[count++] = pch == PCH_MODE_MAKE ? "--create-pch=" PCH_PATH : "--use-pch=" PCH_PATH;
        chosen[count++] = pch == PCH_MODE_MAKE ? "--pch-messages=true" : "--pch-messages=false";
        /* Instantiated early, a template would miss overloads that the source declares later. */
        chosen[count++] = "--instantiate-templates-in-pch=false";
    }
    /* NVRTC's own handling of precompiled headers serves stale code. */
    unsigned unwanted = nvrtc.pch_create_status ? OPTION_PCH : 0;
    return count + options_copy_without(given, unwanted, chosen + count);
}

static int create_program(const struct compile_request *request, void **ret_program) {
    struct text_list headers = request->headers, expressions = request->expressions;
    size_t count = headers.count / 2;
    const char **names = must(calloc(2 * count + 1, sizeof *names)), **texts = names + count;
    for (size_t i = 0; i < count; i++) {
        names[i] = list_next(&headers);
        texts[i] = list_next(&headers);
    }
    int status = nvrtc.create(ret_program, request->source, request->name, (int)count,
                              count ? texts : NULL, count ? names : NULL);
    free(names);
    while (status == NVRTC_OK && expressions.count)
        status = nvrtc.add_expression(*ret_program, list_next(&expressions));
    return status;
}

/* Outputs are fetched after a failure too: when ptxas refuses the PTX, the log's line numbers are
 * in it. */
static bool fetch_outputs(void *program, struct compilation *out) {
    for (int kind = 0; kind < CODE_KIND_COUNT; kind++)
        if (!output_getter_copy(&nvrtc.code[kind], program, &out->code[kind])) return false;
    return output_getter_copy(&nvrtc.log, program, &out->log);
}

static void advise(int status, const char *log, struct buffer *advice) {
    int archs[256], count = 0;
    if (status == NVRTC_OK || status == NVRTC_BAD_SOURCE) return;
    if (status != NVRTC_BAD_OPTION) buffer_append_string(advice, nvrtc.error_string(status));
    if (!strstr(log, "--gpu-architecture") || !nvrtc.arch_count || !nvrtc.archs ||
        nvrtc.arch_count(&count) != NVRTC_OK || count > (int)COUNT_OF(archs) ||
        nvrtc.archs(archs) != NVRTC_OK)
        return;
    text_append(advice, "with NVRTC %d.%d, use one of", nvrtc.major, nvrtc.minor);
    for (int i = 0; i < count; i++) text_append(advice, " sm_%d", archs[i]);
}

static uint32_t run(const struct compile_request *request, enum pch_mode pch,
                    struct compilation *ret) {
    const char **options =
        must(calloc((size_t)request->options.count + MAX_OWN_OPTIONS, sizeof *options));
    int option_count = choose_options(request->options, pch, options);
    void *program = NULL;
    int status = create_program(request, &program);
    if (status == NVRTC_OK) status = nvrtc.compile(program, option_count, options);
    for (struct text_list rest = request->expressions; status == NVRTC_OK && rest.count;) {
        const char *name = NULL;
        nvrtc.lowered_name(program, list_next(&rest), &name);
        list_add(&ret->lowered, name ? name : "");
    }
    if (ret->lowered.items.error) status = NVRTC_OUT_OF_MEMORY;
    if (program) {
        if (!fetch_outputs(program, ret)) status = NVRTC_OUT_OF_MEMORY;
        ret->pch_created = pch && nvrtc.pch_create_status(program) == NVRTC_OK;
        nvrtc.destroy(&program);
    }
    free(options);

    advise(status, buffer_string(&ret->log), &ret->advice);
    return (uint32_t)status;
}

struct runner nvrtc_runner = {.bind = bind_functions, .run = run};
