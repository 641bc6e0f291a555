"""nvmath_device.py fft|gemm: builds a device function of nvmath-python for sm_90, with no GPU.

nvmath-python compiles cuFFTDx or cuBLASDx to LTO IR. That is linked to a kernel which calls it.
Prints a digest of the cubin.
"""
import hashlib
import sys

import numpy
from cuda.core import Linker, LinkerOptions, ObjectCode, Program, ProgramOptions

# Other clients have put both Numbas in this environment. nvmath-python would spend seconds on
# importing them, and this program uses neither.
sys.modules["numba_cuda"] = sys.modules["numba_cuda_mlir"] = None
from nvmath.device import FFT, Matmul, cublasdx, cufftdx

LTO_FOR_SM_90 = "lto", (9, 0)


def fft():
    plan = FFT(256, numpy.float32, "c2c", "Block", sm=90, direction="forward")
    function, name = cufftdx.compile_fft_execute(plan, LTO_FOR_SM_90)
    return function, name, ["values", "shared"]


def gemm():
    plan = Matmul((32, 32, 32), numpy.float16, "real", sm=90, block_size=128,
                  arrangement=("row_major", "col_major", "col_major"))
    function, name = cublasdx.compile_blas_execute(plan, LTO_FOR_SM_90, "static_leading_dimensions")
    return function, name, ["alpha", "a", "b", "beta", "c"]


def link_to_kernel(function, name, pointers):
    parameters = ", ".join(f"void *{pointer}" for pointer in pointers)
    source = f"""
extern "C" __device__ void {name}({parameters});
extern "C" __global__ void caller({parameters}) {{ {name}({", ".join(pointers)}); }}
"""
    options = {"arch": "sm_90", "link_time_optimization": True}
    kernel = Program(source, "c++", ProgramOptions(**options)).compile("ltoir")
    linker = Linker(kernel, ObjectCode.from_ltoir(function.data), options=LinkerOptions(**options))
    return linker.link("cubin").code


cubin = link_to_kernel(*{"fft": fft, "gemm": gemm}[sys.argv[1]]())
print(sys.argv[1], len(cubin), hashlib.sha256(cubin).hexdigest())
