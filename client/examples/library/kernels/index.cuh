#pragma once
#include <cstdint>

constexpr int warp_size = 32;

__device__ inline std::int64_t thread_index() {
    return std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
}
