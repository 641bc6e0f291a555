#include "client/gpu/kernel.h"

#include <stdlib.h>

#include "base/text.h"
#include "client/lib/public.h"

/* An NVRTC that is older than the device knows one of these. The driver compiles the PTX. */
static const int virtual_archs[] = {121, 120, 110, 103, 100, 90, 89, 86, 80, 75};

/* For a call of libkiln. */
static bool check_status(kiln_status status, const kiln_error *lib_err, struct error *err) {
    if (status == KILN_OK) return true;
    return fail(err, (enum error_code)status, "%s", lib_err->text);
}

static bool compile_for_arch(const kiln_program *program, const char *expression, const char *arch,
                             kiln_result **ret_result, struct error *err) {
    kiln_program *copy;
    kiln_error lib_err;
    *ret_result = NULL;
    kiln_status status = kiln_program_copy(program, arch, &copy, &lib_err);
    if (status == KILN_OK)
        status = kiln_program_kernel(copy, expression, NULL, 0, ret_result, &lib_err);
    kiln_program_free(copy);
    return check_status(status, &lib_err, err);
}

/* A family is the devices of one major version. 10.1 is apart, and CUDA 13 calls it 11.0. */
static long family_of(long capability) {
    return capability == 101 ? 11 : capability / 10;
}

/* The plain name is the one that `kiln compile` takes for this GPU, so both find the same entries.
 * A program that is meant for this very device, as "sm_90a" or "compute_90", keeps its choice. So
 * does one for the device's family, as "sm_100f", whose code runs on every later member. */
static void choose_arch(const kiln_program *program, int capability, char *out, size_t capacity) {
    const char *own = kiln_program_arch(program), *number = strchr(own, '_');
    long wanted = number ? strtol(number + 1, NULL, 10) : 0;
    bool is_for_family = text_ends_with(own, "f") && family_of(wanted) == family_of(capability);
    bool is_for_earlier_member =
        is_for_family && wanted / 10 == capability / 10 && wanted < capability;
    if ((wanted == capability || is_for_earlier_member) && text_format(out, capacity, "%s", own))
        return;
    text_format(out, capacity, "sm_%d%s", capability, is_for_family ? "f" : "");
}

/* The best code that the program's NVRTC can make. Sets `*ret_result` as kiln_compile does. */
static bool compile_for_device(const kiln_program *program, const char *expression, int capability,
                               kiln_result **ret_result, struct error *err) {
    char arch[32];
    choose_arch(program, capability, arch, sizeof arch);
    bool ok = compile_for_arch(program, expression, arch, ret_result, err);
    /* If NVRTC refuses every architecture, some other option is at fault, and the first refusal
     * says which. */
    for (size_t i = 0; !ok && err->code == ERROR_OPTION && i < COUNT_OF(virtual_archs); i++) {
        if (virtual_archs[i] > capability) continue;
        kiln_result *result;
        struct error cause;
        text_format(arch, sizeof arch, "compute_%d", virtual_archs[i]);
        ok = compile_for_arch(program, expression, arch, &result, &cause);
        if (!ok && cause.code == ERROR_OPTION) {
            kiln_result_free(result);
            continue;
        }
        kiln_result_free(*ret_result);
        *ret_result = result;
        if (!ok) *err = cause;
    }
    return ok;
}

static kiln_kernel *kernel_new(const char *name, const char *const *arguments, size_t count,
                               struct error *err) {
    kiln_kernel *kernel = calloc_or_fail(sizeof *kernel, err);
    if (!kernel) return NULL;
    kernel->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    kernel->code = kernel->name = BUFFER_UP_TO(SIZE_MAX / 2);
    buffer_append_string(&kernel->name, name);
    for (size_t i = 0; i < count; i++)
        text_append(&kernel->name, "%s%s", i ? ", " : "<", arguments[i]);
    if (count) buffer_append_string(&kernel->name, ">");
    buffer_append(&kernel->name, "", 1);
    if (!kernel->name.error) return kernel;
    kiln_kernel_free(kernel);
    (void)fail_memory(err);
    return NULL;
}

static kiln_status return_kernel(kiln_kernel *kernel, bool ok, const struct error *cause,
                                 kiln_kernel **ret_kernel, kiln_error *err) {
    if (ok)
        *ret_kernel = kernel;
    else
        kiln_kernel_free(kernel);
    return public_status(ok, cause, err);
}

kiln_status kiln_kernel_create(const kiln_program *program, const char *name,
                               const char *const *arguments, size_t argument_count,
                               kiln_kernel **ret_kernel, kiln_error *err) {
    if (ret_kernel) *ret_kernel = NULL;
    if (!program || !name || !ret_kernel)
        return public_misuse(
            "kiln_kernel_create needs a program, a name and a place for its kernel", err);
    for (size_t i = 0; i < argument_count; i++)
        if (!arguments || !arguments[i]) return public_misuse("a template argument is NULL", err);
    struct error cause;
    kiln_error lib_err;
    kiln_kernel *kernel = kernel_new(name, arguments, argument_count, &cause);
    bool ok = kernel && check_status(kiln_program_copy(program, NULL, &kernel->program, &lib_err),
                                     &lib_err, &cause);
    return return_kernel(kernel, ok, &cause, ret_kernel, err);
}

