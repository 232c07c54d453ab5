"""Split the difference between a commit and the working copy into edits, and apply any set of them to a checkout."""

import ast
import json
import os
import re
import shutil
import tomllib
import warnings
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

from seatrial.explain.search import Version
from seatrial.files.survey import TOOLS_OWN
from seatrial.runner.git.checkout import Checkout
from seatrial.runner.git.repository import listed
from seatrial.runner.git.untracked import is_installed

_MOST_BYTES = 256 << 10
"""A larger file is one edit, as a binary one is."""
_MOST_PAIRS = 2500
"""Finding which lines or files are alike takes time for each pair."""
_DEFINITION = re.compile(
    rb"\b(?:def|class|function|const|let|var|as) +(\w+)|^\s*(\w+)(?::[^=\n]+)? *=[^=]|\bimport +([\w, ]+)",
    re.M,
)


def _parse_python(content: bytes) -> object:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(content)


_PARSERS: dict[str, Callable[[bytes], object]] = {
    ".py": _parse_python,
    ".json": json.loads,
    ".toml": lambda content: tomllib.loads(content.decode()),
}


class ChangedFile(NamedTuple):
    old_path: str | None
    """From the top of the repository. None for a new file."""
    new_path: str | None
    """None for a deleted file."""
    old: Sequence[bytes] = ()
    new: Sequence[bytes] = ()
    """The lines, with their endings. Both are empty unless it is text."""
    is_text: bool = True

    @property
    def path(self) -> str:
        return self.new_path or self.old_path or ""


class Edit(NamedTuple):
    """A line that was added, removed or changed. With neither line, what happened to the file as a whole."""

    file: ChangedFile
    hunk: int
    old: int | None = None
    new: int | None = None
    """Each is counted from 0."""
    before: int = 0
    """The old line at which it is applied."""

    @property
    def is_of_file(self) -> bool:
        return self.old is None and self.new is None

    @property
    def removed(self) -> bytes:
        if self.is_of_file and not self.file.new_path:
            return b"".join(self.file.old)
        return b"" if self.old is None else self.file.old[self.old]

    @property
    def added(self) -> bytes:
        return b"" if self.new is None else self.file.new[self.new]


class Diff:
    """The edits from a checkout's commit to the working copy, with the files that git does not yet track."""

    def __init__(self, checkout: Checkout, private: Collection[Path]) -> None:
        self._top = checkout.repository
        self.edits: list[Edit] = []
        self._of_file: list[range] = []
        for file in _with_renames(list(_changed_files(checkout, private))):
            start, hunk = len(self.edits), self.edits[-1].hunk + 1 if self.edits else 0
            moved = file.old_path and file.old_path != file.new_path
            if moved or not file.is_text or file.old == file.new or self._has_new_mode(checkout, file):
                self.edits.append(Edit(file, hunk))
            if file.new_path:
                self.edits += _line_edits(file, hunk + 1)
            self._of_file.append(range(start, len(self.edits)))

    @property
    def hunks(self) -> list[int]:
        return [edit.hunk for edit in self.edits]

    def related_hunks(self) -> list[int]:
        """Group the hunks that define and use a name which the change adds or removes. Apart, they seldom run."""
        words = [set(re.findall(rb"\w+", edit.added + b" " + edit.removed)) for edit in self.edits]
        hunks_with = defaultdict(set)
        for edit, used in zip(self.edits, words, strict=True):
            for word in used:
                hunks_with[word].add(edit.hunk)
        group = {hunk: hunk for hunk in self.hunks}

        def top(hunk: int) -> int:
            while group[hunk] != hunk:
                group[hunk] = hunk = group[group[hunk]]
            return hunk

        for numbers in self._of_file:
            file = self.edits[numbers[0]].file
            changed = _defined(b"".join(file.old)) ^ _defined(b"".join(file.new))
            names = {name: hunks_with[name] for name in changed}
            if file.old_path != file.new_path:
                for path in filter(None, (file.old_path, file.new_path)):
                    name = os.fsencode(Path(path).stem)
                    names[name] = {self.edits[numbers[0]].hunk, *hunks_with[name]}
            for first, *others in filter(None, names.values()):
                for other in others:
                    group[top(other)] = top(first)
        return [top(hunk) for hunk in self.hunks]

    def parses(self, version: Version) -> bool:
        """Return False if a file is cut in a place where it cannot be read. This spares starting the agent."""
        for file, edits in self._applied(version):
            parse = _PARSERS.get(Path(file.path).suffix) if file.new else None
            if parse and not _accepts(parse, _content(file, edits)) and _accepts(parse, b"".join(file.new)):
                return False
        return True

    def apply(self, version: Version, copy: Path) -> None:
        """Make the edits in a new checkout. Raises `OSError` if they cannot be made without others."""
        applied = list(self._applied(version))
        for file, edits in applied:
            if file.old_path and edits[0].is_of_file:
                _inside(copy, file.old_path).unlink()
        for file, edits in applied:
            is_new = edits[0].is_of_file or not file.old_path
            if not (name := file.new_path if is_new else file.old_path):
                continue
            place = _inside(copy, name)
            place.parent.mkdir(parents=True, exist_ok=True)
            if is_new and os.path.lexists(place):
                place.rmdir()
            if file.is_text:
                place.write_bytes(_content(file, edits))
            else:
                shutil.copyfile(self._top / name, place, follow_symlinks=False)
            if is_new and not place.is_symlink():
                shutil.copymode(self._top / name, place)

    def _applied(self, version: Version) -> Iterator[tuple[ChangedFile, list[Edit]]]:
        for numbers in self._of_file:
            if edits := [self.edits[each] for each in numbers if each in version]:
                yield edits[0].file, edits

    def _has_new_mode(self, checkout: Checkout, file: ChangedFile) -> bool:
        return file.old_path == file.new_path and _is_executable(checkout.copy / file.path) != _is_executable(
            self._top / file.path
        )


