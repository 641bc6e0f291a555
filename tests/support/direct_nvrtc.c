#include "tests/support/direct_nvrtc.h"

#include <assert.h>
#include <dlfcn.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "base/fs.h"
#include "base/log.h"
#include "base/text.h"

#define MAX_OPTIONS 32

#define CALL(name, ...) ((int (*)(__VA_ARGS__))find_function(nvrtc, name))

static void *find_function(void *nvrtc, const char *name) {
    void *function = dlsym(nvrtc, name);
    assert(function);
    return function;
}

static void *load(const char *library) {
    void *nvrtc = dlopen(library, RTLD_NOW | RTLD_NOLOAD);
    if (nvrtc) return nvrtc;
    char pattern[PATH_MAX];
    glob_t builtins;
    if (path_beside(library, "libnvrtc-builtins.so.*.*", pattern) &&
        glob(pattern, 0, NULL, &builtins) == 0) {
        dlopen(builtins.gl_pathv[0], RTLD_NOW);
        globfree(&builtins);
    }
    /* With a driver, NVRTC 12.9 and later would answer from a cache of their own. */
    setenv("CUDA_CACHE_DISABLE", "1", 1);
    nvrtc = dlopen(library, RTLD_NOW);
    if (!nvrtc) log_line("%s", dlerror());
    assert(nvrtc);
    return nvrtc;
}

static char *fetch(void *nvrtc, void *program, const char *getter, size_t *ret_size) {
    char sizer[64];
    text_format(sizer, sizeof sizer, "%sSize", getter);
    /* Only 13.2 and later have the getters of Tile IR. */
    if (!dlsym(nvrtc, sizer) || CALL(sizer, void *, size_t *)(program, ret_size) != 0 ||
        *ret_size <= 1)
        *ret_size = 0;
    char *bytes = must(calloc(1, *ret_size + 1));
    if (*ret_size) CALL(getter, void *, char *)(program, bytes);
    return bytes;
}

static void *create(void *nvrtc, const kiln_source *source) {
    const char **names = must(calloc(2 * source->header_count + 1, sizeof *names));
    const char **texts = names + source->header_count;
    for (size_t i = 0; i < source->header_count; i++) {
        names[i] = source->headers[i].name;
        texts[i] = source->headers[i].text;
    }
    void *program = NULL;
    CALL("nvrtcCreateProgram", void **, const char *, const char *, int, const char **,
         const char **)
    (&program, source->text, source->name, (int)source->header_count, texts, names);
    free(names);
    assert(program);
    return program;
}

struct direct_result direct_compile(const char *library, const kiln_source *source,
                                    const char *const *expressions, size_t expression_count) {
    static const char *const getters[] = {"nvrtcGetCUBIN", "nvrtcGetPTX", "nvrtcGetLTOIR",
                                          "nvrtcGetOptiXIR", "nvrtcGetTileIR"};
    assert(source->option_count < MAX_OPTIONS && expression_count <= DIRECT_EXPRESSIONS);
    void *nvrtc = load(library), *program = create(nvrtc, source);
    for (size_t i = 0; i < expression_count; i++)
        CALL("nvrtcAddNameExpression", void *, const char *)(program, expressions[i]);

    char arch[64];
    const char *options[MAX_OPTIONS];
    int count = 0;
    if (source->arch && text_format(arch, sizeof arch, "--gpu-architecture=%s", source->arch))
        options[count++] = arch;
    for (size_t i = 0; i < source->option_count; i++) options[count++] = source->options[i];

    struct direct_result result = {
        .status = CALL("nvrtcCompileProgram", void *, int, const char **)(program, count, options)};
    result.log = fetch(nvrtc, program, "nvrtcGetProgramLog", &(size_t){0});
    for (size_t i = 0; i < COUNT_OF(getters); i++)
        result.code[i].at = fetch(nvrtc, program, getters[i], &result.code[i].size);
    for (size_t i = 0; result.status == 0 && i < expression_count; i++) {
        const char *name = "";
        CALL("nvrtcGetLoweredName", void *, const char *, const char **)
        (program, expressions[i], &name);
        result.lowered[i] = must(strdup(name));
    }
    CALL("nvrtcDestroyProgram", void **)(&program);
    return result;
}

void direct_free(struct direct_result *result) {
    free(result->log);
    for (size_t i = 0; i < DIRECT_EXPRESSIONS; i++) free(result->lowered[i]);
    for (size_t i = 0; i < COUNT_OF(result->code); i++) free(result->code[i].at);
}
