"""Adds Kiln's programs, libraries and headers to the wheel, for pip to put under its prefix."""

from __future__ import annotations

import os
import platform
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def parts(tree: Path) -> list[Path]:
    """The files and directories to add, with those in lib/kiln listed one by one.

    That makes hatchling, which sorts by depth and name, put lib/kiln/bundled before kiln-worker. pip
    writes them in that order. A running daemon exits once the worker is replaced, and the next daemon
    needs the bundled libraries.
    """
    own = tree / "lib/kiln"
    return [path for path in (*tree.glob("*/*"), *own.iterdir()) if path != own]


class AddNativeFiles(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # `make wheel` has built the files already, for a platform that it names.
        tree = Path(os.environ.get("WHEEL_TREE") or self.build_for_this_machine())
        system = os.environ.get("WHEEL_PLATFORM", "linux")
        build_data["tag"] = f"py3-none-{system}_{platform.machine()}"
        build_data["pure_python"] = False
        build_data["shared_data"] = {str(path): str(path.relative_to(tree)) for path in parts(tree)}

    def build_for_this_machine(self) -> str:
        # The check names what is missing. Exiting keeps a traceback from hiding that.
        if subprocess.call([".tools/setup", "check", "build", "make"], cwd=self.root):
            raise SystemExit(1)
        # The directory is removed when this object is, after the wheel has been written.
        self.build_dir = tempfile.TemporaryDirectory(prefix="kiln-build-")
        make = ["make", "wheel-tree", f"BUILD={self.build_dir.name}"]
        if subprocess.call(make, cwd=self.root):
            raise SystemExit(1)
        return f"{self.build_dir.name}/tree"
