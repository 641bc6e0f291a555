/* The devices, and their primary contexts, which are retained on first use and never released. */
#pragma once

#include "client/gpu/driver.h"

#define MAX_DEVICES 64

struct device {
    int ordinal, capability;
    cu_device handle;
    _Atomic(cu_context) context;
    cu_stream copy_stream; /* non-blocking, for copies that depend on no other work */
};

/* Makes a device's context current for a while, and then the thread's own again. */
struct device_scope {
    struct device *device;
    bool pushed;
};

/* Refuses a forked child, and the thread that answers kernels. Either would deadlock in the driver,
 * so this check comes before any lock is taken. */
bool caller_is_allowed(struct error *err);
void caller_forbid_this_thread(void);

/* `ordinal` may be KILN_CURRENT_DEVICE. Leaving does nothing if the entry failed. */
bool device_enter(int ordinal, struct device_scope *ret_scope, struct error *err);
void device_leave(const struct device_scope *scope);

/* For freeing, which cannot fail: enters, and waits until the device is idle. */
bool device_enter_idle(const struct device *device, struct device_scope *ret_scope);

struct device *device_owning(cu_address address, struct error *err);
