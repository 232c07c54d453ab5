"""Replies that come as server-sent events."""

import re
from collections.abc import Callable, Iterator

from seatrial.providers.api import Reply, WireFormat
from seatrial.providers.decoding import decode_or_text, mapping

# A lone CR at the very end may be half of a CRLF, so it waits for the next byte.
_BLANK_LINE = re.compile(rb"(?:\r\n|\n|\r(?!\n))(?:\r\n|\n|\r(?=[^\n]))")
_HAS_USAGE = re.compile(rb'"usage"\s*:\s*\{')
_PARSED_AT_ONCE = 64 << 10
"""Events are parsed in batches, which is quicker, but never so many that other trials would wait."""


class StreamReader:
    """Reads a stream as it passes, and gives back the whole events that the caller should see."""

    def __init__(self, api: WireFormat, scrub: Callable[[bytes], bytes], hide_usage: bool) -> None:
        self._api = api
        self._scrub = scrub
        self._hide_usage = hide_usage
        self._stream = api.stream()
        self._unfinished = bytearray()
        self._unparsed = bytearray()

    def feed(self, chunk: bytes) -> bytes:
        return self._take(self._whole_events(chunk))

    def end(self, cut: bool) -> tuple[bytes, Reply]:
        """What came after the last whole event, and the reply."""
        stream = self._stream
        self._parse()
        unfinished = not (stream.closed or stream.error)
        rest = self._take(bytes(self._unfinished))
        self._parse()
        if unfinished and stream.error and stream.error.get("type") == "unreadable_reply":
            stream.error = None  # Half an event is a cut, not a garbled reply.
        return rest, self._api.read_stream(stream, cut)

    def _whole_events(self, chunk: bytes) -> bytes:
        pending = self._unfinished
        if not pending and chunk.endswith(b"\n\n"):
            return chunk
        searched = max(len(pending) - 3, 0)
        pending += chunk
        if pending.find(b"\r", searched) >= 0:
            end = max((match.end() for match in _BLANK_LINE.finditer(pending, searched)), default=0)
        else:
            end = blank + 2 if (blank := pending.rfind(b"\n\n", searched)) >= 0 else 0
        events = bytes(pending[:end])
        del pending[:end]
        return events

    def _take(self, events: bytes) -> bytes:
        events = self._scrub(events)
        self._unparsed += events
        if len(self._unparsed) > _PARSED_AT_ONCE:
            self._parse()
        return _without_usage(events) if self._hide_usage and _HAS_USAGE.search(events) else events

    def _parse(self) -> None:
        self._stream.feed(_data_in(bytes(self._unparsed)))
        self._unparsed.clear()


def _data_in(events: bytes) -> Iterator[bytes]:
    """The data of each event that has any."""
    lines: list[bytes] = []
    for line in [*events.splitlines(), b""]:
        if line:
            if line[:5] == b"data:":
                lines.append(line[5:])
        elif lines:
            yield b"\n".join(lines)
            lines.clear()


def _without_usage(events: bytes) -> bytes:
    """Leaves out the data of a Chat event that holds usage alone."""
    kept, start = [], 0
    while usage := _HAS_USAGE.search(events, start):
        begins = max(events.rfind(b"data:", start, usage.start()), start)
        ends = blank.end() if (blank := _BLANK_LINE.search(events, usage.end())) else len(events)
        data = mapping(decode_or_text(b"".join(_data_in(events[begins:ends]))))
        kept.append(events[start : begins if data.get("usage") and not data.get("choices") else ends])
        start = ends
    return b"".join([*kept, events[start:]])
