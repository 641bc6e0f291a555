/* Modules, and launching their kernels. */
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/gpu/driver/internal.h"

#define MAX_THREADS 1024
#define USUAL_SHARED (48 * KIB)

/* What TEST_DRIVER_VERSION can compile. */
#define NEWEST_PTX 9.05

struct CUfunc_st {
    CUmodule module;
    const struct cpu_kernel *cpu_kernel;
    size_t shared_allowed, queued;
};

/* Kiln takes one function from each. */
struct CUmod_st {
    CUcontext context;
    char target[16];
    struct CUfunc_st function;
    size_t size;
    char image[];
};

/* A cubin runs on its major version, from its minor up. */
static CUresult inspect_cubin(const void *image, char target[16], size_t *ret_size) {
    Elf64_Ehdr header;
    memcpy(&header, image, sizeof header);
    int own = current_context()->capability;
    int wanted = (int)(header.e_flags >> (header.e_ident[EI_ABIVERSION] >= 8 ? 8 : 0) & 0xff);
    snprintf(target, 16, "sm_%d", wanted);
    *ret_size = header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr);
    return wanted / 10 == own / 10 && wanted <= own ? CUDA_SUCCESS : CUDA_ERROR_NO_BINARY_FOR_GPU;
}

static CUresult inspect_ptx(const char *image, char target[16], size_t *ret_size) {
    const char *version = strstr(image, ".version "), *arch = strstr(image, ".target sm_");
    if (!version || !arch) return CUDA_ERROR_INVALID_IMAGE;
    if (strtod(version + strlen(".version "), NULL) > NEWEST_PTX && !getenv("TEST_DRIVER_ANY_PTX"))
        return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
    uint8_t wanted = (uint8_t)strtol(arch + strlen(".target sm_"), NULL, 10);
    snprintf(target, 16, "compute_%d", wanted);
    *ret_size = strlen(image);
    return wanted <= current_context()->capability ? CUDA_SUCCESS : CUDA_ERROR_NO_BINARY_FOR_GPU;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    ENTER(true);
    struct CUmod_st head = {.context = current_context()};
    CUresult result = strncmp(image, ELFMAG, SELFMAG) == 0
                          ? inspect_cubin(image, head.target, &head.size)
                          : inspect_ptx(image, head.target, &head.size);
    if (result) return result;
    *module = memcpy(new_object(sizeof head + head.size), &head, sizeof head);
    memcpy((*module)->image, image, head.size);
    counts.loads++;
    counts.modules++;
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
    ENTER(false);
    REQUIRE(module->context == current_context() && !module->function.queued);
    free(module);
    counts.modules--;
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *symbol) {
    ENTER(true);
    REQUIRE(!module->function.module);
    if (!memmem(module->image, module->size, symbol, strlen(symbol))) return CUDA_ERROR_NOT_FOUND;
    module->function = (struct CUfunc_st){module, cpu_kernel_named(symbol), USUAL_SHARED, 0};
    *function = &module->function;
    return CUDA_SUCCESS;
}

CUresult cuFuncGetModule(CUmodule *module, CUfunction function) {
    ENTER(false);
    *module = function->module;
    return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function) {
    ENTER(true);
    REQUIRE(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
    *value = (int)function->shared_allowed;
    return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
    ENTER(true);
    REQUIRE(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
    if ((size_t)value > TEST_DRIVER_MOST_SHARED) return CUDA_ERROR_INVALID_VALUE;
    function->shared_allowed = (size_t)value;
    return CUDA_SUCCESS;
}

/* Its answer depends on the shared memory, so that a stale one shows. */
CUresult cuOccupancyMaxPotentialBlockSize(int *blocks, int *threads, CUfunction function,
                                          CUoccupancyB2DSize shared_of, size_t shared_bytes,
                                          int most_threads) {
    ENTER(true);
    REQUIRE(!shared_of && !most_threads);
    counts.occupancy_questions++;
    *blocks = 1;
    *threads = shared_bytes ? 1024 : 768;
    if (shared_bytes > function->shared_allowed) *threads = 0;
    return CUDA_SUCCESS;
}

struct pending_launch {
    CUfunction function;
    unsigned lanes;
    union parameter parameters[MAX_CPU_KERNEL_PARAMETERS];
};

static void translate(void *pointer, CUcontext context) {
    CUdeviceptr address;
    memcpy(&address, pointer, sizeof address);
    void *bytes = address ? memory_at(address, 0, context) : NULL;
    memcpy(pointer, &bytes, sizeof bytes);
}

static CUresult run_launch(void *data) {
    struct pending_launch *launch = data;
    const struct cpu_kernel *cpu_kernel = launch->function->cpu_kernel;
    CUcontext context = launch->function->module->context;
    launch->function->queued--;
    if (!cpu_kernel || context->fault) return CUDA_SUCCESS;
    for (size_t i = 0; cpu_kernel->layout[i]; i++) {
        unsigned char *bytes = launch->parameters[i].bytes;
        if (cpu_kernel->layout[i] == 'p' || cpu_kernel->layout[i] == 'P') translate(bytes, context);
        if (cpu_kernel->layout[i] == 'P') translate(bytes + sizeof(void *), context);
    }
    return cpu_kernel_run(cpu_kernel, launch->parameters, launch->lanes);
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **parameters, void **extra) {
    ENTER(true);
    REQUIRE(function->module->context == current_context() && !extra);
    uint64_t threads = (uint64_t)block_x * block_y * block_z;
    if (!grid_x || !grid_y || !grid_z || !threads || threads > MAX_THREADS ||
        shared_bytes > function->shared_allowed)
        return CUDA_ERROR_INVALID_VALUE;
    struct pending_launch launch = {function, .lanes = grid_x * block_x};
    const char *layout = function->cpu_kernel ? function->cpu_kernel->layout : "";
    for (size_t i = 0; layout[i]; i++) {
        size_t size = layout[i] == '4' ? 4 : 8;
        if (layout[i] == 'P') size = sizeof *launch.parameters;
        memcpy(&launch.parameters[i], parameters[i], size);
    }
    stream_put(stream, run_launch, &launch, sizeof launch);
    function->queued++;
    counts.launches++;
    counts.last_launch = (struct last_launch){{grid_x, grid_y, grid_z},
                                              {block_x, block_y, block_z},
                                              shared_bytes,
                                              .device = current_context()->ordinal};
    memcpy(counts.last_launch.target, function->module->target, sizeof function->module->target);
    return CUDA_SUCCESS;
}
