"""Read a whole YAML or JSON file. Line numbers are looked up only when there is an error to report."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from seatrial.files.json_text import parse_json
from seatrial.files.text import Place, read_text

WORTH_STREAMING = 1 << 20
_MANY_OBJECTS = 100_000


class Document(NamedTuple):
    """A parsed file, with the content needed to find line numbers."""

    data: Any
    path: Path | None = None
    content: bytes = b""
    """The file as UTF-8, which the YAML parser reads in place. A `str` could take four times the memory."""

    @property
    def text(self) -> str:
        return self.content.decode()

    def lines(self, places: Sequence[Place]) -> list[int | None]:
        if not self.content:
            return [None] * len(places)
        from seatrial.files.yaml_text import find_lines

        return find_lines(self.content, places)


def read_document(path: Path, streamed: str = "") -> Document:
    """Read a file. In long YAML, a list that is the root or is under the key `streamed` may come as an iterator."""
    with paused_gc():
        if path.suffix.lower() == ".json":
            text = read_text(path)
            return Document(parse_json(text, path), path, text.encode())
        from seatrial.files.yaml_text import parse_yaml, parse_yaml_streaming

        content = read_text(path).encode()
        if streamed and len(content) > WORTH_STREAMING:
            return Document(parse_yaml_streaming(content, path, streamed), path, content)
        return Document(parse_yaml(content, path), path, content)


@contextmanager
def paused_gc() -> Iterator[None]:
    """Pause garbage collection. Parsing creates many objects and no cycles, so collections only slow it."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            if gc.get_count()[0] > _MANY_OBJECTS and not gc.get_freeze_count():
                # Counts them all as old at once. Otherwise each would be walked twice on its way there.
                gc.freeze()
                gc.unfreeze()
            gc.enable()
