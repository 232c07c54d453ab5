"""Answer the name lookups of a sandbox that has a network of its own."""

import socket
import struct
from collections.abc import Callable

_HEADER = struct.Struct("!2sHHHHH")
_REPLY, _SERVER_FAILURE = 0x8580, 2
_IPV4, _REVERSE = 1, 12
# The name in the question, its type and class, a minute to live, and four bytes of address.
_ANSWER = struct.pack("!HHHIH", 0xC000 | _HEADER.size, _IPV4, 1, 60, 4)


def answer_query(query: bytes, resolve: Callable[[str], str | None]) -> tuple[bytes, str]:
    """Return the reply to a DNS query, and the name if it was refused. A malformed query gets no reply."""
    labels, at = [], _HEADER.size
    while at < len(query) and 0 < query[at] < 64:
        labels.append(query[at + 1 : at + 1 + query[at]])
        at += query[at] + 1
    if query[4:6] != b"\0\1" or len(query) < at + 5 or query[at]:
        return b"", ""
    name, kind = b".".join(labels).decode(errors="replace").lower(), int.from_bytes(query[at + 1 : at + 3])
    address = resolve(name)
    # A refused name fails as it does on a machine with no network, and not as one that does not exist.
    flags = _REPLY if address else _REPLY | _SERVER_FAILURE
    answers = [_ANSWER + socket.inet_aton(address)] if address and kind == _IPV4 else []
    reply = _HEADER.pack(query[:2], flags, 1, len(answers), 0, 0) + query[_HEADER.size : at + 5]
    return reply + b"".join(answers), "" if address or kind == _REVERSE else name
