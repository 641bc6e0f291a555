"""Kiln, a compile cache for CUDA kernels that are built at run time.

`kiln run -- python train.py` needs no change to a program. Where you do not start Python yourself,
as in a notebook, call `enable()` before the first kernel is compiled.
"""

from __future__ import annotations

import dataclasses
import importlib.util
import threading
import warnings
from typing import Any

from . import _dropin, _install

__all__ = ["Enabled", "enable", "get_include", "get_library_dir", "stats"]

# Any caller of NVRTC is reached in the same way. These are the ones that Kiln is tested with.
_CLIENTS = ("cupy", "cuda.core", "cuda.compute")

_TOO_LATE = (
    "kiln_cuda.enable() came after this process's first compile, so only later kernels are cached;"
    " call it earlier, as in a notebook's first cell"
)

_enabling = threading.Lock()
_first_result: tuple[Enabled, str] | None = None


@dataclasses.dataclass(frozen=True)
class Enabled:
    """What `enable()` reached. It is false if Kiln could not be turned on."""

    is_on: bool
    clients: tuple[str, ...] = ()
    """Those of cupy, cuda.core and cuda.compute that are installed, and now compile with Kiln."""
    was_late: bool = False
    """Whether NVRTC had compiled something in this process already, without Kiln."""

    def __bool__(self) -> bool:
        return self.is_on


def enable(*, keep_client_caches: bool = False) -> Enabled:
    """Sends this process's NVRTC and nvJitLink calls through Kiln, and those of its children.

    It may come before or after the imports. It warns if a kernel has been compiled already, or if
    Kiln cannot be turned on, and raises nothing. Calling it again changes nothing.

    It turns off CuPy's own disk cache, which does not notice an edited header, unless
    `keep_client_caches` is true or one of CuPy's cache variables is set.
    """
    global _first_result
    with _enabling:
        _first_result = _first_result or _enable(keep_client_caches)
        enabled, warning = _first_result
    if warning:
        warnings.warn(warning, RuntimeWarning, stacklevel=2)
    return enabled


def stats() -> dict[str, Any]:
    """The cache's counts, as `kiln stats --json` gives them. Raises RuntimeError on failure."""
    return _install.ask("stats")


def get_include() -> str:
    """The directory that has kiln.h, kiln.hpp and kiln_gpu.h."""
    return str(_install.prefix() / "include")


def get_library_dir() -> str:
    """The directory that has libkiln and libkiln-gpu."""
    return str(_install.prefix() / "lib")


def _enable(keep_client_caches: bool) -> tuple[Enabled, str]:
    """Returns the result, and the warning that goes with it, if any."""
    try:
        was_late = _dropin.attach(keep_client_caches)
    except _dropin.Disabled:
        return Enabled(is_on=False), ""
    except (OSError, RuntimeError, ValueError) as error:
        return Enabled(is_on=False), f"running without Kiln's cache: {error}"
    clients = tuple(filter(_is_installed, _CLIENTS))
    return Enabled(is_on=True, clients=clients, was_late=was_late), _TOO_LATE if was_late else ""


def _is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except (ImportError, ValueError):
        return False
