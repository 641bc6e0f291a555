#include <cuda_fp16.h>

// y = a * x + y, with each thread doing Unroll elements.
template <typename T, int Unroll>
__global__ void axpy(int n, T a, const T *x, T *y) {
    int first = (blockIdx.x * blockDim.x + threadIdx.x) * Unroll;
#pragma unroll
    for (int i = first; i < first + Unroll; i++)
        if (i < n) y[i] = a * x[i] + y[i];
}
