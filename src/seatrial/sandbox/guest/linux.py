"""Make the Linux system calls that Python does not wrap."""

from __future__ import annotations

import ctypes
import os
import struct

_libc = ctypes.CDLL(None, use_errno=True)

PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 36, 38

_CAPABILITY_HEADER = struct.pack("Ii", 0x20080522, 0)
_NO_CAPABILITIES = bytes(24)
_capset = _libc.capset


def call(name: str, *args: int | str | bytes | None) -> int:
    """Call a function of the C library. Raises `OSError`, naming the function, if it fails."""
    result: int = getattr(_libc, name)(*map(_as_c, args))
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{name}: {os.strerror(code)}")
    return result


def _as_c(value: int | str | bytes | None) -> object:
    if isinstance(value, int):
        return ctypes.c_long(value)
    return os.fsencode(value) if isinstance(value, str) else value


def prctl(option: int, value: int, extra: bytes | None = None) -> None:
    call("prctl", option, value, extra, 0, 0)


def address_of(content: bytes) -> int:
    return ctypes.cast(ctypes.c_char_p(content), ctypes.c_void_p).value or 0


def drop_capabilities() -> None:
    # Not through `call`: this runs in every trial, where each page touched is a page copied.
    if _capset(_CAPABILITY_HEADER, _NO_CAPABILITIES):
        raise OSError(ctypes.get_errno(), "could not drop capabilities")
