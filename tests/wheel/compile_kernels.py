"""compile_kernels.py LIBRARY VALUE...: an unmodified caller of NVRTC, with one kernel for each value."""

import ctypes
import functools
import sys
from pathlib import Path


@functools.cache
def load(library):
    ctypes.CDLL(str(next(Path(library).parent.glob("libnvrtc-builtins.so.*"))))  # as clients do
    return ctypes.CDLL(str(library))


def compile_kernel(library, value):
    nvrtc, program, size = load(library), ctypes.c_void_p(), ctypes.c_size_t()
    source = b'extern "C" __global__ void k(int *out) { *out = %d; }' % value
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, b"k.cu", 0, None, None) == 0
    assert nvrtc.nvrtcCompileProgram(program, 1, (ctypes.c_char_p * 1)(b"-arch=compute_80")) == 0
    assert nvrtc.nvrtcGetPTXSize(program, ctypes.byref(size)) == 0
    ptx = ctypes.create_string_buffer(size.value)
    assert nvrtc.nvrtcGetPTX(program, ptx) == 0
    assert b", %d;" % value in ptx.value
    assert nvrtc.nvrtcDestroyProgram(ctypes.byref(program)) == 0


if __name__ == "__main__":
    for each in sys.argv[2:]:
        compile_kernel(sys.argv[1], int(each))
