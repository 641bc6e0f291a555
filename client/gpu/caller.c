#include "client/gpu/caller.h"

#include <pthread.h>
#include <stdatomic.h>

static atomic_bool is_used;
static bool is_forked_child;
static _Thread_local bool is_forbidden;

static void note_fork(void) {
    is_forked_child = is_used;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, note_fork);
}

bool caller_is_allowed(struct error *err) {
    if (is_forked_child)
        return fail(err, ERROR_NO_GPU,
                    "CUDA does not survive a fork; fork before using a device or buffer, or exec");
    if (is_forbidden)
        return fail(err, ERROR_INVALID, "a function that a kernel calls cannot use CUDA");
    if (!is_used) is_used = true;
    return true;
}

void caller_forbid_this_thread(void) {
    is_forbidden = true;
}