kiln_status kiln_kernel_from_code(const void *code, size_t size, const char *symbol,
                                  kiln_kernel **ret_kernel, kiln_error *err) {
    if (ret_kernel) *ret_kernel = NULL;
    if (!code || !symbol || !ret_kernel)
        return public_misuse(
            "kiln_kernel_from_code needs code, a symbol and a place for its kernel", err);
    struct error cause;
    struct parameter_sizes parameter_sizes;
    kiln_kernel *kernel = kernel_new(symbol, NULL, 0, &cause);
    if (!kernel) return public_status(false, &cause, err);
    buffer_append(&kernel->code, code, size);
    buffer_append(&kernel->code, "", 1); /* the driver takes no length */
    bool ok = kernel->code.error ? fail_memory(&cause)
                                 : parameter_sizes_read(buffer_slice(&kernel->code), symbol,
                                                        &parameter_sizes, &cause);
    return return_kernel(kernel, ok, &cause, ret_kernel, err);
}

static bool load_module(struct loaded_kernel *loaded, const void *code, struct error *err) {
    cu_result result = driver.cuModuleLoadData(&loaded->module, code);
    if (driver_check(result, "cuModuleLoadData", err)) return true;
    int version;
    if ((result == DRIVER_INVALID_IMAGE || result == DRIVER_PTX_TOO_NEW) &&
        !driver.cuDriverGetVersion(&version))
        error_set(err, ERROR_GPU,
                  "%s; the driver is for CUDA %d.%d, so the compiler may be too new", err->text,
                  version / 1000, version % 1000 / 10);
    return false;
}

/* Getting the function loads it, even where the driver is lazy, so no launch has to. */
static bool load_function(struct loaded_kernel *loaded, struct slice code, const char *symbol,
                          struct error *err) {
    if (!parameter_sizes_read(code, symbol, &loaded->parameter_sizes, err) ||
        !load_module(loaded, code.at, err))
        return false;
    int allowed = 0;
    bool ok = CU(err, cuModuleGetFunction, &loaded->function, loaded->module, symbol) &&
              CU(err, cuFuncGetAttribute, &allowed, FUNCTION_MAX_DYNAMIC_SHARED, loaded->function);
    loaded->shared_allowed = (size_t)allowed;
    if (!ok) driver.cuModuleUnload(loaded->module);
    return ok;
}

static bool compile_and_load(const kiln_kernel *kernel, struct loaded_kernel *loaded,
                             kiln_result **ret_result, struct error *err) {
    if (!kernel->program)
        return load_function(loaded, buffer_slice(&kernel->code), kernel_name(kernel), err);
    if (!compile_for_device(kernel->program, kernel_name(kernel), loaded->device->capability,
                            ret_result, err))
        return false;
    struct slice code;
    code.at = kiln_result_code(*ret_result, KILN_CUBIN, &code.size);
    if (!code.at) code.at = kiln_result_code(*ret_result, KILN_PTX, &code.size);
    if (!code.at)
        return fail(err, ERROR_INVALID,
                    "its options give no cubin or PTX; link it, and use kiln_kernel_from_code");
    return load_function(loaded, code, kiln_result_lowered(*ret_result, 0), err);
}

struct loaded_kernel *kernel_load(kiln_kernel *kernel, struct device *device,
                                  kiln_result **ret_result, struct error *err) {
    struct loaded_kernel *loaded = kernel->on[device->ordinal];
    if (loaded) return loaded;
    kiln_result *result = NULL;
    pthread_mutex_lock(&kernel->lock);
    if (!kernel->on[device->ordinal] && (loaded = calloc_or_fail(sizeof *loaded, err))) {
        loaded->device = device;
        if (compile_and_load(kernel, loaded, &result, err))
            kernel->on[device->ordinal] = loaded;
        else
            free(loaded);
    }
    loaded = kernel->on[device->ordinal];
    pthread_mutex_unlock(&kernel->lock);
    if (ret_result)
        *ret_result = result;
    else
        kiln_result_free(result);
    return loaded;
}

static struct loaded_kernel *prepare(kiln_kernel *kernel, kiln_result **ret_result,
                                     struct error *err) {
    struct device_scope scope;
    struct loaded_kernel *loaded = NULL;
    if (device_enter(KILN_CURRENT_DEVICE, &scope, err))
        loaded = kernel_load(kernel, scope.device, ret_result, err);
    device_leave(&scope);
    if (!loaded) error_prefix(err, "cannot prepare %.200s", kernel_name(kernel));
    return loaded;
}

kiln_status kiln_kernel_prepare(kiln_kernel *kernel, kiln_result **ret_result, kiln_error *err) {
    if (ret_result) *ret_result = NULL;
    if (!kernel) return public_misuse("kiln_kernel_prepare needs a kernel", err);
    struct error cause;
    return public_status(prepare(kernel, ret_result, &cause), &cause, err);
}

kiln_status kiln_kernel_handles(kiln_kernel *kernel, cu_function *ret_function,
                                cu_module *ret_module, kiln_error *err) {
    if (ret_function) *ret_function = NULL;
    if (ret_module) *ret_module = NULL;
    if (!kernel || (!ret_function && !ret_module))
        return public_misuse("kiln_kernel_handles needs a kernel and a place for a handle", err);
    struct error cause;
    const struct loaded_kernel *loaded = prepare(kernel, NULL, &cause);
    if (loaded && ret_function) *ret_function = loaded->function;
    if (loaded && ret_module) *ret_module = loaded->module;
    return public_status(loaded, &cause, err);
}

void kiln_kernel_free(kiln_kernel *kernel) {
    if (!kernel) return;
    for (size_t i = 0; i < MAX_DEVICES; i++) {
        struct loaded_kernel *loaded = kernel->on[i];
        struct device_scope scope;
        if (loaded && device_enter_idle(loaded->device, &scope)) {
            driver.cuModuleUnload(loaded->module);
            device_leave(&scope);
        }
        free(loaded);
    }
    kiln_program_free(kernel->program);
    buffer_free(&kernel->code);
    buffer_free(&kernel->name);
    free(kernel);
}
