#include "client/dropin/interpose/lock.h"

#include <pthread.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

void dropin_lock(void) {
    pthread_mutex_lock(&mutex);
}

void dropin_unlock(void) {
    pthread_mutex_unlock(&mutex);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(dropin_lock, dropin_unlock, dropin_unlock);
}
