#include "base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>

#include "base/text.h"

void log_printable(FILE *stream, const char *text) {
    struct buffer safe = BUFFER_UP_TO(GIB);
    text_append_printable(&safe, text);
    fputs(buffer_string(&safe), stream);
    buffer_free(&safe);
}

void log_line(const char *format, ...) {
    char text[2048], line[sizeof text + 64];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    text_format(line, sizeof line, "%s: %s\n", program_invocation_short_name, text);
    log_printable(stderr, line);
}

void *must(void *allocation) {
    if (allocation) return allocation;
    fprintf(stderr, "%s: out of memory\n", program_invocation_short_name);
    abort();
}
