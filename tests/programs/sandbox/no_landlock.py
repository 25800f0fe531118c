"""Runs a program as on a kernel without Landlock: a seccomp filter makes `landlock_create_ruleset` fail with ENOSYS."""

import ctypes
import errno
import os
import struct
import sys

LANDLOCK_CREATE_RULESET, SET_NO_NEW_PRIVS, SET_SECCOMP, FILTER_MODE = 444, 38, 22, 2
LOAD_CALL_NUMBER, JUMP_IF_EQUAL, RETURN, FAIL_WITH, ALLOW = 0x20, 0x15, 0x06, 0x50000, 0x7FFF0000

steps = [
    (LOAD_CALL_NUMBER, 0, 0, 0),
    (JUMP_IF_EQUAL, 0, 1, LANDLOCK_CREATE_RULESET),
    (RETURN, 0, 0, FAIL_WITH | errno.ENOSYS),
    (RETURN, 0, 0, ALLOW),
]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
program = struct.pack("HP", len(steps), ctypes.addressof(code))
prctl, zero = ctypes.CDLL(None).prctl, ctypes.c_ulong(0)
assert prctl(SET_NO_NEW_PRIVS, ctypes.c_ulong(1), zero, zero, zero) == 0
assert prctl(SET_SECCOMP, ctypes.c_ulong(FILTER_MODE), program, zero, zero) == 0
os.execv(sys.argv[1], sys.argv[1:])
