/* The working directory that NVRTC is told when the real one is not to affect the result. NVRTC
 * 13.5 joins it to each relative path and resolves leading "..", so it is deep. Kiln makes
 * such paths relative again. A client sends it as `cwd` to keep its own out of the key, so it is
 * part of the protocol and of stored keys. */
#pragma once

#include <limits.h>

#include "base/text.h"

#define PLACEHOLDER_CWD_STEP "/\x01k"
#define PLACEHOLDER_CWD_DEPTH 32

#define FOUR_TIMES(text) text text text text
#define PLACEHOLDER_CWD FOUR_TIMES(FOUR_TIMES(PLACEHOLDER_CWD_STEP PLACEHOLDER_CWD_STEP))

/* Enough of it to recognise it in a log or in code. */
#define PLACEHOLDER_CWD_MARK PLACEHOLDER_CWD_STEP PLACEHOLDER_CWD_STEP PLACEHOLDER_CWD_STEP

/* Returns `path`, or the relative path that NVRTC made it from, which may be in `translated`. */
const char *path_without_placeholder_cwd(const char *path, char translated[PATH_MAX]);

/* Answers NVRTC's call of getcwd with `cwd`, which is "" for a directory that is gone. */
char *cwd_as_getcwd(const char *cwd, char *out, size_t capacity);

/* What people are shown in place of the placeholder. */
#define ANY_DIRECTORY "any directory"

static inline const char *cwd_shown(const char *cwd) {
    return text_equals(cwd, PLACEHOLDER_CWD) ? ANY_DIRECTORY : cwd;
}
