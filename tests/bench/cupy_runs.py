"""cupy_runs.py KILN: CuPy's time to get its 66 kernels, with and without `kiln run`.

CuPy's own cache is empty in every run. Also measures what the drop-in adds to a process's start.
"""
import json
import os
import pathlib
import statistics
import subprocess
import sys
import tempfile
import time

WORKLOAD = pathlib.Path(__file__).parent.parent / "clients" / "cupy_workload.py"
WARM_RUNS = 7
STARTS = 1000
kiln = sys.argv[1]


def output_of(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def workload_ms(*prefix):
    return float(output_of(*prefix, sys.executable, WORKLOAD, "--count", "66").split()[-1])


def warm_ms(restart):
    if restart:
        output_of(kiln, "stop")
    before = 0 if restart else json.loads(output_of(kiln, "stats", "--json"))["compiles"]
    ms = workload_ms(kiln, "run")
    if json.loads(output_of(kiln, "stats", "--json"))["compiles"] != before:
        sys.exit("a warm run compiled")
    return ms


def start_us(environment):
    start = time.perf_counter()
    os.waitpid(os.posix_spawn("/bin/true", ["true"], environment), 0)
    return (time.perf_counter() - start) * 1e6


def report(label, samples, plain):
    median = statistics.median(samples)
    spread = f"  ({min(samples):.0f} to {max(samples):.0f})" if len(samples) > 1 else ""
    print(f"{label:34}{median:8.0f} ms {plain / median:7.2f}x faster{spread}", flush=True)


def measure():
    plain = workload_ms()
    print(f"{'without Kiln':34}{plain:8.0f} ms", flush=True)
    report("first run", [workload_ms(kiln, "run")], plain)
    report("later run", [warm_ms(False) for _ in range(WARM_RUNS)], plain)
    report("later run, no daemon running", [warm_ms(True) for _ in range(WARM_RUNS)], plain)

    usual = dict(os.environ)
    preloaded = usual | json.loads(output_of(kiln, "env", "--json"))
    pairs = [(start_us(usual), start_us(preloaded)) for _ in range(STARTS)]
    bare, loaded = (statistics.median(side) for side in zip(*pairs))
    print(f"start of /bin/true: {bare:.0f} us, and {loaded:.0f} us with the drop-in")


with tempfile.TemporaryDirectory() as cache:
    for name in [name for name in os.environ if name.startswith("KILN_")]:
        del os.environ[name]
    # With a driver, NVRTC 12.9 and later would answer from a cache of their own.
    os.environ.update(KILN_CACHE_PATH=cache, CUDA_CACHE_DISABLE="1")
    try:
        measure()
    finally:
        output_of(kiln, "stop")
