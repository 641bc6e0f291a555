/* The file of `kiln run --trace`, in Chrome's trace event format, which Perfetto opens. */
#pragma once

#include "base/error.h"
#include "client/cli/timeline.h"

struct trace_file {
    const char *path;
    int fd; /* of a pipe or device, which has to stay open; otherwise -1 */
};

/* Finds out before the run whether the file can be written. It borrows `path`. */
bool trace_file_prepare(const char *path, struct trace_file *ret_file, struct error *err);
bool trace_file_write(const struct trace_file *file, const struct timeline *timeline,
                      struct error *err);
