/* An error is a stable code and a sentence. Reporting one allocates nothing. */
#pragma once

#include "base/common.h"

/* These numbers travel on the wire and are the public kiln_status: append only. */
enum error_code {
    ERROR_NONE,
    ERROR_COMPILE,
    ERROR_OPTION,
    ERROR_INVALID,
    ERROR_MEMORY,
    ERROR_IO,
    ERROR_NO_COMPILER,
    ERROR_DAEMON,
    ERROR_PROTOCOL,
    ERROR_LIMIT,
    ERROR_TIMEOUT,
    ERROR_CRASH,
    ERROR_NOT_FOUND,
    ERROR_STORE,
    ERROR_LINK,
    ERROR_CANCELLED,
    ERROR_PENDING,
    ERROR_NO_GPU,
    ERROR_GPU,
    ERROR_CODE_COUNT
};

struct error {
    enum error_code code;
    char text[1020];
};

PRINTF_LIKE(3) void error_set(struct error *err, enum error_code code, const char *format, ...);

/* As error_set, then ": " and the text of errno, which is preserved. */
PRINTF_LIKE(3)
void error_set_errno(struct error *err, enum error_code code, const char *format, ...);

/* Puts "CONTEXT: " in front of the sentence. */
PRINTF_LIKE(2) void error_prefix(struct error *err, const char *format, ...);

/* A stable name for programs, such as "timeout". */
const char *error_name(enum error_code code);

/* For `return fail(...)`. Macros, so that analysers see the false. */
#define fail(...) (error_set(__VA_ARGS__), false)
#define fail_errno(...) (error_set_errno(__VA_ARGS__), false)
#define fail_memory(err) fail(err, ERROR_MEMORY, "out of memory")

/* `size` zeroed bytes, or NULL with `err` set. */
void *calloc_or_fail(size_t size, struct error *err);
