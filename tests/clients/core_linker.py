"""core_linker.py [KERNEL [FORM [lineinfo]]]: links one kernel to each of three operators with cuda.core.

KERNEL is "sort", a CUB kernel and the default, or "map", which has no headers. FORM is what the
linker is given: "ltoir", the default, or "ptx". Prints a digest of each cubin.
cuda.core needs a libcuda.so.1 to compile to PTX, and one that finds no GPU is enough.
"""
import hashlib
import sys

from cuda.core import Linker, LinkerOptions, Program, ProgramOptions
from cuda.pathfinder import find_nvidia_header_directory

KERNELS = {
    "sort": """
#include <cub/block/block_radix_sort.cuh>

constexpr int THREADS = 128, KEYS_PER_THREAD = 8;
extern "C" __device__ float key_of(float);

extern "C" __global__ void sort_keys(float *values) {
    using BlockSort = cub::BlockRadixSort<float, THREADS, KEYS_PER_THREAD>;
    __shared__ BlockSort::TempStorage storage;
    float keys[KEYS_PER_THREAD];
    const unsigned first = threadIdx.x * KEYS_PER_THREAD;
    for (int k = 0; k < KEYS_PER_THREAD; k++) keys[k] = key_of(values[first + k]);
    BlockSort(storage).Sort(keys);
    for (int k = 0; k < KEYS_PER_THREAD; k++) values[first + k] = keys[k];
}
""",
    "map": """
extern "C" __device__ float key_of(float);
extern "C" __global__ void map_keys(float *values) {
    values[threadIdx.x] = key_of(values[threadIdx.x]);
}
""",
}
KEYS = "value * value", "sinf(value)", "powf(value, 1.5f)"


def main(kernel_name="sort", form="ltoir", extra=""):
    is_lto = form == "ltoir"
    options = ProgramOptions(
        arch="sm_90",
        std="c++17",
        lineinfo=extra == "lineinfo" or None,
        include_path=[find_nvidia_header_directory(part) for part in ("cudart", "cccl")],
        link_time_optimization=is_lto or None,
        relocatable_device_code=not is_lto or None,
    )
    link_options = LinkerOptions(arch="sm_90", link_time_optimization=is_lto or None)
    kernel = Program(KERNELS[kernel_name], "c++", options).compile(form)
    for key in KEYS:
        source = f'extern "C" __device__ float key_of(float value) {{ return {key}; }}'
        operator = Program(source, "c++", options).compile(form)
        cubin = Linker(kernel, operator, options=link_options).link("cubin").code
        print(key, len(cubin), hashlib.sha256(cubin).hexdigest())


main(*sys.argv[1:])
