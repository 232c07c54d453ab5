"""Encode and decode the messages between the harness and the guest.

The harness sends `marshal` data. It takes back only fixed-size reports, JSON and text.
"""

from __future__ import annotations

import _socket
import marshal
import os
import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

FRAME = struct.Struct("<cQ")
"""A kind and a length, before that many bytes."""
MESSAGE, LOADED, TEXT, DATA, RAISED = b"O", b"L", b"T", b"D", b"R"
REFUSED, FAILED, UNFORKABLE = b"X", b"F", b"U"
STARTED = b"B"
"""The parent has set itself up and passed its self-test. None of the agent's code ran before this."""
BROKEN = b"!"
"""Seatrial's own code raised in the parent, whose log has the traceback."""
SIGNATURES = b"S"
"""The replaced functions' signatures, sent before the result of the import."""

REPORT = struct.Struct("<cBidd")
"""From a slot: a kind, a failure code, an exit code, CPU seconds and wall seconds."""
OPENED, USED, ENDED, WATCHING, BOUND = b"o", b"u", b"e", b"w", b"b"
WITHIN_LIMITS, OVER_MEMORY, OVER_PROCESSES, NOT_STARTED, NOT_SET_UP, LEFT_RUNNING = range(6)

KILL = struct.Struct("<Q")
"""To a slot: the number of the worker to kill, so that a late request cannot hit the next one."""

ADDRESS_SIZE = 48
"""To the parent: the gateway address of a new slot and the name of its folder, padded to this size."""

INSIDE = "/run/seatrial"
"""Where a slot's private folders are, in a sandbox that has files of its own."""
WORKSPACE, OVERLAY_PROBE = "workspace", "probe"
DATABASE, FETCHED, MAX_FETCHED = "database", ".fetched", 16 << 20
"""The folder of a SQLite database, and the file there, with its size limit, for the rows that the agent reads."""
IN_WORKSPACE, BASE = "in-workspace", "base"
"""In a slot's folder: a file that says where the next trial starts, and a link that names its overlay's base."""

NAMESPACE_GATEWAY = ("127.0.0.1", 18457)
"""Where the gateway listens in a slot that has a network of its own."""

_MARSHAL_VERSION = 4
"""Every supported Python reads it, and the agent's may be older than the harness's."""


def frame(kind: bytes, body: bytes = b"") -> bytes:
    return FRAME.pack(kind, len(body)) + body


def message(value: Any) -> bytes:
    return frame(MESSAGE, marshal.dumps(value, _MARSHAL_VERSION))


def read_message(fd: int) -> Any:
    """Read the next message, or None once the harness has exited. Only one is ever in flight."""
    first = os.read(fd, 4096)
    if not first:
        return None
    parts = [first[FRAME.size :]]
    missing = FRAME.unpack_from(first)[1] - len(parts[0])
    while missing:
        parts.append(os.read(fd, min(missing, 65536)))
        if not parts[-1]:
            return None
        missing -= len(parts[-1])
    return marshal.loads(b"".join(parts))


def write_all(fd: int, content: bytes) -> None:
    written = os.write(fd, content)
    while written < len(content):
        written += os.write(fd, memoryview(content)[written:])


def send(channel: _socket.socket, content: bytes, fds: Sequence[int]) -> None:
    rights = struct.pack(f"{len(fds)}i", *fds)
    channel.sendmsg([content], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, rights)])


def receive(channel: _socket.socket, size: int) -> tuple[bytes, list[int]]:
    flags = getattr(_socket, "MSG_CMSG_CLOEXEC", 0)
    content, extras, _, _ = channel.recvmsg(size, _socket.CMSG_SPACE(16), flags)
    return content, memoryview(extras[0][2]).cast("i").tolist() if extras else []
