/* A launch is checked whole before anything is copied, and marks its buffers written only once the
 * driver has taken it. All that it needs is on the stack. */
#include <inttypes.h>
#include <limits.h>

#include "base/text.h"
#include "client/gpu/handles.h"
#include "client/gpu/host.h"
#include "client/gpu/kernel.h"
#include "client/lib/public.h"

_Static_assert(MAX_PARAMETERS <= MAX_LOCKED_VIEWS, "each parameter may be a buffer");

static const struct public_struct shape_type = {
    .name = "shape", .initializer = "KILN_SHAPE_INIT", .size = sizeof(kiln_shape)};

struct launch {
    kiln_shape shape;
    struct device *device;
    struct loaded_kernel *loaded;
    void *parameters[MAX_PARAMETERS];
    struct view_set locked;
    struct {
        kiln_access access;
        cu_address address;
    } buffers[MAX_LOCKED_VIEWS];
};

static bool bind(struct launch *launch, size_t index, const kiln_argument *argument,
                 struct error *err) {
    const void *value = argument->at;
    size_t size = argument->size, wanted = launch->loaded->parameter_sizes.sizes[index];
    if (argument->kind == KILN_ARGUMENT_HOST) {
        if (!(value = host_port(value, launch->device, err))) return false;
        size = sizeof(kiln_port);
    } else if (!value || argument->kind < KILN_READ || argument->kind > KILN_ARGUMENT_VALUE) {
        return fail(err, ERROR_INVALID,
                    "arguments[%zu] is not from KILN_VALUE, KILN_BUFFER or KILN_HOST", index);
    } else if (argument->kind != KILN_ARGUMENT_VALUE) {
        size_t slot = launch->locked.count++;
        launch->locked.ids[slot] = ((const kiln_buffer *)value)->id;
        launch->buffers[slot].access = argument->kind;
        value = &launch->buffers[slot].address;
        size = sizeof(cu_address);
    }
    launch->parameters[index] = (void *)value;
    if (size == wanted) return true;
    return fail(err, ERROR_INVALID, "arguments[%zu] has %zu byte%s, but its parameter has %zu",
                index, size, text_plural(size), wanted);
}

static bool bind_all(struct launch *launch, const kiln_argument *arguments, size_t count,
                     struct error *err) {
    size_t wanted = launch->loaded->parameter_sizes.count;
    if (count != wanted)
        return fail(err, ERROR_INVALID, "it takes %zu argument%s, not %zu", wanted,
                    text_plural(wanted), count);
    launch->locked.count = 0;
    for (size_t i = 0; i < count; i++)
        if (!bind(launch, i, &arguments[i], err)) return false;
    return true;
}

/* Asks for the limit first, so as not to lower one that was set through kiln_kernel_handles. */
static bool raise_shared_limit(struct loaded_kernel *loaded, size_t bytes, struct error *err) {
    int allowed;
    if (!CU(err, cuFuncGetAttribute, &allowed, FUNCTION_MAX_DYNAMIC_SHARED, loaded->function))
        return false;
    cu_result result = bytes > INT_MAX ? DRIVER_INVALID_VALUE : 0;
    if (!result && (int)bytes > allowed)
        result =
            driver.cuFuncSetAttribute(loaded->function, FUNCTION_MAX_DYNAMIC_SHARED, (int)bytes);
    if (!result) loaded->shared_allowed = bytes;
    if (result != DRIVER_INVALID_VALUE) return driver_check(result, "cuFuncSetAttribute", err);
    return fail(err, ERROR_LIMIT, "device %d does not give a block %zu bytes of shared memory",
                loaded->device->ordinal, bytes);
}

/* A kernel gets over 48 KiB only if the driver is told that it needs that much. */
static bool allow_shared(kiln_kernel *kernel, struct loaded_kernel *loaded, size_t bytes,
                         struct error *err) {
    if (bytes <= loaded->shared_allowed) return true;
    pthread_mutex_lock(&kernel->lock);
    bool ok = bytes <= loaded->shared_allowed || raise_shared_limit(loaded, bytes, err);
    pthread_mutex_unlock(&kernel->lock);
    return ok;
}

static bool best_block(struct loaded_kernel *loaded, uint32_t shared_bytes, uint32_t *ret_threads,
                       struct error *err) {
    uint64_t known = loaded->best_block;
    if (!known || known >> 32 != shared_bytes) {
        int blocks, threads;
        if (!CU(err, cuOccupancyMaxPotentialBlockSize, &blocks, &threads, loaded->function, NULL,
                shared_bytes, 0))
            return false;
        if (threads <= 0) return fail(err, ERROR_LIMIT, "no block of it fits on the device");
        loaded->best_block = known = (uint64_t)shared_bytes << 32 | (uint32_t)threads;
    }
    *ret_threads = (uint32_t)known;
    return true;
}