def _changed_files(checkout: Checkout, private: Collection[Path]) -> Iterator[ChangedFile]:
    top = checkout.repository
    left_out = {*private, *checkout.lent}
    untracked = [
        path
        for path in listed(top, "ls-files", "-z", "--others", "--exclude-standard")
        if left_out.isdisjoint((path, *path.parents))
        and TOOLS_OWN.isdisjoint(path.relative_to(top).parts)
        and not any(map(is_installed, path.parents[: len(path.parts) - len(top.parts) - 1]))
    ]
    for path in sorted({*checkout.changed, *untracked}):
        name, copied = path.relative_to(top).as_posix(), checkout.copy_of(path)
        was, is_now = _is_file(copied), _is_file(path)
        if not (was or is_now) or (was and not copied.is_symlink() and not checkout.holds(copied)):
            continue
        old, new = _lines(copied) if was else [], _lines(path) if is_now else []
        paths = name if was else None, name if is_now else None
        if old is None or new is None:
            yield ChangedFile(*paths, is_text=False)
        elif old != new or was != is_now or _is_executable(copied) != _is_executable(path):
            yield ChangedFile(*paths, old, new)


def _is_file(path: Path) -> bool:
    return path.is_symlink() or path.is_file()


def _is_executable(path: Path) -> bool:
    return bool(path.stat().st_mode & 0o100)


def _lines(path: Path) -> list[bytes] | None:
    if path.is_symlink() or path.stat().st_size > _MOST_BYTES or b"\0" in (content := path.read_bytes()):
        return None
    return split_lines(content)


def split_lines(content: bytes) -> list[bytes]:
    """Split as git does, at line feeds alone."""
    return re.findall(rb"[^\n]*\n|[^\n]+", content)


def _with_renames(files: list[ChangedFile]) -> list[ChangedFile]:
    """Join each deleted file with a new one that has at least half of its lines."""
    deleted, new = (
        [each for each in files if each.old and not each.new_path],
        [each for each in files if each.new and not each.old_path],
    )
    few = len(deleted) * len(new) <= _MOST_PAIRS
    for gone in deleted:
        alike = [
            (SequenceMatcher(None, gone.old, each.new).quick_ratio(), each)
            for each in new
            if few or Path(each.path).name == Path(gone.path).name
        ]
        likeness, found = max(alike, key=lambda pair: pair[0], default=(0, gone))
        if likeness >= 0.5:
            new.remove(found)
            files.remove(gone)
            files[files.index(found)] = found._replace(old_path=gone.old_path, old=gone.old)
    return files


def _line_edits(file: ChangedFile, first_hunk: int) -> Iterator[Edit]:
    changes = (each for each in SequenceMatcher(None, file.old, file.new).get_opcodes() if each[0] != "equal")
    for hunk, (_, start, end, new_start, new_end) in enumerate(changes, first_hunk):
        before = start
        for old, new in _paired(file, range(start, end), range(new_start, new_end)):
            yield Edit(file, hunk, old, new, before)
            before += old is not None


def _paired(file: ChangedFile, old: range, new: range) -> Iterator[tuple[int | None, int | None]]:
    """Pair each old line with the new one that is most like it, so that a reworded line is one edit."""
    if 1 < len(old) * len(new) <= _MOST_PAIRS:
        then, now = {i: _words(file.old[i]) for i in old}, {j: _words(file.new[j]) for j in new}
        # Of equally good pairs, the first wins.
        likeness, i, j = max(
            (SequenceMatcher(None, then[i], now[j]).ratio(), -i, -j) for i in old for j in new
        )
        if likeness >= 0.5:
            yield from _paired(file, range(old.start, -i), range(new.start, -j))
            yield -i, -j
            yield from _paired(file, range(1 - i, old.stop), range(1 - j, new.stop))
            return
    if len(old) == len(new):
        yield from zip(old, new, strict=True)
    else:
        yield from ((each, None) for each in old)
        yield from ((None, each) for each in new)


def _words(line: bytes) -> list[str]:
    text = line.decode(errors="replace")
    return re.findall(r"\w+", text)[:200] or text.split()


def _content(file: ChangedFile, edits: list[Edit]) -> bytes:
    lines: list[bytes] = []
    done = 0
    for edit in edits:
        if not edit.is_of_file:
            lines += [*file.old[done : edit.before], *filter(None, [edit.added])]
            done = edit.before + (edit.old is not None)
    lines += file.old[done:]
    # A last line may have no ending, and may no longer be the last.
    return b"".join([*(line if line.endswith(b"\n") else line + b"\n" for line in lines[:-1]), *lines[-1:]])


def _defined(code: bytes) -> set[bytes]:
    return {name for found in _DEFINITION.findall(code) for name in re.findall(rb"\w+", b" ".join(found))}


def _accepts(parse: Callable[[bytes], object], content: bytes) -> bool:
    try:
        parse(content)
    except (SyntaxError, ValueError, RecursionError):
        return False
    return True


def _inside(copy: Path, name: str) -> Path:
    """A link in the checkout must not lead a write out of it."""
    place = copy / name
    if place.parent.resolve() != place.parent:
        raise NotADirectoryError(name)
    return place
