"""Read a streamed reply while it is relayed."""

from collections.abc import Callable

from seatrial.providers.api import Reply, WireFormat

_PARSED_AT_ONCE = 64 << 10
"""Events are parsed in batches, which is quicker, but never so many that other trials would wait."""


class StreamReader:
    """Decode a stream as it passes, and return the whole events that the caller should see."""

    def __init__(self, wire_format: WireFormat, scrub: Callable[[bytes], bytes], hide_usage: bool) -> None:
        self._format = wire_format
        self._scrub = scrub
        self._hide_usage = hide_usage
        self._stream = wire_format.stream()
        self._unfinished = bytearray()
        self._unparsed = bytearray()

    def feed(self, chunk: bytes) -> bytes:
        return self._take(self._whole_events(chunk))

    def end(self, cut: bool) -> tuple[bytes, Reply]:
        """Return what came after the last whole event, and the reply."""
        stream = self._stream
        self._parse()
        unfinished = not (stream.closed or stream.error)
        rest = self._take(bytes(self._unfinished))
        self._parse()
        if unfinished and stream.error and stream.error.get("type") == "unreadable_reply":
            stream.error = None  # Half an event is a cut, not a garbled reply.
        return rest, self._format.read_stream(stream, cut)

    def _whole_events(self, chunk: bytes) -> bytes:
        pending = self._unfinished
        searched = len(pending)
        if not searched and self._stream.whole_length(chunk, 0) == len(chunk):
            return chunk
        pending += chunk
        end = self._stream.whole_length(pending, searched)
        events = bytes(pending[:end])
        del pending[:end]
        return events

    def _take(self, events: bytes) -> bytes:
        events = self._stream.scrubbed(events, self._scrub)
        self._unparsed += events
        if len(self._unparsed) > _PARSED_AT_ONCE:
            self._parse()
        return self._stream.without_usage(events) if self._hide_usage else events

    def _parse(self) -> None:
        self._stream.feed(bytes(self._unparsed))
        self._unparsed.clear()
