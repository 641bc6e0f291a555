#include "daemon/worker/pch/prefault.h"

#include <pthread.h>
#include <sys/mman.h>

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23 /* Linux 5.14; older kernels refuse it */
#endif

/* The kernel holds the address space for each, and the compile may want to change it. */
#define STEP (2 * MIB)

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t wanted = PTHREAD_COND_INITIALIZER;
static uint8_t *next;
static size_t left;

static _Noreturn void *populate(void *unused) {
    (void)unused;
    for (;;) {
        pthread_mutex_lock(&mutex);
        while (!left) pthread_cond_wait(&wanted, &mutex);
        uint8_t *at = next;
        size_t size = min_u64(left, STEP);
        next += size;
        left -= size;
        pthread_mutex_unlock(&mutex);
        madvise(at, size, MADV_POPULATE_WRITE);
    }
}

void prefault(uint8_t *start, size_t size) {
    static bool has_thread;
    pthread_t thread;
    if (!has_thread) has_thread = pthread_create(&thread, NULL, populate, NULL) == 0;
    pthread_mutex_lock(&mutex);
    next = start;
    left = size;
    pthread_mutex_unlock(&mutex);
    pthread_cond_signal(&wanted);
}
