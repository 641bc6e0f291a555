"""cuda_compute.py [ALGORITHM...]: builds algorithms of cuda.compute for sm_90, with no GPU.

Each is a CUB kernel that NVRTC compiles to LTO IR, and that nvJitLink links to an operator.
Prints a digest of the code in each cubin. The default is all of them.
cuda.compute cannot be imported without a libcuda.so.1, and one that finds no GPU is enough.
"""
import hashlib
import struct
import sys

import numpy
from cuda import compute

FLOATS = compute.ProxyArray(numpy.float32)
INTS = compute.ProxyArray(numpy.int32)


def larger(left, right):
    return max(left, right)


def square_plus_one(value):
    return value * value + 1


def sum_floats(**target):
    zero = numpy.zeros(1, numpy.float32)
    return compute.make_reduce_into(
        d_in=FLOATS, d_out=FLOATS, op=compute.OpKind.PLUS, h_init=zero, **target)


def largest_int(**target):
    zero = numpy.zeros(1, numpy.int32)
    return compute.make_reduce_into(d_in=INTS, d_out=INTS, op=larger, h_init=zero, **target)


def prefix_sums(**target):
    zero = numpy.zeros(1, numpy.int32)
    return compute.make_exclusive_scan(
        d_in=INTS, d_out=INTS, op=compute.OpKind.PLUS, init_value=zero, **target)


def transform_floats(**target):
    return compute.make_unary_transform(d_in=FLOATS, d_out=FLOATS, op=square_plus_one, **target)


def sort_pairs(**target):
    return compute.make_radix_sort(
        d_in_keys=FLOATS, d_out_keys=FLOATS, d_in_values=INTS, d_out_values=INTS,
        order=compute.SortOrder.ASCENDING, **target)


ALGORITHMS = {
    "sum": sum_floats,
    "max": largest_int,
    "scan": prefix_sums,
    "transform": transform_floats,
    "sort": sort_pairs,
}


def code_sections(cubin):
    """Yields the kernels' instructions and the data that they read, but not the symbol tables.

    NVRTC puts the time and its process id into the names of these sources' internal symbols, so
    the whole cubin differs on every run without Kiln.
    """
    progbits, allocated = 1, 2
    table, entry_size, count = struct.unpack_from("<40xQ10xHH", cubin)
    for entry in range(table, table + count * entry_size, entry_size):
        kind, flags, offset, size = struct.unpack_from("<4xIQ8xQQ", cubin, entry)
        if kind == progbits and flags & allocated:
            yield cubin[offset:offset + size]


for name in sys.argv[1:] or ALGORITHMS:
    algorithm = ALGORITHMS[name](compute_capability=90)
    code = b"".join(code_sections(algorithm.build_results[90]._get_cubin()))
    assert code
    print(name, len(code), hashlib.sha256(code).hexdigest())
