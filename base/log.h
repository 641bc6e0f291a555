/* Messages on stderr, for Kiln's programs. The library never uses this. */
#pragma once

#include <stdio.h>

#include "base/bytes.h"

/* One line, "PROGRAM: TEXT", with control characters escaped. */
PRINTF_LIKE(1) void log_line(const char *format, ...);

/* The daemon's lines. Newlines are escaped too, so that a client's text cannot forge a line. Where
 * stderr is the journal, a line starts with its level, which has syslog's number. */
enum log_level { LEVEL_ERROR = 3, LEVEL_WARNING = 4, LEVEL_INFO = 6, LEVEL_DEBUG = 7 };
PRINTF_LIKE(2) void log_event(enum log_level level, const char *format, ...);

/* log_event prints nothing above this level. Any thread may read it while a reload sets it. */
extern _Atomic enum log_level log_threshold;

/* Reads "error", "warning", "info" or "debug", in any case. */
bool log_level_parse(const char *name, enum log_level *ret);

/* Writes text that came from outside, with control characters escaped. */
void log_printable(FILE *stream, const char *text);

/* For the small allocations of the daemon and its workers, which have no better answer than to
 * stop: their clients start another and ask again. */
__attribute__((returns_nonnull)) void *must(void *allocation);
_Noreturn void abort_for_lack_of(const char *resource);

/* Stops the program, as must does, if the buffer ran out of memory or went over its limit. */
void must_fit(const struct buffer *buffer);
