#include "client/gpu/device.h"

#include <kiln_gpu.h>
#include <pthread.h>
#include <stdatomic.h>

#include "client/lib/public.h"

static struct device devices[MAX_DEVICES];
static int device_count;
static struct error why_no_devices;

static atomic_bool is_used;
static bool is_forked_child;
static _Thread_local bool is_forbidden;

static void note_fork(void) {
    is_forked_child = is_used;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, note_fork);
}

bool caller_is_allowed(struct error *err) {
    if (is_forked_child)
        return fail(err, ERROR_NO_GPU,
                    "CUDA does not survive a fork; fork before using a device or buffer, or exec");
    if (is_forbidden)
        return fail(err, ERROR_INVALID, "a function that a kernel calls cannot use CUDA");
    if (!is_used) is_used = true; /* a store on every call would bounce the cache line */
    return true;
}

void caller_forbid_this_thread(void) {
    is_forbidden = true;
}

static bool query_device(struct device *device, struct error *err) {
    int major, minor;
    if (!CU(err, cuDeviceGet, &device->handle, device->ordinal) ||
        !CU(err, cuDeviceGetAttribute, &major, DEVICE_MAJOR, device->handle) ||
        !CU(err, cuDeviceGetAttribute, &minor, DEVICE_MINOR, device->handle))
        return false;
    device->capability = 10 * major + minor;
    return true;
}

static void list_devices(void) {
    int count, known = 0;
    if (!driver_open(&why_no_devices) || !CU(&why_no_devices, cuDeviceGetCount, &count)) return;
    for (; known < count && known < MAX_DEVICES; known++) {
        devices[known].ordinal = known;
        if (!query_device(&devices[known], &why_no_devices)) return;
    }
    device_count = known;
    error_set(&why_no_devices, ERROR_NO_GPU, "the NVIDIA driver has no GPU");
}

static bool has_devices(struct error *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!caller_is_allowed(err)) return false;
    pthread_once(&once, list_devices);
    if (device_count) return true;
    return fail(err, ERROR_NO_GPU, "%s", why_no_devices.text);
}

static struct device *device_of(cu_context current, struct error *err) {
    if (!current) return &devices[0];
    for (int i = 0; i < device_count; i++)
        if (devices[i].context == current) return &devices[i];
    cu_device handle;
    if (!CU(err, cuCtxGetDevice, &handle)) return NULL;
    for (int i = 0; i < device_count; i++)
        if (devices[i].handle == handle) return &devices[i];
    error_set(err, ERROR_LIMIT, "only the first %d devices can be used", MAX_DEVICES);
    return NULL;
}

static struct device *find_device(int ordinal, cu_context *ret_current, struct error *err) {
    if (!has_devices(err) || !CU(err, cuCtxGetCurrent, ret_current)) return NULL;
    if (ordinal == KILN_CURRENT_DEVICE) return device_of(*ret_current, err);
    if (ordinal >= 0 && ordinal < device_count) return &devices[ordinal];
    error_set(err, ERROR_INVALID, "there is no device %d; the last is %d", ordinal,
              device_count - 1);
    return NULL;
}

static bool retain_context(struct device *device, struct error *err) {
    cu_context context, popped;
    if (!CU(err, cuDevicePrimaryCtxRetain, &context, device->handle) ||
        !CU(err, cuCtxPushCurrent, context))
        return false;
    bool ok = CU(err, cuStreamCreate, &device->copy_stream, STREAM_NON_BLOCKING);
    driver.cuCtxPopCurrent(&popped);
    if (ok) device->context = context;
    return ok;
}

static bool ensure_context(struct device *device, struct error *err) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (device->context) return true;
    pthread_mutex_lock(&lock);
    bool ok = device->context || retain_context(device, err);
    pthread_mutex_unlock(&lock);
    return ok;
}

bool device_enter(int ordinal, struct device_scope *ret_scope, struct error *err) {
    cu_context current;
    struct device *device = find_device(ordinal, &current, err);
    *ret_scope = (struct device_scope){.device = device};
    if (!device || !ensure_context(device, err)) return false;
    if (current == device->context) return true;
    ret_scope->pushed = CU(err, cuCtxPushCurrent, device->context);
    return ret_scope->pushed;
}

void device_leave(const struct device_scope *scope) {
    cu_context popped;
    if (scope->pushed) driver.cuCtxPopCurrent(&popped);
}

bool device_enter_idle(const struct device *device, struct device_scope *ret_scope) {
    struct error ignored;
    if (!device_enter(device->ordinal, ret_scope, &ignored)) return false;
    driver.cuCtxSynchronize();
    return true;
}

struct device *device_owning(cu_address address, struct error *err) {
    struct device_scope scope;
    int ordinal;
    if (!device_enter(KILN_CURRENT_DEVICE, &scope, err)) return NULL;
    cu_result result = driver.cuPointerGetAttribute(&ordinal, POINTER_DEVICE, address);
    device_leave(&scope);
    if (result != DRIVER_INVALID_VALUE && !driver_check(result, "cuPointerGetAttribute", err))
        return NULL;
    if (!result && ordinal >= 0 && ordinal < device_count)
        return ensure_context(&devices[ordinal], err) ? &devices[ordinal] : NULL;
    error_set(err, ERROR_INVALID, "%#llx is not an address on a device", address);
    return NULL;
}

kiln_status kiln_device_count(int *ret_count, kiln_error *err) {
    if (!ret_count) return public_misuse("kiln_device_count needs a place for its count", err);
    struct error cause;
    *ret_count = has_devices(&cause) ? device_count : 0;
    return public_status(*ret_count, &cause, err);
}

kiln_status kiln_device_capability(int device, int *ret_capability, kiln_error *err) {
    if (!ret_capability)
        return public_misuse("kiln_device_capability needs a place for its answer", err);
    struct error cause;
    cu_context current;
    const struct device *found = find_device(device, &current, &cause);
    *ret_capability = found ? found->capability : 0;
    return public_status(found, &cause, err);
}

kiln_status kiln_device_select(int device, kiln_error *err) {
    struct error cause;
    cu_context current;
    struct device *found = find_device(device, &current, &cause);
    bool ok = found && ensure_context(found, &cause) && CU(&cause, cuCtxSetCurrent, found->context);
    return public_status(ok, &cause, err);
}
