#include "client/cli/progress.h"

#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/settings.h"
#include "base/text.h"

#define ERASE_LINE "\r\x1b[K"

struct progress progress_begin(void) {
    const char *terminal = env_text("TERM");
    return (struct progress){.start_ms = clock_monotonic_ms(),
                             .is_wanted = isatty(STDERR_FILENO) &&
                                          !(terminal && text_equals(terminal, "dumb"))};
}

void progress_show(struct progress *progress, size_t done, size_t total) {
    int64_t elapsed_ms = clock_monotonic_ms() - progress->start_ms;
    if (!progress->is_wanted || elapsed_ms < PROGRESS_TICK_MS) return;
    fprintf(stderr, ERASE_LINE "[%zu/%zu] compiling, %d s", done, total, (int)(elapsed_ms / 1000));
    progress->is_shown = true;
}

void progress_hide(struct progress *progress) {
    if (progress->is_shown) fputs(ERASE_LINE, stderr);
    progress->is_shown = false;
}
