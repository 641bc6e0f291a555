"""The wheel for a user without root, on a system with glibc 2.28 and none of Kiln's libraries."""

import ctypes
import errno
import json
import os
import re
import sys
import tarfile
from pathlib import Path

from conftest import (
    BUILD,
    CHECKOUT,
    COMPILE_KERNELS,
    HERE,
    NVRTC,
    Environment,
    is_running,
    wait_for,
)
from jupyter_client.manager import start_new_kernel

WORKLOAD = CHECKOUT / "tests/clients/cupy_workload.py"
TOOLS = BUILD / "tools/jupyter"


def total_of(output):
    """The workload's count of kernels, and its digest of them."""
    return re.search(r"^total \d+ \w+", output, re.MULTILINE).group()


def test_the_system_is_old_and_bare():
    libc = ctypes.CDLL(None, use_errno=True)
    pidfd_open = 434
    assert libc.syscall(pidfd_open, os.getpid(), 0) == -1 and ctypes.get_errno() == errno.ENOSYS
    assert os.confstr("CS_GNU_LIBC_VERSION") == "glibc 2.28"
    assert os.getuid() != 0
    names = " ".join(os.listdir("/lib64") + os.listdir("/usr/lib64"))
    assert not re.search("libuv|sqlite|cjson|sodium|zstd|xxhash|hiredis|curl", names)


def test_cupy_compiles_nothing_in_its_second_run(user):
    env = Environment(user, "env", with_cupy=True).install_wheel()
    workload = env.python, WORKLOAD, "--count", "5"
    expected = total_of(user.run(*workload))
    assert total_of(user.run(env.kiln, "run", "--", *workload, KILN_PCH=0)) == expected
    first = user.take_outcomes()
    assert len(first) > 5 and set(first) == {"miss"}

    stats = env.stats()
    for pid in stats["pid"], stats["workers"][0]["pid"]:
        assert Path(f"/proc/{pid}/exe").resolve().is_relative_to(env.prefix)
    assert "/lib64/libc-2.28.so" in Path(f"/proc/{stats['pid']}/maps").read_text()
    user.run(env.kiln, "stop")

    again = user.run(env.python, "-m", "kiln_cuda", "run", "--", *workload, KILN_PCH=0)
    assert total_of(again) == expected
    assert user.take_outcomes() == ["hit"] * len(first)
    assert env.stats()["compiles"] == 0


def test_precompiled_headers_are_made_and_used(user):
    env = Environment(user, "env", with_cupy=True).install_wheel()
    user.run(env.kiln, "run", "--", env.python, WORKLOAD, "--count", "5")
    stats = env.stats()
    assert stats["pch_used"] > 0 and stats["crashes"] == 0


