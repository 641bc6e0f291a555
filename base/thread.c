#include "base/thread.h"

#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

pid_t thread_id(void) {
    return (pid_t)syscall(SYS_gettid);
}

bool thread_start_without_signals(pthread_t *ret_thread, void *(*run)(void *), void *context) {
    /* The drop-in's imports are weak, and before glibc 2.34 a program may lack this one. */
    __typeof__(pthread_create) *volatile create = pthread_create;
    if (!create) return false;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = create(ret_thread, NULL, run, context);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return !error;
}

void condition_init(pthread_cond_t *condition) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

void condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline_ms) {
    if (deadline_ms == NO_DEADLINE)
        pthread_cond_wait(condition, mutex);
    else
        pthread_cond_timedwait(
            condition, mutex, &(struct timespec){deadline_ms / 1000, deadline_ms % 1000 * 1000000});
}
