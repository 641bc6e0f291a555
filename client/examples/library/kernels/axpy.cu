#include "index.cuh"

// y += a * x, with Items elements for each thread.
template <class T, int Items> __global__ void axpy(std::int64_t count, T a, const T *x, T *y) {
    std::int64_t first = thread_index() * Items;
    for (std::int64_t i = first; i < first + Items && i < count; i++) y[i] += a * x[i];
}
