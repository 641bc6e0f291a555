"""`python -m kiln_cuda` is the `kiln` command."""

import os
import signal
import sys

from . import _install

# Python ignores these, and the command and its children would inherit that.
for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
    signal.signal(ignored, signal.SIG_DFL)

try:
    command = _install.command()
    os.execv(command, [command, *sys.argv[1:]])
except (OSError, RuntimeError) as error:
    sys.exit(f"kiln: {error}")
