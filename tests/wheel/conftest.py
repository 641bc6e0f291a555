"""Each test gets a user with an empty home, and makes virtual environments for them."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

HERE = Path(__file__).absolute().parent
CHECKOUT = HERE.parents[1]
BUILD = CHECKOUT / "build"
(WHEEL,) = BUILD.glob("kiln_cuda-*.whl")
CUPY_PACKAGES = next(BUILD.glob("clients/cupy14/lib/python3*/site-packages"))
NVRTC = CUPY_PACKAGES / "nvidia/cu13/lib/libnvrtc.so.13"
COMPILE_KERNELS = HERE / "compile_kernels.py"


class User:
    def __init__(self, top):
        self.top, self.home, self.log = top, top / "home", top / "kiln.log"
        for name in "home", "run", "tmp":
            (top / name).mkdir(mode=0o700)
        self.variables = {
            "HOME": self.home,
            "XDG_RUNTIME_DIR": top / "run",
            "TMPDIR": top / "tmp",
            "PATH": "/usr/bin:/bin",
            "KILN_LOG": self.log,
            "KILN_IDLE_TIMEOUT": "120",
            "KILN_CONFIG": "/dev/null",
            "KILN_SERVICE": "off",
            "PYTHONDONTWRITEBYTECODE": "1",
        }

    def start(self, *argv, **variables):
        environment = {name: str(value) for name, value in {**self.variables, **variables}.items()}
        return subprocess.Popen(
            argv,
            cwd=self.top,
            env=environment,
            text=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )

    def run(self, *argv, status=0, **variables):
        """Returns stdout and then stderr."""
        with self.start(*argv, **variables) as process:
            try:
                output = "".join(process.communicate(timeout=300))
            finally:
                process.kill()
        assert process.returncode == status, output
        return output

    def take_outcomes(self):
        """Those of the compiles since the last call."""
        text = self.log.read_text() if self.log.exists() else ""
        self.log.write_text("")
        return re.findall(r": (\w+) in ", text)


class Environment:
    """A virtual environment that is never activated."""

    def __init__(self, user, name, with_cupy=False):
        self.user, self.prefix = user, user.top / name
        self.python, self.kiln = self.prefix / "bin/python", self.prefix / "bin/kiln"
        user.run(sys.executable, "-m", "venv", "--without-pip", self.prefix)
        (self.packages,) = self.prefix.glob("lib/python3*/site-packages")
        # Links stand for CuPy and NVIDIA's wheels, since a copy would take a gigabyte.
        for package in CUPY_PACKAGES.iterdir() if with_cupy else ():
            (self.packages / package.name).symlink_to(package)

    def pip(self, *arguments, **variables):
        return self.user.run(
            sys.executable,
            "-m",
            "pip",
            "--python",
            self.python,
            "--no-cache-dir",
            "--disable-pip-version-check",
            *arguments,
            **variables,
        )

    def install_wheel(self):
        self.pip("install", "--upgrade", "--no-index", WHEEL)
        return self

    def stats(self):
        return json.loads(self.user.run(self.kiln, "stats", "--json"))


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(pid):
    return os.path.exists(f"/proc/{pid}/exe")


@pytest.fixture
def user():
    """The directory's name is short, as a socket's path must be."""
    with tempfile.TemporaryDirectory(prefix="kiln-wheel-", dir="/tmp") as top:
        user = User(Path(top))
        yield user
        for kiln in user.top.glob("*/bin/kiln"):
            user.run(kiln, "stop")
