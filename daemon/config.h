/* The settings that the daemon reads once, when it starts. */
#pragma once

#include "base/fs.h"

struct config {
    char cache_folder[PATH_MAX], scratch_folder[PATH_MAX], worker_path[PATH_MAX];
    const char *bundles; /* absolute paths */
    uint64_t max_size, memory_size, worker_memory, pch_size;
    uint64_t workers;
    uint64_t timeout_ms, idle_ms; /* 0 for none */
};

bool config_load(struct config *ret_config, struct error *err);