static bool default_to_one(uint32_t sizes[3], const char *name, struct error *err) {
    if (!sizes[0] && (sizes[1] || sizes[2]))
        return fail(err, ERROR_INVALID, "the shape's %s has no first size", name);
    if (!sizes[1]) sizes[1] = 1;
    if (!sizes[2]) sizes[2] = 1;
    return true;
}

static bool complete_shape(struct launch *launch, struct error *err) {
    kiln_shape *shape = &launch->shape;
    uint32_t *block = shape->block;
    if (!default_to_one(shape->grid, "grid", err) || !default_to_one(block, "block", err))
        return false;
    if (!block[0] && !best_block(launch->loaded, (uint32_t)shape->shared_bytes, block, err))
        return false;
    if (!shape->threads) return true;
    if (shape->grid[0]) return fail(err, ERROR_INVALID, "the shape has both a grid and threads");
    /* In steps, since the product of wrong sizes could wrap to zero. */
    uint64_t blocks = (shape->threads - 1) / block[0];
    if (block[1] > 1 || block[2] > 1) blocks /= (uint64_t)block[1] * block[2];
    blocks++;
    shape->grid[0] = (uint32_t)blocks;
    if (blocks <= INT32_MAX) return true;
    return fail(err, ERROR_LIMIT, "%" PRIu64 " threads need too many blocks", shape->threads);
}

/* Also sets the addresses, which are only valid if this returns true. */
static bool buffers_are_ready(struct launch *launch, struct gpu_stream stream) {
    for (size_t i = 0; i < launch->locked.count; i++) {
        const struct view *view = launch->locked.views[i];
        const struct storage *storage = &view->allocation->storage;
        if (!storage_is_ready(storage, launch->buffers[i].access, launch->device, stream))
            return false;
        launch->buffers[i].address = storage->address + view->span.begin;
    }
    return true;
}

static bool prepare_buffers(struct launch *launch, struct gpu_stream stream, struct error *err) {
    const struct view_set *locked = &launch->locked;
    for (size_t i = 0; i < locked->count; i++)
        if (!storage_can_move(&locked->views[i]->allocation->storage, launch->device, err))
            return false;
    for (size_t i = 0; i < locked->count; i++) {
        const struct view *view = locked->views[i];
        struct storage *storage = &view->allocation->storage;
        if (!storage_prepare(storage, view->span, launch->buffers[i].access, locked->count,
                             launch->device, stream, err))
            return false;
        launch->buffers[i].address = storage->address + view->span.begin;
    }
    return true;
}

static bool start(struct launch *launch, struct error *err) {
    const kiln_shape *shape = &launch->shape;
    const struct view_set *locked = &launch->locked;
    struct gpu_stream stream = stream_of(shape->stream);
    bool were_ready = buffers_are_ready(launch, stream);
    if (!were_ready && !prepare_buffers(launch, stream, err)) return false;
    if (!CU(err, cuLaunchKernel, launch->loaded->function, shape->grid[0], shape->grid[1],
            shape->grid[2], shape->block[0], shape->block[1], shape->block[2],
            (unsigned)shape->shared_bytes, stream.handle, launch->parameters, NULL)) {
        error_prefix(err, "with %ux%ux%u blocks of %ux%ux%u threads", shape->grid[0],
                     shape->grid[1], shape->grid[2], shape->block[0], shape->block[1],
                     shape->block[2]);
        return false;
    }
    for (size_t i = 0; !were_ready && i < locked->count; i++)
        if (launch->buffers[i].access & KILN_WRITE)
            storage_note_device_write(&locked->views[i]->allocation->storage,
                                      locked->views[i]->span);
    return true;
}

static bool launch_on(struct launch *launch, kiln_kernel *kernel, const kiln_argument *arguments,
                      size_t count, struct error *err) {
    if (!(launch->loaded = kernel_load(kernel, launch->device, NULL, err)) ||
        !bind_all(launch, arguments, count, err) ||
        !allow_shared(kernel, launch->loaded, launch->shape.shared_bytes, err) ||
        !complete_shape(launch, err) || !view_set_lock(&launch->locked, err))
        return false;
    bool ok = !launch->shape.grid[0] || start(launch, err);
    view_set_unlock(&launch->locked);
    return ok;
}

kiln_status kiln_launch(kiln_kernel *kernel, const kiln_shape *shape,
                        const kiln_argument *arguments, size_t argument_count, kiln_error *err) {
    if (!kernel || (argument_count && !arguments))
        return public_misuse("kiln_launch needs a kernel and its arguments", err);
    struct launch launch;
    struct error cause;
    struct device_scope scope = {0};
    bool ok = public_import(&shape_type, shape, &launch.shape, &cause) &&
              device_enter(KILN_CURRENT_DEVICE, &scope, &cause);
    launch.device = scope.device;
    if (ok) ok = launch_on(&launch, kernel, arguments, argument_count, &cause);
    device_leave(&scope);
    if (ok) return KILN_OK;
    error_prefix(&cause, "cannot launch %.200s", kernel_name(kernel));
    return public_status(false, &cause, err);
}
