"""Server-sent events."""

import re

# A lone CR at the very end may be half of a CRLF, so it waits for the next byte.
_BLANK_LINE = re.compile(rb"(?:\r\n|\n|\r(?!\n))(?:\r\n|\n|\r(?=[^\n]))")


class Splitter:
    """Cuts a stream into whole events, keeping every byte."""

    def __init__(self) -> None:
        self._pending = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        pending = self._pending
        searched = max(len(pending) - 3, 0)
        pending += chunk
        if pending.find(b"\r", searched) < 0:
            end = pending.rfind(b"\n\n", searched)
            events = [event + b"\n\n" for event in bytes(pending[:end]).split(b"\n\n")] if end >= 0 else []
        else:
            ends = [match.end() for match in _BLANK_LINE.finditer(pending, searched)]
            events = [bytes(pending[start:end]) for start, end in zip([0, *ends], ends, strict=False)]
        del pending[: sum(map(len, events))]
        return events

    def rest(self) -> bytes:
        """What came after the last whole event."""
        return bytes(self._pending)


def data_of(event: bytes) -> bytes:
    return b"\n".join([line[5:] for line in event.splitlines() if line.startswith(b"data:")]).strip()
