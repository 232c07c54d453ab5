"""Turn a workspace's changes into what the trace keeps. Its size is bounded, whatever the agent wrote."""

import difflib
import re
import stat
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from os.path import dirname
from typing import Literal

from seatrial.core.workspace import NO_ROOM, FileChange, FileState, WorkspaceRecord, is_incidental, matches
from seatrial.sandbox.workspace.area import Area, Base, Changes
from seatrial.sandbox.workspace.folder import Folder

_MOST_CHANGES, _MOST_A_GLOB = 1000, 20
_LARGEST_TEXT = 1 << 20
_MOST_READ = 8 << 20
_LONGEST_DIFF, _ALL_DIFFS, _ALL_CHANGED_FILES = 50_000, 300_000, 50_000
_CONTEXT = 3
_MOST_COMPARISONS = 4_000_000
"""The time to match lines grows with the product of their numbers."""
_ABSENT = FileState("absent")
_DESCRIBED = {"special": "a pipe or socket", "folder": "a folder", "large": "too large to show"}

Scrub = Callable[[str], str]


def read_record(
    area: Area, changes: Changes, named: Sequence[str], protected: Sequence[str], scrub: Scrub
) -> WorkspaceRecord:
    """Describe the changes, those that match a `protected` glob first, and keep the `named` files whole."""
    assert area.base
    base, changed = area.base, _worth_listing(area.base, changes)

    def covered(glob: str) -> Iterator[str]:
        return (name for name in changed if any(matches(glob, each) for each in (name, *base.aliases(name))))

    first = [name for glob in protected for name in islice(covered(glob), _MOST_A_GLOB)]
    listed = list(dict.fromkeys([*first, *changed[:_MOST_CHANGES]]))
    names = (name.removesuffix("/") for name in named) if changes.is_whole else ()
    files = {name: _final_state(area, changes, name) for name in names}
    described, unread, diff_room, file_room = [], _MOST_READ, _ALL_DIFFS, _ALL_CHANGED_FILES
    for name in listed:
        kind: Literal["added", "modified", "deleted"] = (
            "deleted" if name in changes.removed else "modified" if name in base.entries else "added"
        )
        aliases = tuple(map(_printable, base.aliases(name)))
        if min(unread, diff_room) <= 0:
            described.append(FileChange(_printable(name), kind, note=NO_ROOM, aliases=aliases))
            continue
        before = _state(base.folder, name)
        after = _ABSENT if kind == "deleted" else _state(area.folder, name)
        diff, note = _compared(before, after, scrub)
        described.append(FileChange(_printable(name), kind, diff, note, aliases))
        unread -= len(before.text) + len(after.text)
        diff_room -= len(diff)
        if len(after.text) <= file_room and name == _printable(name):
            files[name], file_room = after, file_room - len(after.text)
    omitted = len(changed) - len(listed)
    return WorkspaceRecord(
        tuple(sorted(described, key=lambda change: change.path)),
        omitted,
        tuple(protected) if omitted else (),
        files,
        "" if changes.is_whole else f"the agent {changes.excess}",
    )


def _worth_listing(base: Base, changes: Changes) -> list[str]:
    """Leave out tools' caches, and each added or removed folder whose content is listed in its place.

    The project's own files come first, and then the least deep, so that a build's output cannot crowd them out.
    """
    names = {*changes.written, *changes.removed}
    implied = {
        folder
        for folder in map(dirname, names)
        if folder not in changes.written or folder not in base.entries
    }
    listed = (name for name in names - implied if not is_incidental(name))
    return sorted(listed, key=lambda name: (name not in base.entries, name.count("/"), name))


def _final_state(area: Area, changes: Changes, name: str) -> FileState:
    assert area.base

    def holder(path: str) -> Folder:
        return area.folder if path in changes.written or path in changes.removed else base

    base, above = area.base.folder, name
    while above := dirname(above):
        if (status := holder(above).status(above)) and stat.S_ISLNK(status.st_mode):
            return FileState("link")
    return _ABSENT if name in changes.removed else _state(holder(name), name)


def _state(folder: Folder, name: str) -> FileState:
    if (status := folder.status(name)) is None:
        return _ABSENT
    if stat.S_ISLNK(status.st_mode):
        return FileState("link", _printable(folder.link_target(name)))
    if not stat.S_ISREG(status.st_mode):
        return FileState("folder" if stat.S_ISDIR(status.st_mode) else "special")
    if status.st_size > _LARGEST_TEXT:
        return FileState("large")
    with folder.open(name) as file:
        content = file.read(_LARGEST_TEXT)
    try:
        return FileState("binary") if b"\0" in content else FileState("text", content.decode())
    except UnicodeDecodeError:
        return FileState("binary")


def _compared(before: FileState, after: FileState, scrub: Scrub) -> tuple[str, str]:
    """Return a diff and a note. Secrets go first, since a diff's marks or its cut could split one."""
    for state, lead in ((after, ""), (before, "" if after is _ABSENT else "was ")):
        if state.kind not in ("text", "absent"):
            what = (
                f"a link to {state.text}" if state.kind == "link" else _DESCRIBED.get(state.kind, state.kind)
            )
            if state is after or after is _ABSENT:
                return "", what
            return _cut("", scrub(after.text))[0], lead + what
    diff, note = _cut(scrub(before.text), scrub(after.text))
    if not diff and before.kind == after.kind:
        return "", "its permissions changed" if before == after else "only a secret changed"
    return diff, note


def _cut(before: str, after: str) -> tuple[str, str]:
    diff = "".join(unified_diff(before, after))
    left_out = len(diff) - _LONGEST_DIFF
    return diff[:_LONGEST_DIFF], f"{left_out:,} more characters are left out" if left_out > 0 else ""


def unified_diff(before: str, after: str) -> Iterator[str]:
    """Yield the hunks' lines. Where matching lines would take too long, all between the ends is replaced."""
    old, new = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (before, after))
    start = _lines_in_common(old, new)
    end = _lines_in_common(old[start:][::-1], new[start:][::-1])
    start, end = max(start - _CONTEXT, 0), max(end - _CONTEXT, 0)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    lines: Iterator[str] = islice(difflib.unified_diff(old, new, n=_CONTEXT), 2, None)
    if len(old) * len(new) > _MOST_COMPARISONS:
        header = f"@@ -1,{len(old)} +1,{len(new)} @@\n"
        lines = iter([header, *(f"-{each}" for each in old), *(f"+{each}" for each in new)])
    for line in lines:
        if line.startswith("@@"):
            yield re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + start), line)
        else:
            yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"


def _lines_in_common(old: list[str], new: list[str]) -> int:
    differing = (at for at, (one, other) in enumerate(zip(old, new, strict=False)) if one != other)
    return next(differing, min(len(old), len(new)))


def _printable(name: str) -> str:
    return name.encode(errors="surrogateescape").decode(errors="replace")
