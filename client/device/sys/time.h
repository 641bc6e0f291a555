#pragma once
#include <ctime>

struct timeval {
    time_t tv_sec;
    long tv_usec;
};