def run_notebook(user, env, monkeypatch, *cells):
    """Runs the cells in a new kernel, and returns all that they print."""
    spec = user.home / "jupyter/kernels/env/kernel.json"
    spec.parent.mkdir(parents=True, exist_ok=True)
    argv = [str(env.python), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    spec.write_text(json.dumps({"argv": argv, "display_name": "env", "language": "python"}))
    variables = {
        **user.variables,
        "JUPYTER_DATA_DIR": user.home / "jupyter",
        "PYTHONPATH": f"{TOOLS}:{WORKLOAD.parent}:{HERE}",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    manager, client = start_new_kernel(kernel_name="env", cwd=user.top)
    printed = []
    try:
        for cell in cells:
            reply = client.execute_interactive(
                cell,
                timeout=300,
                output_hook=lambda message: printed.append(message["content"].get("text", "")),
            )
            assert reply["content"]["status"] == "ok", reply["content"]
    finally:
        client.stop_channels()
        manager.shutdown_kernel()
    return "".join(printed)


def test_enable_hits_in_a_jupyter_kernel(user, monkeypatch):
    env = Environment(user, "env", with_cupy=True).install_wheel()
    cells = (
        "import kiln_cuda; print(kiln_cuda.enable())",
        "import cupy_workload; cupy_workload.run(3, 9)",
        "print('hits:', kiln_cuda.stats()['hits'])",
    )
    first = run_notebook(user, env, monkeypatch, *cells)
    assert "Enabled(is_on=True, clients=('cupy',), was_late=False)" in first and "hits: 0" in first
    requests = len(user.take_outcomes())
    assert requests > 3

    second = run_notebook(user, env, monkeypatch, *cells)
    assert total_of(second) == total_of(first)
    assert user.take_outcomes() == ["hit"] * requests and f"hits: {requests}" in second
    assert "Warning" not in first + second


def test_a_late_enable_warns_in_the_notebook_and_caches_the_rest(user, monkeypatch):
    env = Environment(user, "env").install_wheel()
    printed = run_notebook(
        user,
        env,
        monkeypatch,
        f"from compile_kernels import compile_kernel; compile_kernel('{NVRTC}', 11)",
        "import kiln_cuda; print(kiln_cuda.enable())",
        f"compile_kernel('{NVRTC}', 12); compile_kernel('{NVRTC}', 12)",
    )
    assert "RuntimeWarning: kiln_cuda.enable() came after" in printed and "was_late=True" in printed
    assert user.take_outcomes() == ["miss", "hit"]


def test_the_workers_of_pytest_xdist_compile_once(user):
    env = Environment(user, "env").install_wheel()
    (user.top / "conftest.py").write_text("import kiln_cuda\n\nkiln_cuda.enable()\n")
    (user.top / "test_kernel.py").write_text(
        f"from compile_kernels import compile_kernel\ndef test_it(): compile_kernel('{NVRTC}', 21)\n"
    )
    pytest = env.python, "-m", "pytest", "-n", "3", "--dist", "each", "test_kernel.py"
    for command in pytest, (env.kiln, "run", "--", *pytest):
        assert "3 passed" in user.run(*command, PYTHONPATH=f"{TOOLS}:{HERE}")
        outcomes = user.take_outcomes()
        assert len(outcomes) == 3 and "direct" not in outcomes
        assert env.stats()["compiles"] == 1


def test_the_environments_own_nvrtc_is_found(user):
    other = {"CUDA_HOME": BUILD / "nvrtc/12.9"}
    env = Environment(user, "env", with_cupy=True).install_wheel()
    assert f": {NVRTC.resolve()}\n" in user.run(env.kiln, "--version", **other)
    kernel = CHECKOUT / "client/examples/kernels/axpy.cu"
    assert "miss" in user.run(env.kiln, "compile", kernel, "--arch", "sm_90")
    without = Environment(user, "without").install_wheel()
    assert "NVRTC 12.9" in user.run(without.kiln, "--version", **other)


def test_uninstalling_leaves_only_the_cache(user):
    env = Environment(user, "env")
    before = set(user.top.rglob("*"))
    env.install_wheel()
    user.run(env.kiln, "run", "--summary", env.python, COMPILE_KERNELS, NVRTC, "31")
    user.run(env.python, "-c", "import kiln_cuda; kiln_cuda.enable()", PYTHONDONTWRITEBYTECODE="")
    stats = env.stats()
    env.pip("uninstall", "--yes", "kiln-cuda")
    wait_for(lambda: not is_running(stats["pid"]))

    cache = Path(stats["cache_path"])
    left = set(user.top.rglob("*")) - before - {user.log, cache, *cache.parents, *cache.rglob("*")}
    assert cache.is_relative_to(user.home)
    # Every release that uses the cache shares its socket's lock. The system empties that directory.
    lock = Path(stats["socket"] + ".lock")
    assert left == {lock, lock.parent} and lock.is_relative_to(user.variables["XDG_RUNTIME_DIR"])


def test_the_tarball_runs_wherever_it_is_unpacked(user):
    (tarball,) = BUILD.glob("kiln-*-linux-*.tar.gz")
    with tarfile.open(tarball) as files:
        files.extractall(user.top, filter="data")
    place = next(user.top.glob("kiln-*/")).rename(user.top / "a new place")
    user.run(place / "bin/kiln", "run", sys.executable, COMPILE_KERNELS, NVRTC, "41", "41")
    program = f"import kiln_cuda, compile_kernels as c; kiln_cuda.enable(); c.compile_kernel('{NVRTC}', 41)"
    user.run(sys.executable, "-c", program, PYTHONPATH=f"{place}/python:{HERE}")
    assert user.take_outcomes() == ["miss", "hit", "hit"]
