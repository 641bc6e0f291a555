#include "index.cuh"
#include "warp.cuh"

// Adds the elements of x to *total. A block must be whole warps.
template <class T> __global__ void sum(std::int64_t count, const T *x, T *total) {
    T part = warp_sum(thread_index() < count ? x[thread_index()] : T{});
    if (threadIdx.x % warp_size == 0) atomicAdd(total, part);
}
