"""What the wheel holds, and the uses of it that need a compiler or a server."""

import os
import re
import shutil
import socket
import subprocess
import sys
import tarfile
import zipfile

import pytest
from conftest import (
    BUILD,
    CHECKOUT,
    COMPILE_KERNELS,
    HERE,
    NVRTC,
    WHEEL,
    Environment,
    is_running,
    wait_for,
)

# For pip to fetch the build's own needs as it usually does here.
OWN_VARIABLES = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def test_auditwheel_accepts_it(user):
    report = user.run(
        sys.executable, "-m", "auditwheel", "show", WHEEL, PYTHONPATH=BUILD / "tools/auditwheel"
    )
    assert re.fullmatch(r"kiln_cuda-[\d.]+-py3-none-manylinux_2_28_\w+\.whl", WHEEL.name)
    assert 'consistent with the following platform tag: "manylinux_2_28_' in " ".join(
        report.split()
    )
    assert WHEEL.stat().st_size < 10_000_000


def test_it_holds_the_notices_and_nothing_of_nvidias_or_of_this_machines():
    with zipfile.ZipFile(WHEEL) as wheel:
        files = {name.split("/data/")[-1]: wheel.read(name) for name in wheel.namelist()}
    notices = " ".join(name for name in files if name.startswith("lib/kiln/licenses/"))
    for library in "uv", "sqlite", "zstd", "sodium", "xxhash", "uthash", "cjson", "hiredis":
        assert library in notices
    for name, content in files.items():
        assert not re.search(r"nvidia|libnv|libcuda|cuda_\w+\.h", name)
        assert not re.search(rb"Copyright[^\n]*NVIDIA", content), name
        assert bytes(BUILD / "portable") not in content, name
    names = list(files)
    assert max(i for i, name in enumerate(names) if "/bundled/" in name) < names.index(
        "lib/kiln/kiln-worker"
    )

    with tarfile.open(*BUILD.glob("kiln-*-linux-*.tar.gz")) as tarball:
        same = {
            re.sub("^[^/]*/(python/)?", "", each.name): tarball.extractfile(each).read()
            for each in tarball
            if each.isfile()
        }
    assert same == {name: content for name, content in files.items() if ".dist-info/" not in name}


def test_programs_build_against_it(user):
    env = Environment(user, "env", with_cupy=True).install_wheel()
    ask = "import kiln_cuda; print(kiln_cuda.get_include()); print(kiln_cuda.get_library_dir())"
    include, library = user.run(env.python, "-c", ask).splitlines()
    examples = CHECKOUT / "client/examples"
    user.run(
        "cc",
        examples / "hello.c",
        f"-I{include}",
        f"-L{library}",
        "-lkiln",
        f"-Wl,-rpath,{library}",
    )
    assert user.run(user.top / "a.out").startswith("miss: fill<float>")
    user.run(
        shutil.which("cmake"), "-S", examples, "-B", "cmake", f"-DCMAKE_PREFIX_PATH={env.prefix}"
    )
    user.run(shutil.which("cmake"), "--build", "cmake")
    assert user.run(user.top / "cmake/hello").startswith("hit: fill<float>")


def test_the_drop_in_serves_a_program_that_starts_without_libpthread():
    """Before glibc 2.34, the drop-in would find these only if the program had loaded them."""

    def names(*arguments):
        listed = subprocess.check_output(
            ["nm", "-D", "--format=just-symbols", *arguments], text=True
        )
        return {name.split("@")[0] for name in listed.split()}

    (libraries,) = BUILD.glob("sysroot/*/sysroot/lib64")
    always_there = names(
        "--defined-only", *(libraries / name for name in ("libc.so.6", "libdl.so.2", "ld-2.28.so"))
    )
    dropin = BUILD / "portable/tree/lib/kiln/libkiln-dropin.so"
    missing = names("--undefined-only", dropin) - always_there
    hooks = {"_ITM_deregisterTMCloneTable", "_ITM_registerTMCloneTable", "__gmon_start__"}
    # The drop-in starts no thread if it lacks these: see client/dropin/interpose/libc.c.
    assert missing <= hooks | {"pthread_create", "pthread_join", "pthread_sigmask"}
    assert "VERNEED" not in subprocess.check_output(["readelf", "--dynamic", dropin], text=True)


def test_its_own_hiredis_reaches_a_server(user):
    env = Environment(user, "env").install_wheel()
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    with user.start(
        "redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""
    ) as server:
        try:
            assert any("Ready to accept" in line for line in server.stdout)
            for cache in "first", "second":
                user.variables.update(
                    KILN_REMOTE=f"redis://127.0.0.1:{port}", KILN_CACHE_PATH=user.top / cache
                )
                user.run(env.kiln, "run", env.python, COMPILE_KERNELS, NVRTC, "51")
                with open(f"/proc/{env.stats()['pid']}/maps") as maps:
                    assert f"{env.prefix}/lib/kiln/bundled/libhiredis" in maps.read()
                user.run(env.kiln, "stop")
        finally:
            server.terminate()
    assert user.take_outcomes() == ["miss", "remote"]


