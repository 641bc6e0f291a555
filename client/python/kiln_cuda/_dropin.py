"""Loads the drop-in into this process. client/dropin/exports/attach.c does the rest."""

from __future__ import annotations

import ctypes
import gc
import os

from . import _install


class Disabled(Exception):
    """KILN_DISABLE is on."""


def attach(keep_client_caches: bool) -> bool:
    """Returns whether NVRTC has compiled already, without Kiln."""
    loaded = _already_loaded()
    flags = ["--keep-client-caches"] if keep_client_caches else []
    variables = {} if loaded else _install.ask("env", *flags)
    dropin = loaded or ctypes.CDLL(str(_install.prefix() / _install.DROPIN), os.RTLD_GLOBAL)
    if not hasattr(dropin, "kiln_dropin_attach"):
        if loaded:
            return False  # by the `kiln run` of an older release
        raise RuntimeError(f"the Kiln in {_install.prefix()} is older than this module")

    # Each function object of ctypes holds an address on the heap, which may be one of NVRTC's.
    function_type = ctypes._CFuncPtr  # type: ignore[attr-defined]
    functions = [each for each in gc.get_objects() if issubclass(type(each), function_type)]
    words = (ctypes.c_void_p * len(functions))(*map(ctypes.addressof, functions))
    has_compiled = ctypes.c_bool()
    dropin.kiln_dropin_attach.restype = ctypes.c_char_p
    failure = dropin.kiln_dropin_attach(
        words, ctypes.c_size_t(len(words)), ctypes.byref(has_compiled)
    )
    if failure == b"":
        raise Disabled
    if failure:
        raise RuntimeError(failure.decode())
    os.environ.update(variables)
    return has_compiled.value


def _already_loaded() -> ctypes.CDLL | None:
    """`kiln run` preloads a drop-in, which may belong to another installation of Kiln."""
    try:
        return ctypes.CDLL(_install.DROPIN.name, os.RTLD_NOLOAD)
    except OSError:
        return None
