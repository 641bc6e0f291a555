/* From 13.3 on, NVRTC takes --use-bundled-headers=DIR to mean: unpack my own copy of the toolkit's
 * headers into DIR unless they are there, and search DIR and DIR/cccl at this place among the
 * include options. A worker cannot write files, so the client has NVRTC unpack them, and sends the
 * two include options. The headers are then checked like any others, so edits to them are seen. */
#pragma once

#include "proto/install_headers.h"
#include "proto/tools/compiler.h"

bool has_bundled_headers(const struct compiler *nvrtc);

/* `loaded` is NVRTC's function if this process has loaded NVRTC. If it is NULL, a child process
 * does the work, and it is ERROR_DAEMON if Kiln's worker is not installed. */
bool bundled_headers_install(const struct compiler *nvrtc, install_headers_fn *loaded,
                             const char *dir, struct error *err);

/* Adds the `given` options to `out`, with each use of the option carried out and replaced. An
 * option that NVRTC would reject stays. `ret_dir` is the first directory, or "". */
bool bundled_headers_expand(const struct compiler *nvrtc, install_headers_fn *loaded,
                            struct text_list given, struct list_builder *out,
                            char ret_dir[PATH_MAX], struct error *err);
