/* The CUDA driver, opened at run time. */
#pragma once

#include "base/error.h"
#include "client/gpu/driver_api.h"

#define AS_MEMBER(name, version, ...) cu_result (*name)(__VA_ARGS__);
extern struct driver { DRIVER_CALLS(AS_MEMBER) } driver;
#undef AS_MEMBER

/* Fills `driver`, and calls cuInit. Call this once. */
bool driver_open(struct error *err);

void driver_explain(cu_result result, const char *call, struct error *err);

static inline bool driver_check(cu_result result, const char *call, struct error *err) {
    if (result) driver_explain(result, call, err);
    return !result;
}

#define CU(err, call, ...) driver_check(driver.call(__VA_ARGS__), #call, err)
