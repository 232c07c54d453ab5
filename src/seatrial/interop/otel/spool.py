"""Spans wait on disk until the file has ended, since a trace's last span may be on its last line."""

import pickle
from collections.abc import Iterable
from typing import IO

from seatrial.interop.otel.otlp import Span


class Spool:
    """`scratch` is an unnamed file that nobody else can write."""

    def __init__(self, spans: Iterable[Span], scratch: IO[bytes]) -> None:
        self._scratch = scratch
        self._places: dict[str, list[tuple[int, int]]] = {}
        self._starts: dict[str, int] = {}
        offset = 0
        for span in spans:
            size = scratch.write(pickle.dumps(span))
            self._places.setdefault(span.trace, []).append((offset, size))
            self._starts[span.trace] = min(self._starts.get(span.trace, span.start_ns), span.start_ns)
            offset += size

    def traces(self) -> list[str]:
        """Their ids, in order of time."""
        return sorted(self._starts, key=self._starts.__getitem__)

    def spans_of(self, trace: str) -> list[Span]:
        """In order of time. A span that was sent twice counts once."""
        found: dict[str, Span] = {}
        for offset, size in self._places[trace]:
            self._scratch.seek(offset)
            span = pickle.loads(self._scratch.read(size))
            found[span.id] = span
        return sorted(found.values(), key=lambda span: span.start_ns)
