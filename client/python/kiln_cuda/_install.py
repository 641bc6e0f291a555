"""Finds Kiln's native files, and runs its command."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

DROPIN = Path("lib/kiln/libkiln-dropin.so")


def prefix() -> Path:
    """The directory that has Kiln's bin, lib and include. It is usually above this module."""
    for directory in (*Path(__file__).absolute().parents, Path(sys.prefix)):
        if (directory / DROPIN).exists():
            return directory
    raise RuntimeError(
        f"cannot find {DROPIN} in any directory above {Path(__file__).parent}; install kiln-cuda"
        " again, in a virtual environment or with --user or --prefix (--target leaves files out)"
    )


def command() -> str:
    return str(prefix() / "bin/kiln")


def ask(subcommand: str, *flags: str) -> dict[str, Any]:
    """What `kiln SUBCOMMAND --json FLAGS` prints."""
    ran = subprocess.run(
        [command(), subcommand, "--json", *flags],
        check=False,
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    if ran.returncode:
        reason = os.fsdecode(ran.stderr or ran.stdout).strip()
        raise RuntimeError(f"`kiln {subcommand}` failed: {reason}")
    answer: dict[str, Any] = json.loads(os.fsdecode(ran.stdout))
    return answer
