/* Each compile's or link's line in KILN_LOG, and its record for `kiln run --summary` and `--trace`.
 * Call on the thread that waited. A failure to write either is ignored. */
#pragma once

#include "client/lib/result.h"

/* One compile, or one whole link however many calls and requests it took. The time saved is
 * `tool_ns` less `waited_ns`, and may be negative. */
struct tool_call {
    enum tool_id tool;
    const char *name;  /* the program's, or a link's first input's; shown if there is no label */
    int64_t start_ns;  /* from clock_monotonic_ns */
    int64_t waited_ns; /* since then, in Kiln and in the real library together */
    int64_t tool_ns;   /* what the program would have waited without Kiln */
};

/* A result's part of `tool_ns`. */
int64_t result_tool_ns(const kiln_result *result);

/* The outcome, reason and label are those of `result`. `note` may be NULL. */
void compile_log_served(const struct tool_call *call, const kiln_result *result, const char *note);

/* The real library did the work, in `tool_ns`, and gave `status`, which is 0 for success. */
void compile_log_direct(const struct tool_call *call, int status, const char *why);

/* The time went on asking for a result that is not used, for the reason `why`. It has no line in
 * the log. A link needs no such call, since its `waited_ns` covers all its requests. */
void compile_log_lost_time(const char *name, int64_t start_ns, const char *why);
