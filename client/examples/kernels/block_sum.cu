#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>

// Each block's running sums and its total.
template <typename T, int Threads>
__global__ void block_sum(const T *values, T *running, T *totals) {
    using Reduce = cub::BlockReduce<T, Threads>;
    using Scan = cub::BlockScan<T, Threads>;
    __shared__ typename Reduce::TempStorage reduce_storage;
    __shared__ typename Scan::TempStorage scan_storage;

    int i = blockIdx.x * Threads + threadIdx.x;
    T value = values[i];
    Scan(scan_storage).InclusiveSum(value, running[i]);
    T total = Reduce(reduce_storage).Sum(value);
    if (threadIdx.x == 0) totals[blockIdx.x] = total;
}
