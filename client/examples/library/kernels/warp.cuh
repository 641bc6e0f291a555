#pragma once
#include "index.cuh"

template <class T> __device__ T warp_sum(T value) {
    for (int step = warp_size / 2; step > 0; step /= 2) value += __shfl_down_sync(~0u, value, step);
    return value;
}
