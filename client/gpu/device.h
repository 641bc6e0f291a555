/* The devices, and their primary contexts, which are retained on first use and never released. */
#pragma once

#include "client/gpu/driver.h"

#define MAX_DEVICES 64

struct device {
    int ordinal, capability;
    cu_device handle;
    _Atomic(cu_context) context;
    cu_stream copy_stream; /* our own, for copies that depend on nothing; it waits for no other */
};

/* A stay in a device's context, after which the thread's own is current again. */
struct device_scope {
    struct device *device;
    bool pushed;
};

/* `ordinal` may be KILN_CURRENT_DEVICE. Leave only after a success. */
bool device_enter(int ordinal, struct device_scope *ret_scope, struct error *err);
void device_leave(const struct device_scope *scope);

/* For freeing, which cannot fail: enters, and waits until nothing there is running. */
bool device_enter_idle(const struct device *device, struct device_scope *ret_scope);

struct device *device_owning(cu_address address, struct error *err);
