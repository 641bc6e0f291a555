#include "client/lib/in_process/tool_threads.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/thread.h"

struct tool_thread {
    void *(*run)(void *);
    void *argument;
    _Atomic pid_t id; /* 0 until it runs */
    struct tool_thread *next;
};

static _Atomic(struct tool_thread *) threads;

static void remember(struct tool_thread *thread) {
    thread->next = atomic_load(&threads);
    while (!atomic_compare_exchange_weak(&threads, &thread->next, thread)) continue;
}

static void *run_thread(void *context) {
    struct tool_thread *thread = context;
    void *(*run)(void *) = thread->run, *argument = thread->argument;
    thread->id = thread_id();
    return run(argument);
}

int tool_thread_create(pthread_t *ret_thread, const pthread_attr_t *attributes,
                       void *(*run)(void *), void *argument) {
    struct tool_thread *thread = malloc(sizeof *thread);
    if (!thread) return EAGAIN;
    *thread = (struct tool_thread){.run = run, .argument = argument};
    int error = pthread_create(ret_thread, attributes, run_thread, thread);
    if (error)
        free(thread);
    else
        remember(thread);
    return error;
}

/* The kernel is asked, because a thread's destructors run after its function has returned. */
static bool has_ended(const struct tool_thread *thread) {
    pid_t id = thread->id;
    return id && syscall(SYS_tgkill, getpid(), id, 0) < 0 && errno == ESRCH;
}

bool tool_has_threads(const struct object *tool) {
    bool has_any = false;
    for (struct tool_thread *each = atomic_exchange(&threads, NULL), *next; each; each = next) {
        next = each->next;
        if (has_ended(each)) {
            free(each);
            continue;
        }
        has_any |= object_contains(tool, (uintptr_t)each->run, 1);
        remember(each);
    }
    return has_any;
}
