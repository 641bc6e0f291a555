/* Looks for NVRTC in the programs and libraries that a run has loaded. */
#pragma once

#include "client/cli/timeline.h"

struct nvrtc_sightings {
    bool was_loaded;         /* as a library of its own */
    const char *linked_into; /* the path of another file that contains it, or NULL */
};

/* It reads the constant data of each large file. The path is the timeline's. */
struct nvrtc_sightings nvrtc_search(const struct timeline *timeline);
