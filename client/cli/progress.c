#include "client/cli/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "client/cli/terminal.h"

#define ERASE_LINE "\r\x1b[K"

struct progress progress_begin(void) {
    return (struct progress){.start_ms = clock_monotonic_ms(),
                             .is_wanted = is_terminal(STDERR_FILENO)};
}

static void show(struct progress *progress, const char *activity, const char *done,
                 const char *total) {
    int64_t elapsed_ms = clock_monotonic_ms() - progress->start_ms;
    if (!progress->is_wanted || elapsed_ms < PROGRESS_TICK_MS ||
        (progress->is_shown && elapsed_ms - progress->shown_ms < PROGRESS_TICK_MS / 4))
        return;
    fflush(stdout);
    fprintf(stderr, ERASE_LINE "[%s%s%s] %s, %d s", done, *total ? "/" : "", total, activity,
            (int)(elapsed_ms / 1000));
    progress->is_shown = true;
    progress->shown_ms = elapsed_ms;
}

void progress_show(struct progress *progress, const char *activity, uint64_t done, uint64_t total) {
    char counts[2][24];
    text_format(counts[0], sizeof counts[0], "%" PRIu64, done);
    text_format(counts[1], sizeof counts[1], "%" PRIu64, total > done ? total : done);
    show(progress, activity, counts[0], counts[1]);
}

void progress_show_bytes(struct progress *progress, const char *activity, uint64_t done,
                         uint64_t total) {
    show(progress, activity, text_of_size(done).text, total ? text_of_size(total).text : "");
}

void progress_hide(struct progress *progress) {
    if (progress->is_shown) fputs(ERASE_LINE, stderr);
    progress->is_shown = false;
}
