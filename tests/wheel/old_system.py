"""old_system.py ARGUMENT...: runs Python without root, and without the system calls after Linux 4.18."""

import ctypes
import errno
import os
import struct
import sys

USER = 4321
FIRST_NEW_CALL = 424  # on every architecture
PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS, SECCOMP_MODE_FILTER = 22, 38, 2
LOAD_WORD, JUMP_IF_AT_LEAST, RETURN = 0x20, 0x35, 0x06
FAIL, ALLOW = 0x50000, 0x7FFF0000

if os.getuid() == 0:
    os.setgroups([])
    os.setgid(USER)
    os.setuid(USER)

steps = [
    (LOAD_WORD, 0, 0, 0),
    (JUMP_IF_AT_LEAST, 0, 1, FIRST_NEW_CALL),
    (RETURN, 0, 0, FAIL | errno.ENOSYS),
    (RETURN, 0, 0, ALLOW),
]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
libc = ctypes.CDLL(None)
assert libc.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0
assert (
    libc.prctl(
        PR_SET_SECCOMP, SECCOMP_MODE_FILTER, struct.pack("HP", len(steps), ctypes.addressof(code))
    )
    == 0
)
os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
