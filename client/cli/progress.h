/* One line on stderr that counts what is done, if that is a terminal and the work takes a while. */
#pragma once

#include "base/common.h"

#define PROGRESS_TICK_MS 200

struct progress {
    int64_t start_ms, shown_ms;
    bool is_wanted, is_shown;
};

struct progress progress_begin(void);
void progress_show(struct progress *progress, const char *activity, uint64_t done, uint64_t total);

/* `total` is 0 if it is not known. */
void progress_show_bytes(struct progress *progress, const char *activity, uint64_t done,
                         uint64_t total);

/* Before anything else is printed. */
void progress_hide(struct progress *progress);
