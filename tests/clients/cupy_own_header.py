"""Has CuPy compile a kernel that includes ./scale.h, and prints the digest of its cubin."""
import hashlib
import os

import cupy_workload

SOURCE = """#include <scale.h>
extern "C" __global__ void scale(int *x) { *x *= SCALE; }"""

cupy_workload.fake_device(9, lambda image: print(hashlib.sha256(image).hexdigest()), lambda _: None)
import cupy  # after the fake device

cupy.RawModule(code=SOURCE, options=("-I" + os.getcwd(),)).get_function("scale")
