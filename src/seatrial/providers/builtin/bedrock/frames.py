"""Read AWS event streams. A frame is two lengths and their checksum, headers, a payload and a last checksum."""

import struct
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator
from zlib import crc32

import msgspec

from seatrial.providers.api import Body, Stream, failure
from seatrial.providers.decoding import decode, mapping, text

_PRELUDE = struct.Struct(">III")
_FRAMING = _PRELUDE.size + 4
_TEXT_TYPES = (6, 7)
_VALUE_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}
"""By a header's type, for those that do not give their length."""


class FrameStream(Stream):
    """Subclasses get each event as `{type: payload}` in `add`, or, for a `chunk`, the JSON that it wraps."""

    def whole_length(self, pending: bytes | bytearray, searched: int) -> int:
        try:
            return max((end for _, _, end in _spans(pending)), default=0)
        except ValueError:
            return len(pending)  # No later frame can be found, so nothing is held back.

    def feed(self, content: bytes) -> None:
        try:
            for start, middle, end in _spans(content):
                if crc32(content[start : end - 4]) != int.from_bytes(content[end - 4 : end]):
                    raise ValueError("its checksum is wrong")
                self._take(_headers(content[start + _PRELUDE.size : middle]), content[middle : end - 4])
        except (ValueError, LookupError) as error:
            self.unread_call = "a frame of the stream cannot be read"
            self.error = self.error or failure(
                "unreadable_reply", f"A frame of the stream is garbled: {error}."
            )

    def _take(self, headers: dict[str, str], payload: bytes) -> None:
        data = mapping(decode(payload)) if payload else {}
        if kind := headers.get(":exception-type") or headers.get(":error-code"):
            message = text(data.get("message") or data.get("Message")) or headers.get(":error-message", "")
            self.error = self.error or failure(kind[0].upper() + kind[1:], message)
        elif (kind := headers[":event-type"]) == "chunk":
            self.add(mapping(decode(b64decode(text(data.get("bytes"))))))
        else:
            self.add({kind: data})

    def scrubbed(self, content: bytes, scrub: Callable[[bytes], bytes]) -> bytes:
        if (plainly := scrub(content)) == content:
            return content
        frames, end = [], 0
        try:
            for start, middle, end in _spans(content):
                headers = content[start + _PRELUDE.size : middle]
                frames.append(_frame(scrub(headers), _scrubbed(content[middle : end - 4], scrub)))
        except ValueError:
            return plainly
        return b"".join([*frames, scrub(content[end:])])


def _spans(content: bytes | bytearray) -> Iterator[tuple[int, int, int]]:
    """Yield where each whole frame starts, where its payload starts, and where it ends."""
    start = 0
    while len(content) - start >= _PRELUDE.size:
        total, headers, checksum = _PRELUDE.unpack_from(content, start)
        if crc32(content[start : start + 8]) != checksum or total < headers + _FRAMING:
            raise ValueError("its lengths are wrong")
        if start + total > len(content):
            return
        yield start, start + _PRELUDE.size + headers, start + total
        start += total


def _headers(raw: bytes) -> dict[str, str]:
    """Return the headers whose values are text."""
    found, at = {}, 0
    while at < len(raw):
        name_end = at + 1 + raw[at]
        name, kind, at = raw[at + 1 : name_end], raw[name_end], name_end + 1
        if kind in _TEXT_TYPES:
            end = at + 2 + int.from_bytes(raw[at : at + 2])
            found[name.decode()], at = raw[at + 2 : end].decode(errors="replace"), end
        else:
            at += _VALUE_SIZES[kind]
    return found


def _frame(headers: bytes, payload: bytes) -> bytes:
    lengths = struct.pack(">II", len(headers) + len(payload) + _FRAMING, len(headers))
    start = lengths + crc32(lengths).to_bytes(4) + headers + payload
    return start + crc32(start).to_bytes(4)


def _scrubbed(payload: bytes, scrub: Callable[[bytes], bytes]) -> bytes:
    data: Body = mapping(decode(payload)) if b'"bytes"' in payload else {}
    if wrapped := text(data.get("bytes")):
        payload = msgspec.json.encode(data | {"bytes": b64encode(scrub(b64decode(wrapped))).decode()})
    return scrub(payload)
