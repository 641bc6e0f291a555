"""peers.py cupy|core|first|dump: the Python sides of the benchmark.

The first three read "WHAT COUNT", and write that many times in nanoseconds. "kiln" calls NVRTC as
the library does on a miss of its own, which under `kiln run` is Kiln's hit. "own" hits its own cache.
"""
import contextlib
import io
import itertools
import os
import pathlib
import sys
import tempfile
import time

sys.path.insert(0, str(pathlib.Path(__file__).parent.parent / "clients"))

PLAIN = """extern "C" __global__ void axpy(int n, float a, const float *x, float *y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}"""


def first_kernel_ms(whose):
    """CuPy gets its first kernel: from its "own" cache, to "fill" that, or from "kiln"."""
    import cupy_workload

    def forbid_compiles(compiler):
        compile_program = compiler._NVRTCProgram.compile

        def compiling(program, *args):
            if program.src and whose == "own":
                sys.exit("CuPy did not hit its own cache")
            return compile_program(program, *args)

        compiler._NVRTCProgram.compile = compiling

    os.environ.setdefault("NVCC", "nvcc")
    folder = tempfile.mkdtemp(dir=".") if whose == "kiln" else "cupy-cache"
    os.environ["CUPY_CACHE_DIR"] = os.path.abspath(folder)
    with contextlib.redirect_stdout(io.StringIO()) as output:
        cupy_workload.run(1, 9, forbid_compiles)
    return float(output.getvalue().split()[-1])


def cupys_requests(count):
    """Each kernel as a call of CuPy's cache, and as CuPy gives it to NVRTC."""
    import cupy_workload
    fetches, requests = [], []

    def spy(compiler):
        fetch, compile_program = compiler._compile_module_with_cache, compiler._NVRTCProgram.compile

        def fetching(*args, **kwargs):
            fetches.append(lambda: fetch(*args, **kwargs))
            return fetch(*args, **kwargs)

        def compiling(program, options, log_stream=None):
            if program.src and len(requests) < count:
                requests.append((program.src, program.name, program.name_expressions, options))
            return compile_program(program, options, log_stream)

        compiler._compile_module_with_cache, compiler._NVRTCProgram.compile = fetching, compiling

    os.environ.setdefault("NVCC", "nvcc")
    os.environ["CUPY_CACHE_DIR"] = tempfile.mkdtemp(dir=".")
    with contextlib.redirect_stdout(io.StringIO()):
        cupy_workload.run(count, 9, spy)
    return fetches, requests


def cupy():
    fetches, requests = cupys_requests(12)
    from cupy.cuda.compiler import _NVRTCProgram

    def through_nvrtc(source, name, expressions, options):
        return lambda: _NVRTCProgram(source, name, (), (), expressions, "cubin").compile(options)

    # CuPy does not hit its own cache for a kernel with name expressions, so that one is left out.
    pairs = [pair for pair in zip(fetches, requests, strict=True) if not pair[1][2]]
    return {"own": [fetch for fetch, _ in pairs],
            "kiln": [through_nvrtc(*request) for _, request in pairs]}


def core():
    from cuda.core import Program, ProgramOptions
    from cuda.core.utils import FileStreamProgramCache
    cache, options = FileStreamProgramCache("core-cache"), ProgramOptions(arch="sm_90")
    Program(PLAIN, "c++", options).compile("cubin", cache=cache)
    return {"own": [lambda: Program(PLAIN, "c++", options).compile("cubin", cache=cache)],
            "kiln": [lambda: Program(PLAIN, "c++", options).compile("cubin")]}


def timed(thunk):
    start = time.perf_counter_ns()
    thunk()
    return time.perf_counter_ns() - start


def serve(thunks):
    for line in sys.stdin:
        what, count = line.split()
        turn = itertools.islice(itertools.cycle(thunks[what]), int(count))
        print(*[timed(thunk) for thunk in turn], sep="\n", flush=True)


if sys.argv[1] == "dump":
    source, _, _, options = cupys_requests(1)[1][0]
    pathlib.Path("cupy.cu").write_text(source)
    pathlib.Path("cupy.options").write_text("\n".join(options))
elif sys.argv[1] == "first":
    print(round(first_kernel_ms(sys.stdin.readline().split()[0]) * 1e6))
else:
    serve({"cupy": cupy, "core": core}[sys.argv[1]]())
