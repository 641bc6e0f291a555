#include "daemon/worker/tools/runner.h"

#include <dlfcn.h>
#include <string.h>

#include "base/text.h"
#include "daemon/worker/tools/fixed_address.h"
#include "proto/exec_context.h"
#include "proto/limits.h"

/* A library is identified after it is loaded, so that a file replaced since the client looked
 * cannot pass. */
static void *load(const char *path, uint64_t end, uint64_t *ret_address, struct build_id *ret_id,
                  struct error *err) {
    void *library = dlopen_below(path, end, ret_address);
    if (library && elf_identify(path, ret_id, NULL, err)) return library;
    const char *cause = library ? err->text : dlerror();
    if (cause && strstr(cause, "failed to map segment") &&
        exec_context_memory_limit() != UINT64_MAX)
        error_set(err, ERROR_MEMORY, "there is too little memory to load the compiler: %s", cause);
    else
        error_set(err, ERROR_NO_COMPILER,
                  "cannot load the compiler: %s; reinstall it or name another", cause);
    return NULL;
}

bool runner_load(const struct runner *runner, const struct compiler_name *name,
                 uint64_t *ret_placement, struct error *err) {
    /* NVRTC opens its builtins by bare name, which finds the copy that is already loaded. */
    struct build_id builtins_id = {0}, library_id;
    uint64_t addresses[2] = {0};
    void *builtins = NULL;
    if (*name->builtins) {
        builtins = load(name->builtins, FIXED_BUILTINS_END, &addresses[0], &builtins_id, err);
        if (!builtins) return false;
    }
    void *library = load(name->library, FIXED_LIBRARY_END, &addresses[1], &library_id, err);
    if (!library) return false;
    *ret_placement = addresses[0] && addresses[1]
                         ? text_hash_bytes(TEXT_HASH_START, addresses, sizeof addresses)
                         : 0;

    char identity[2 * sizeof(struct build_id)];
    text_format(identity, sizeof identity, "%s+%s", library_id.hex, builtins_id.hex);
    if (text_equals(identity, name->identity))
        return runner->bind(library, builtins, name->library, err);
    return fail(err, ERROR_NO_COMPILER,
                "the daemon's %s is not the build that the client saw; it was replaced, or the two "
                "see different files",
                name->library);
}

/* An output that is absent has size 0 or 1, or its getter fails. */
bool output_getter_copy(const struct output_getter *getter, void *handle, struct buffer *out) {
    size_t size = 0;
    if (!getter->size || !getter->copy || getter->size(handle, &size) != 0 || size <= 1)
        return true;
    /* nvJitLink may write a NUL that the size omits, or count one that it does not write. */
    uint8_t *bytes = buffer_reserve(out, size + 1);
    if (!bytes) return false;
    bytes[size - 1] = '\0';
    if (getter->copy(handle, (char *)bytes) != 0) return false;
    out->size += size;
    return true;
}

void compilation_point_to_log(struct compilation *compilation) {
    struct outputs *outputs = &compilation->outputs;
    outputs->log = buffer_string(&compilation->log);
    size_t counted = *outputs->log ? compilation->log.size - 1 : 0;
    outputs->log_excess = counted - strnlen(outputs->log, counted);
}

void runner_run(const struct runner *runner, const struct compile_request *request,
                enum pch_mode pch, struct compilation *result) {
    compilation_free(result);
    *result = (struct compilation){.log = BUFFER_UP_TO(LIMIT_RESULT),
                                   .advice = BUFFER_UP_TO(4 * KIB),
                                   .lowered = LIST_BUILDER_UP_TO(LIMIT_RESULT)};
    for (int kind = 0; kind < CODE_KIND_COUNT; kind++)
        result->code[kind] = BUFFER_UP_TO(LIMIT_RESULT);

    struct outputs *outputs = &result->outputs;
    outputs->status = runner->run(request, pch, result);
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
