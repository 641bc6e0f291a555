/* What Kiln keeps beside each of NVRTC's programs.
 *
 * The caller's handle is the real library's, so any call can be passed on. A compile that Kiln
 * serves leaves the real program uncompiled, and is remembered here, in case the real library has
 * to repeat it. As in NVRTC itself, a program is used by one thread at a time. */
#pragma once

#include "client/dropin/interpose/objects.h"
#include "client/lib/result.h"
#include "client/lib/source.h"

#define LOG_KIND CODE_KIND_COUNT

/* Each served compile is kept to the end, since lowered names must last that long. */
#define MAX_SERVED 8

struct served {
    struct list_builder options;
    kiln_result *result;
};

struct program {
    void *handle;
    struct object nvrtc;
    struct source source; /* without options */
    struct list_builder expressions;

    struct served served[MAX_SERVED];
    size_t served_count;
    size_t replayed;    /* how many of them the real library has repeated */
    bool replay_failed; /* for a compile that had succeeded, whose files have since changed */

    /* What Kiln answers for. Leftovers are the code and names that a failed compile leaves as they
     * were, and that the real library lacks when its replay has failed. */
    enum { ANSWERS_NOTHING, ANSWERS_LEFTOVERS, ANSWERS_ALL } answers;

    const char *why_direct; /* once set, only the real library compiles this program */
};

struct program_text {
    const char *source, *name;
    int header_count;
    const char *const *header_texts, *const *header_names;
};

/* For a program that NVRTC has just made. Without memory there is no record, and then all its
 * calls are passed on. */
void program_add(void *handle, const struct object *nvrtc, const struct program_text *text);
struct program *program_find(void *handle);
void program_remove(struct program *program);

/* `kind` is a code_kind or LOG_KIND. */
bool program_answers_for(const struct program *program, unsigned kind);
struct slice program_output(const struct program *program, unsigned kind);

/* The last served compile that succeeded; NULL if there is none. */
const kiln_result *program_last_success(const struct program *program);
