/* The request that NVRTC gets when it makes or uses a PCH.
 *
 * The kept items move into a pre-included header, where #line gives them their own places. They
 * leave blanks in the source, so all that stays there keeps its line and column. The deferred items
 * stay, and so come after the PCH. */
#pragma once

#include "daemon/worker/pch/pch.h"

struct rewritten {
    struct compile_request request;
    struct list_builder options, headers;
    struct buffer source;
};

/* The PCH covers the first `count` items of the request's prelude, whose deferred items are marked.
 * The request is to make the PCH if that has not been written yet. */
void rewrite_request(struct rewritten *ret, const struct compile_request *request,
                     const struct prelude *prelude, size_t count, const struct pch *pch);
void rewritten_free(struct rewritten *rewritten);

/* The stage that begins when the PCH's prelude has been read. */
uint32_t rewrite_end_stage(const struct pch *pch);

/* Whether the log may show that a trap was set off. */
bool log_may_show_trap(const char *log);
