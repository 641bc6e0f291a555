#pragma once

#include <pthread.h>

#include "base/common.h"

/* The kernel's id of the calling thread. glibc has gettid only from 2.30. */
pid_t thread_id(void);

/* For the libraries: the thread takes none of the program's signals. */
bool thread_start_without_signals(pthread_t *ret_thread, void *(*run)(void *), void *context);

/* A condition variable whose deadlines are those of clock_monotonic_ms. */
void condition_init(pthread_cond_t *condition);
void condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline_ms);
