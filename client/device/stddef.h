#pragma once
#include <cstddef>

using ::cuda::std::max_align_t;
using ::cuda::std::nullptr_t;
