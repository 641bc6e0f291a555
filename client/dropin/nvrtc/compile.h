/* nvrtcCompileProgram: through the daemon where that is safe, and else directly, which means by the
 * program's own library in its own process. */
#pragma once

#include "client/dropin/interpose/interpose.h"
#include "client/lib/result.h"
#include "client/lib/source.h"

/* Each served compile is kept to the end, since lowered names must last that long. */
#define MAX_SERVED 8

struct served {
    struct list_builder options;
    kiln_result *result;
};

/* What Kiln keeps beside each of NVRTC's programs. The caller's handle is the real library's, so
 * any call can be passed on. A compile that Kiln serves leaves the real program uncompiled, and is
 * remembered here, in case the real library has to repeat it. As in NVRTC itself, a program is used
 * by one thread at a time. */
struct program {
    void *handle;
    struct object nvrtc;
    struct source source; /* without options */
    struct list_builder expressions;

    struct served served[MAX_SERVED];
    size_t served_count;
    const kiln_result *last_success; /* the last of them that lowered names, or NULL */
    size_t replayed;                 /* how many the real library has repeated */
    bool replay_failed; /* for a compile that had succeeded, whose files have since changed */

    /* What Kiln answers for. Leftovers are the code and names that a failed compile leaves as they
     * were, and that the real library lacks when its replay has failed. */
    enum { ANSWERS_NOTHING, ANSWERS_LEFTOVERS, ANSWERS_ALL } answers;

    const char *why_direct; /* once set, only the real library compiles this program */
};

int compile_program(struct binding binding, struct program *program, int option_count,
                    const char *const *options);

/* Has the real library repeat what Kiln served, and compiles the program directly from then on.
 * Kiln goes on answering until the next compile, so that code and names that the caller has yet to
 * fetch match those that it has. `why` must outlive the program. */
void compile_hand_over(struct program *program, const char *why);
