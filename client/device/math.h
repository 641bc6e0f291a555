#pragma once
#include <cmath>

using ::cuda::std::fpclassify;
