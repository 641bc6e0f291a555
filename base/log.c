#include "base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

void log_printable(FILE *stream, const char *text) {
    struct buffer safe = BUFFER_UP_TO(GIB);
    text_append_escaped(&safe, slice_of_text(text), false);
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

/* The variable is inherited by processes whose stderr leads elsewhere. */
static bool stderr_is_journal(void) {
    struct stat status;
    char identity[48];
    const char *journal = getenv("JOURNAL_STREAM");
    return journal && fstat(STDERR_FILENO, &status) == 0 &&
           text_format(identity, sizeof identity, "%lu:%lu", status.st_dev, status.st_ino) &&
           text_equals(identity, journal);
}

_Atomic enum log_level log_threshold = LEVEL_INFO;

bool log_level_parse(const char *name, enum log_level *ret) {
    static const char *const names[] = {[LEVEL_ERROR] = "error",
                                        [LEVEL_WARNING] = "warning",
                                        [LEVEL_INFO] = "info",
                                        [LEVEL_DEBUG] = "debug"};
    for (enum log_level level = LEVEL_ERROR; level <= LEVEL_DEBUG; level++) {
        if (!names[level] || strcasecmp(name, names[level]) != 0) continue;
        *ret = level;
        return true;
    }
    return false;
}

void log_event(enum log_level level, const char *format, ...) {
    if (level > log_threshold) return;
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    struct buffer line = BUFFER_UP_TO(5 * sizeof text);
    if (stderr_is_journal())
        text_append(&line, "<%d>", (int)level);
    else
        text_append(&line, "%s: ", program_invocation_short_name);
    text_append_escaped(&line, slice_of_text(text), true);
    buffer_append_string(&line, "\n");
    fputs(buffer_string(&line), stderr);
    buffer_free(&line);
}

void abort_for_lack_of(const char *resource) {
    fprintf(stderr, "%s: out of %s\n", program_invocation_short_name, resource);
    abort();
}

void *must(void *allocation) {
    if (!allocation) abort_for_lack_of("memory");
    return allocation;
}

void must_fit(const struct buffer *buffer) {
    if (buffer->error)
        abort_for_lack_of(buffer->error == BUFFER_OVER_LIMIT ? "space in a message" : "memory");
}
