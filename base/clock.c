#include "base/clock.h"

#include <errno.h>
#include <limits.h>
#include <time.h>

static int64_t now_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

int64_t clock_monotonic_ns(void) {
    return now_ns(CLOCK_MONOTONIC);
}

int64_t clock_monotonic_ms(void) {
    return clock_monotonic_ns() / 1000000;
}

int64_t clock_wall_ns(void) {
    return now_ns(CLOCK_REALTIME);
}

int64_t clock_wall_us(void) {
    return clock_wall_ns() / 1000;
}

int64_t clock_thread_cpu_ns(void) {
    return now_ns(CLOCK_THREAD_CPUTIME_ID);
}

int64_t clock_process_cpu_ns(void) {
    return now_ns(CLOCK_PROCESS_CPUTIME_ID);
}

void clock_sleep_ms(unsigned ms) {
    struct timespec left = {ms / 1000, ms % 1000 * 1000000L};
    while (nanosleep(&left, &left) < 0 && errno == EINTR) continue;
}

int clock_poll_timeout(int64_t deadline_ms) {
    if (deadline_ms == NO_DEADLINE) return -1;
    int64_t left = deadline_ms - clock_monotonic_ms();
    return left < 0 ? 0 : (int)min_u64((uint64_t)left, INT_MAX);
}