def test_the_module_is_the_command_and_survives_lost_files(user):
    env = Environment(user, "env").install_wheel()
    ignored_signals = "run", "grep", "SigIgn", "/proc/self/status"
    assert user.run(env.python, "-m", "kiln_cuda", *ignored_signals) == user.run(
        env.kiln, *ignored_signals
    )
    user.run(env.python, "-m", "kiln_cuda", "run", "sh", "-c", "exit 7", status=7)

    (env.prefix / "lib/kiln/libkiln-dropin.so").unlink()
    output = user.run(env.python, "-c", "import kiln_cuda; print(bool(kiln_cuda.enable()))")
    assert (
        output.startswith("False\n")
        and "RuntimeWarning: running without Kiln's cache: cannot find" in output
    )
    assert "install kiln-cuda again" in user.run(env.python, "-m", "kiln_cuda", status=1)


def test_functions_that_ctypes_looked_up_before_enable_are_reached(user):
    env = Environment(user, "env").install_wheel()
    program = f"""
import kiln_cuda, compile_kernels
nvrtc = compile_kernels.load("{NVRTC}")
nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX
assert kiln_cuda.enable()
compile_kernels.compile_kernel("{NVRTC}", 81)
"""
    assert user.run(env.python, "-c", program, PYTHONPATH=HERE) == ""
    assert user.take_outcomes() == ["miss"]


def test_dlsym_does_not_wait_for_a_thread_that_lists_the_libraries(user):
    """threadpoolctl runs Python in that walk, so the walk waits for whoever runs Python."""
    program = """
import ctypes, threading, kiln_cuda
kiln_cuda.enable()
libc, is_walking, has_looked_up = ctypes.CDLL(None), threading.Event(), threading.Event()
visit = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: is_walking.set() or has_looked_up.wait())
threading.Thread(target=libc.dl_iterate_phdr, args=(visit, None)).start()
is_walking.wait()
print(libc.abs(-3))
has_looked_up.set()
"""
    assert user.run(Environment(user, "env").install_wheel().python, "-c", program) == "3\n"


def test_enable_says_whether_kiln_is_on(user):
    env = Environment(user, "é").install_wheel()
    program = f"import kiln_cuda, compile_kernels as c; print(bool(kiln_cuda.enable())); c.compile_kernel('{NVRTC}', 82)"
    python = env.python, "-W", "error", "-c"
    user.variables.update(PYTHONPATH=HERE, LC_ALL="C", PYTHONUTF8=0, PYTHONCOERCECLOCALE=0)
    assert user.run(*python, program, KILN_DISABLE=1) == "False\n"
    assert user.run(*python, program) == "True\n"
    assert user.run(env.kiln, "run", *python, program) == "True\n"
    load_first = "import ctypes, sys; ctypes.CDLL(sys.prefix + '/lib/kiln/libkiln-dropin.so'); "
    assert user.run(*python, load_first + program) == "True\n"
    assert user.take_outcomes() == ["miss", "hit", "hit"]


def test_pip_names_the_package_that_a_build_lacks(user):
    (user.top / "sodium.h").write_text("#error absent\n")
    output = Environment(user, "env").pip(
        "install", CHECKOUT, status=1, **{**OWN_VARIABLES, "CPATH": user.top}
    )
    assert "these packages are missing: libsodium-dev" in output and "Traceback" not in output


@pytest.fixture
def older(user):
    """An environment with this source as release 0.0.1, which pip has built from a git URL."""
    tarball = subprocess.check_output(["make", "-s", "dist"], cwd=CHECKOUT, text=True).strip()
    source = user.top / "source"
    source.mkdir()
    user.run("tar", "-xzf", CHECKOUT / tarball, "--strip-components=1", "-C", source)
    user.run("sed", "-i", '/define KILN_RELEASE/s/".*"/"0.0.1"/', source / "base/common.h")
    for command in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=", "commit", "-m", "all"],
    ):
        user.run("git", "-C", source, *command)
    env = Environment(user, "older")
    env.pip("install", f"git+file://{source}", **OWN_VARIABLES)
    return env


# Each child connects anew, which is when a daemon that has been upgraded exits.
LOAD = f"""
import ctypes, itertools, os, select, sys
import kiln_cuda
from compile_kernels import compile_kernel
assert kiln_cuda.enable()
ctypes.CDLL("{NVRTC}")
for count in itertools.count(1):
    if os.fork() == 0:
        compile_kernel("{NVRTC}", 100 + count // 50)
        os._exit(0)
    assert os.wait()[1] == 0
    if select.select([sys.stdin], [], [], 0)[0]:
        break
print(count)
"""


def test_two_releases_share_a_cache_and_an_upgrade_loses_no_request(user, older):
    newer = Environment(user, "newer").install_wheel()
    for daemon_of, other, value in (newer, older, "61"), (older, newer, "62"):
        user.run(other.kiln, "stop")
        for env in daemon_of, other:
            user.run(env.kiln, "run", env.python, COMPILE_KERNELS, NVRTC, "61", value)
    assert user.take_outcomes() == ["miss", "hit", "hit", "hit", "hit", "miss", "hit", "hit"]
    before = newer.stats()
    assert before["version"] == "0.0.1"

    with user.start(older.python, "-c", LOAD, PYTHONPATH=HERE) as load:
        wait_for(lambda: user.log.stat().st_size)
        older.install_wheel()
        wait_for(lambda: not is_running(before["pid"]))
        logged = user.log.stat().st_size
        wait_for(lambda: user.log.stat().st_size > logged)
        printed, errors = load.communicate(timeout=60)
    assert load.returncode == 0 and not errors
    count, outcomes = int(printed), user.take_outcomes()
    misses = count // 50 + 1
    assert sorted(outcomes) == ["hit"] * (count - misses) + ["miss"] * misses
    assert older.stats()["version"] == WHEEL.name.split("-")[1]
