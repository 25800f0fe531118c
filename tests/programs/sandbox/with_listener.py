"""Runs a program as on WSL 2, whose processes have a seccomp listener already. A process can't get a second one."""

import ctypes
import os
import platform
import struct
import sys

SECCOMP = {"x86_64": 317, "aarch64": 277}[platform.machine()]
SET_NO_NEW_PRIVS, SET_MODE_FILTER, NEW_LISTENER, RETURN, ALLOW = 38, 1, 8, 0x06, 0x7FFF0000

code = ctypes.create_string_buffer(struct.pack("HBBI", RETURN, 0, 0, ALLOW))
libc, zero = ctypes.CDLL(None), ctypes.c_ulong(0)
assert libc.prctl(SET_NO_NEW_PRIVS, ctypes.c_ulong(1), zero, zero, zero) == 0
assert libc.syscall(SECCOMP, SET_MODE_FILTER, NEW_LISTENER, struct.pack("HP", 1, ctypes.addressof(code))) >= 0
sys.exit(os.spawnvp(os.P_WAIT, sys.argv[1], sys.argv[1:]))
