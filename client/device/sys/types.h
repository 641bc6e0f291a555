#pragma once
#include <cstdint>

typedef long ssize_t, off_t;
typedef long long time_t;
