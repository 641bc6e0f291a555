#include <cuda/std/complex>

// For each point, the step at which its orbit escapes, or Steps if it does not.
template <typename Real, int Steps>
__global__ void mandelbrot(int n, const cuda::std::complex<Real> *points, int *escapes) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    cuda::std::complex<Real> z = 0;
    int step = 0;
    for (; step < Steps && cuda::std::norm(z) <= 4; step++) z = z * z + points[i];
    escapes[i] = step;
}
