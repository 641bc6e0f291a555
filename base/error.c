#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void compose(struct error *err, const char *cause, const char *format, va_list arguments) {
    /* Built aside, because the arguments may point into err. */
    char text[sizeof err->text];
    vsnprintf(text, sizeof text, format, arguments);
    size_t used = strlen(text);
    if (*cause) snprintf(text + used, sizeof text - used, ": %s", cause);
    memcpy(err->text, text, strlen(text) + 1);
}

void error_set(struct error *err, enum error_code code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    compose(err, "", format, arguments);
    va_end(arguments);
    err->code = code;
}

void error_set_errno(struct error *err, enum error_code code, const char *format, ...) {
    int number = errno;
    char storage[128];
    va_list arguments;
    va_start(arguments, format);
    compose(err, strerror_r(number, storage, sizeof storage), format, arguments);
    va_end(arguments);
    err->code = code;
    errno = number;
}

void error_prefix(struct error *err, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    compose(err, err->text, format, arguments);
    va_end(arguments);
}

const char *error_name(enum error_code code) {
    static const char *const names[ERROR_CODE_COUNT] = {
        [ERROR_NONE] = "ok",
        [ERROR_COMPILE] = "compile",
        [ERROR_OPTION] = "option",
        [ERROR_INVALID] = "invalid",
        [ERROR_MEMORY] = "memory",
        [ERROR_IO] = "io",
        [ERROR_NO_COMPILER] = "no_compiler",
        [ERROR_DAEMON] = "daemon",
        [ERROR_PROTOCOL] = "protocol",
        [ERROR_LIMIT] = "limit",
        [ERROR_TIMEOUT] = "timeout",
        [ERROR_CRASH] = "crash",
        [ERROR_NOT_FOUND] = "not_found",
        [ERROR_STORE] = "store",
        [ERROR_LINK] = "link",
        [ERROR_CANCELLED] = "cancelled",
        [ERROR_PENDING] = "pending",
        [ERROR_NO_GPU] = "no_gpu",
        [ERROR_GPU] = "gpu",
    };
    return (unsigned)code < ERROR_CODE_COUNT ? names[code] : "unknown";
}

void *calloc_or_fail(size_t size, struct error *err) {
    void *memory = calloc(1, size);
    if (!memory) (void)fail_memory(err);
    return memory;
}
