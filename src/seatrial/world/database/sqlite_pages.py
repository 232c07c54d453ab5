"""Find the rows that may differ between two SQLite files from the pages that differ, without reading the rest.

The layout is that of https://www.sqlite.org/fileformat.html.
"""

import mmap
import sqlite3
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path

_INTERIOR, _LEAF = 5, 13
_CHUNK = 1 << 18
_MAX_DEPTH = 20

Span = tuple[int, int]
"""The first and last of a run of rowids."""


class Pages:
    """A database file, mapped for reading. Its pages are numbered from 1."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            self.content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        size = int.from_bytes(self.content[16:18], "big")
        self.size = 65536 if size == 1 else size

    def page(self, number: int) -> bytes:
        return self.content[(number - 1) * self.size : number * self.size]

    def differing(self, path: Path) -> set[int]:
        """Return the numbers of this file's pages that the file at `path` lacks or has otherwise."""
        found: set[int] = set()
        size, theirs = self.size, bytearray(_CHUNK)
        with path.open("rb", buffering=0) as file, memoryview(self.content) as ours:
            for start in range(0, len(ours), _CHUNK):
                length = file.readinto(theirs)
                if length < _CHUNK or not theirs.startswith(ours[start : start + _CHUNK]):
                    found.update(
                        (start + at) // size + 1
                        for at in range(0, min(_CHUNK, len(ours) - start), size)
                        if at + size > length
                        or not theirs.startswith(ours[start + at : start + at + size], at)
                    )
        return found

    def leaves(self, root: int, known: dict[int, list[int]], changed: set[int]) -> set[int]:
        """Return the leaves of a rowid table. `known` caches the original's children of interior pages."""
        level = [root]
        for _ in range(_MAX_DEPTH):
            if self.content[(level[0] - 1) * self.size] == _LEAF:  # All leaves are at one depth.
                return set(level)
            parents, level = level, []
            for each in parents:
                level += known[each] if each in known and each not in changed else self.children(each)
            if len(level) * self.size > len(self.content):
                break
        raise ValueError("its pages form no tree")

    def children(self, number: int) -> list[int]:
        page = self.page(number)
        if page[0] != _INTERIOR:
            raise ValueError(f"page {number} is not part of a table")
        cells = struct.unpack_from(f">{int.from_bytes(page[3:5], 'big')}H", page, 12)
        return [int.from_bytes(page[at : at + 4], "big") for at in (*cells, 8)]

    def spans(self, leaves: Iterable[int]) -> Iterator[Span]:
        for page in map(self.page, leaves):
            if count := int.from_bytes(page[3:5], "big"):
                yield _rowid(page, 0), _rowid(page, count - 1)


class Layout:
    """Which table owns each page of the original. Raises `sqlite3.Error` if SQLite was built without dbstat."""

    def __init__(self, pages: Pages, connection: sqlite3.Connection) -> None:
        self._pages = pages
        self._owners: dict[int, str] = {}
        self._holders: dict[int, int] = {}
        """The leaf whose row each overflow page continues."""
        self._leaves: dict[str, set[int]] = {}
        self._children: dict[int, list[int]] = {}
        names: dict[str, str] = {}
        holder = 0
        for name, number, kind in connection.execute("SELECT name, pageno, pagetype FROM dbstat"):
            self._owners[number] = names.setdefault(name, name)
            if kind == "overflow":
                self._holders[number] = holder
                continue
            holder = number
            if kind == "leaf":
                self._leaves.setdefault(name, set()).add(number)
            elif number > 1 and pages.page(number)[0] == _INTERIOR:
                self._children[number] = pages.children(number)

    def owners(self, changed: set[int]) -> set[str]:
        return {self._owners[number] for number in changed if number in self._owners}

    def spans(self, table: str, root: int, copy: Pages, changed: set[int]) -> tuple[list[Span], list[Span]]:
        """Return the rowids of the original and of the copy that are not on a leaf which both have unchanged.

        A page that was freed keeps its bytes, so an unchanged leaf counts only if the copy's tree still has it.
        """
        before, after = self._leaves[table], copy.leaves(root, self._children, changed)
        altered = {self._holders.get(number, number) for number in changed} & before & after
        return (
            list(self._pages.spans(before - after | altered)),
            list(copy.spans(after - before | altered)),
        )


def _rowid(page: bytes, cell: int) -> int:
    (at,) = struct.unpack_from(">H", page, 8 + 2 * cell)
    rowid = _varint(page, _varint(page, at)[1])[0]
    return rowid - (1 << 64) if rowid >> 63 else rowid


def _varint(page: bytes, start: int) -> tuple[int, int]:
    """Return the number at `start`, and where it ends."""
    value = 0
    for at in range(start, start + 8):
        value = value << 7 | page[at] & 0x7F
        if page[at] < 0x80:
            return value, at + 1
    return value << 8 | page[start + 8], start + 9
