"""cuda_python.py CLIENT: compiles through one of NVIDIA's Python packages, with no GPU.

Prints a digest of all that comes back.
"""
import hashlib
import sys

SOURCE = """
#include <cuda_fp16.h>
extern "C" __global__ void anchor() { int unused; }
template <class T> __global__ void twice(T *x) { x[threadIdx.x] += x[threadIdx.x]; }
"""


def bindings():
    from cuda.bindings import nvrtc
    from cuda.pathfinder import find_nvidia_header_directory

    def call(function, *arguments):
        status, *results = function(*arguments)
        assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, (function, status)
        return results[0] if results else None

    def fetch(sizer, getter):
        room = b" " * call(sizer, program)
        call(getter, program, room)
        return room

    options = [b"-arch=sm_90", b"-I" + find_nvidia_header_directory("cudart").encode()]
    program = call(nvrtc.nvrtcCreateProgram, SOURCE.encode(), b"twice.cu", 0, [], [])
    call(nvrtc.nvrtcAddNameExpression, program, b"twice<__half>")
    call(nvrtc.nvrtcCompileProgram, program, len(options), options)
    yield fetch(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
    yield fetch(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
    yield call(nvrtc.nvrtcGetLoweredName, program, b"twice<__half>")
    call(nvrtc.nvrtcDestroyProgram, program)


def core():
    from cuda.core import Program, ProgramOptions
    from cuda.pathfinder import find_nvidia_header_directory

    for target in "cubin", "ltoir":
        options = ProgramOptions(
            arch="sm_90",
            include_path=find_nvidia_header_directory("cudart"),
            link_time_optimization=target == "ltoir" or None,
        )
        code = Program(SOURCE, "c++", options).compile(target, name_expressions=["twice<float>"])
        yield bytes(code.code)
        yield repr(code.symbol_mapping).encode()


def numba():
    """Numba compiles Python through NVVM, and the CUDA C that it links in through NVRTC."""
    from numba.cuda.cudadrv import nvrtc

    code, log = nvrtc.compile(SOURCE, "twice.cu", (9, 0), ltoir=True)  # PTX needs a driver
    yield bytes(code.code)
    yield repr(log).encode()


for part in {"bindings": bindings, "core": core, "numba": numba}[sys.argv[1]]():
    print(len(part), hashlib.sha256(part).hexdigest())
