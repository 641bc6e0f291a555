#pragma once

#include "base/common.h"

#define NS_PER_SECOND INT64_C(1000000000)

int64_t clock_monotonic_ns(void);
int64_t clock_monotonic_ms(void);
int64_t clock_wall_ns(void);
int64_t clock_wall_us(void);
int64_t clock_thread_cpu_ns(void);
int64_t clock_process_cpu_ns(void);
void clock_sleep_ms(unsigned ms);

/* What is left until a clock_monotonic_ms deadline, as poll wants it. */
#define NO_DEADLINE INT64_MAX
int clock_poll_timeout(int64_t deadline_ms);
