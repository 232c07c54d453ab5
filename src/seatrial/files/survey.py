"""Hash and classify every file under a folder. A cache spares reading those that have not changed."""

import hashlib
import os
import re
import stat
import time
import zlib
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from seatrial.core.base import digest
from seatrial.core.errors import InputError
from seatrial.files.archives import is_archive, members_of
from seatrial.files.cache import cache_folder, sweep
from seatrial.files.credentials import is_credential, is_credential_member, keys_in_code
from seatrial.files.output import replacing

Kind = Literal["", "credential", "output"]

_VERSION = 5
"""Raise it when a file would be classified differently."""
_EMPTY = "e3b0c44298fc1c149afbf4c8"
_HEAD = 1 << 20
_HUGE = 256 << 20
_WORTH_CACHING_FILES, _WORTH_CACHING_BYTES = 300, 16 << 20
_SETTLED_NS = 2 * 10**9
"""A newer file could be written again with no change to its times, so it is not cached."""

TOOLS_OWN = {
    *(".git", ".hg", ".svn", ".seatrial", ".idea", "__pycache__", ".DS_Store", ".coverage"),
    *(".mypy_cache", ".pytest_cache", ".ruff_cache", ".hypothesis"),
}
_CODE = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".go")
_VERDICT = rb"(?:SHIP|REVIEW|BLOCK|PARTIAL)(?: \(\w+\))?"
_RUN = rb"[^\n]*\brun [^\n]*[0-9a-f]{12}"
# What `--json` prints, which `jq` may have indented. A space stands for any white space, or none.
_JSON_LINES = [
    rb"\[?\s*\{\s*" + each.replace(b" ", rb"\s*")
    for each in (
        rb'"case": "[^\n]{0,1000}?", "repeat": \d+, "status": "\w+", "(?:reason|score)":',
        rb'"run": "[0-9a-f]{12}", "suite":',
        rb'"baseline": "[0-9a-f]{12}", "candidate":',
        rb'"case": \{ "id":.{0,20000}?"version": "[0-9a-f]{24}", "place":',
        rb'"id": "[^"]+", "label": [\w.]+, "question": ".{0,20000}?", "task": ".{0,20000}?", "expected":',
    )
]
_OUTPUT = re.compile(
    b"|".join(
        [
            rb'<\?xml[^>]*>\s*<testsuites [^>]*>\s*<testsuite .{0,2000}?\.gate" name="verdict"',
            rb"<!doctype html>.{0,600}?<title>" + _VERDICT + b": " + _RUN,
            rb"(?:<!--[^\n]*\n+)?## \S+ " + _VERDICT + b": " + _RUN,
            rb"(?:\xef\xbb\xbf)?(?:case,repeat,status,score,reason,output,|id,label,question,task,expected,)",
            *_JSON_LINES,
            rb'\{\s*"seatrial_baseline":',
            rb"seatrial index [0-9a-f]{24}\n",
            rb'\[\s*\{\s*"digest": "[0-9a-f]{24}",\s*"request":',
            rb'\{"resourceSpans":.{0,2000}?"seatrial\.run"',
        ]
    ),
    re.DOTALL,
)
_LOG_NAME = re.compile(r"(?:^|/)[^/.]+\Z|\.(?:log|txt|out|err|stdout|stderr|json|jsonl)\Z")
# Each is a line of a command's output, after a word of it that is far quicker to look for.
_LOG_LINES = [
    (b"Run ", rb"Run [0-9a-f]{12}(?:: [\d,]+ to try| is unf| cannot be)"),
    (b" run ", rb"Going by run [0-9a-f]{12}, | " + _VERDICT + b"  " + _RUN),
    (b" against ", b" " + _VERDICT + rb"  \S+ against "),
    (
        b", repeat ",
        rb"[^\n]{1,200}, repeat \d+(?:: (?:passed|failed|errored) \(|, \w+\r?\n(?:Why|Question)  )",
    ),
    (b" #", rb"(?:passed |failed |errored)  [^\n]{1,81} #\d+  "),
    (b"# version: ", rb"# version: [0-9a-f]{24}\r?\nid: "),
    (b" UTC  ", rb"\d+  \d{4}-\d\d-\d\d \d\d:\d\d UTC  [^\n]*\n[^\n]*\bexpect\b"),
    (b" unchanged.", rb"\S+@\d+ to \S+@\d+: [\d,]+ added, "),
    (b" in the answer, got ", rb'[^\n]{0,2000}?\bexpected \\?"[^\n]{1,300}?" in the answer, got '),
]
_LOG_LEAD = rb"(?:\d{4}-\d\d-\d\dT[\d:.]+Z )?"
"""The time that a CI service puts before each line of its log."""
_COLOUR = rb"\x1b\[[\d;]*m"
_PARQUET_EXPORT = re.compile(
    rb"case.{1,40}repeat.{1,40}status.{1,40}score.{1,40}reason.{1,40}output", re.DOTALL
)


class File(msgspec.Struct, frozen=True, array_like=True, gc=False):
    stamp: int
    """Changes whenever the file does."""
    content: str
    """A hash of its bytes, or a link's target."""
    kind: Kind = ""
    opening: int = 0
    """A checksum of its first line, which an edited copy is likely to share."""
    executable: bool = False
    has_keys: bool = False
    """Whether it is code or settings in which a key is written out."""
    members: tuple[int, ...] = ()
    """For an archive, the `opening` of each file in it."""


class Survey(msgspec.Struct):
    root: Path
    files: dict[str, File] = {}
    """By path from `root`, which is "" if that is a file itself."""
    environments: list[Path] = []
    """Virtual environments, whose files are not listed."""
    stores: list[Path] = []
    folders: list[str] = []
    """By path from `root`, with those that hold no file."""

    def of_kind(self, kind: Kind) -> list[Path]:
        return [self.root / name for name, file in self.files.items() if file.kind == kind]

    def with_keys(self) -> list[Path]:
        return [self.root / name for name, file in self.files.items() if file.has_keys]


def survey(root: Path, skipped: Collection[Path] = (), *, temporary: bool = False) -> Survey:
    """List all under `root` but `skipped` and tools' caches.

    A huge file is known by its size and times, unless `root` is a `temporary` copy, where those mean nothing.
    """
    cache = cache_folder() / "surveys" / digest([_VERSION, ascii(root)])
    known = {} if temporary else _load(cache)
    found, kept, settled = Survey(root), {}, time.time_ns() - _SETTLED_NS
    total_bytes, is_stale = 0, False
    for name, path, status in _entries(found, {str(each) for each in (*skipped, cache_folder())}):
        stamp = hash((status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino))
        file = known.get(name)
        if file is None or file.stamp != stamp:
            file = _read(name or root.name, path, status, stamp, temporary)
            is_stale |= status.st_ctime_ns < settled
        found.files[name] = file
        if status.st_ctime_ns < settled and (name.isascii() or name.isprintable()):
            kept[name] = file
            total_bytes += status.st_size
    if (
        is_stale
        and not temporary
        and (len(kept) > _WORTH_CACHING_FILES or total_bytes > _WORTH_CACHING_BYTES)
    ):
        with suppress(InputError), replacing(cache) as output:
            output.write(msgspec.msgpack.encode(kept))
            sweep(cache.parent)
    return found


def _load(cache: Path) -> dict[str, File]:
    try:
        os.utime(cache)
        return msgspec.msgpack.decode(cache.read_bytes(), type=dict[str, File])
    except (OSError, msgspec.DecodeError):
        return {}


def _entries(found: Survey, skipped: set[str]) -> Iterator[tuple[str, str, os.stat_result]]:
    if found.root.is_file():
        yield "", str(found.root), found.root.stat()
    folders = [(str(found.root), "")]
    for folder, prefix in folders:
        try:
            entries = {entry.name: entry for entry in os.scandir(folder)}
        except OSError:
            continue
        if prefix and ("pyvenv.cfg" in entries or "conda-meta" in entries):
            found.environments.append(Path(folder))
        elif prefix and "store.db" in entries and ("artifacts" in entries or ".gitignore" in entries):
            found.stores.append(Path(folder))
        else:
            found.folders.append(prefix)
            for name, entry in entries.items():
                if name in TOOLS_OWN or entry.path in skipped or name.endswith((".swp", ".swo")):
                    continue
                try:
                    status = entry.stat(follow_symlinks=False)
                except OSError:
                    continue
                if stat.S_ISDIR(status.st_mode):
                    folders.append((entry.path, f"{prefix}{name}/"))
                elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                    yield prefix + name, entry.path, status


def _read(name: str, path: str, status: os.stat_result, stamp: int, exact: bool) -> File:
    members = None
    try:
        if stat.S_ISLNK(status.st_mode):
            return File(stamp, ascii(os.readlink(path)))
        with open(path, "rb", buffering=0) as file:
            head = file.read(min(status.st_size + 1, _HEAD))
            content = hashlib.sha256(head)
            if status.st_size > _HUGE and not exact:
                content.update(b"%d" % stamp)
            elif len(head) != status.st_size:
                while chunk := file.read(_HEAD):
                    content.update(chunk)
            if name.endswith(".parquet"):  # Its columns are named at its end.
                file.seek(max(status.st_size - _HEAD, 0))
                head = file.read(_HEAD)
            elif is_archive(name, status.st_size) and not _is_installed(name):
                file.seek(0)
                members = list(members_of(name, file.read()))
    except OSError:
        return File(stamp, "")
    executable = bool(status.st_mode & stat.S_IXUSR)
    read = File(stamp, content.hexdigest()[:24], "", opening_of(head), executable)
    if members is not None:
        return replace(
            read, kind=_kind_of_archive(members), members=tuple({opening_of(each) for _, each in members})
        )
    is_sheet = name.lower().endswith(".xlsx") and _is_review_sheet(path)
    kind: Kind = "output" if is_sheet else _kind(name, status.st_size, head)
    return replace(
        read, kind=kind, has_keys=not (kind or _is_installed(name)) and any(keys_in_code(name, head))
    )


def opening_of(head: bytes) -> int:
    return zlib.crc32(head[: end if (end := head.find(b"\n", 12, 200)) > 0 else 200].rstrip())


def _is_installed(name: str) -> bool:
    return "node_modules/" in name or "site-packages/" in name


def _kind_of_archive(members: list[tuple[str, bytes]]) -> Kind:
    if any(is_credential_member(*member) for member in members):
        return "credential"
    return "output" if any(_is_output(*member) for member in members) else ""


def _is_review_sheet(path: str) -> bool:
    """Whether a workbook's text starts with the header that `review --out` writes. Excel keeps that order."""
    import zipfile

    for part in ("xl/sharedStrings.xml", "xl/worksheets/sheet1.xml"):
        with (
            suppress(Exception),
            zipfile.ZipFile(path) as book,
            book.open(part) as text,
        ):  # It may be damaged.
            if re.sub(rb"<[^>]*>|\s", b"", text.read(1 << 14)).startswith(b"idlabelquestiontaskexpected"):
                return True
    return False


def _kind(name: str, size: int, head: bytes) -> Kind:
    if _is_installed(name):
        return ""
    if _is_output(name, head):
        return "output"
    return "credential" if is_credential(name, size, lambda: head) else ""


def _is_output(name: str, head: bytes) -> bool:
    if name.endswith(_CODE):
        return False
    is_report = _PARQUET_EXPORT.search(head) if name.endswith(".parquet") else _OUTPUT.match(head)
    return bool(is_report) or _is_log(name, head)


def _is_log(name: str, head: bytes) -> bool:
    """Whether a file holds what a command printed. Unless it is named like a log, it must start with that."""
    anywhere = _LOG_NAME.search(name)
    text = head if anywhere else head[:1000]
    if b"\x1b[" in text:
        text = re.sub(_COLOUR, b"", text)
    find = re.search if anywhere else re.match
    if anywhere and b'{"case":"' in text and re.search(rb"(?m)^" + _JSON_LINES[0], text):
        return True
    return any(word in text and find(b"(?m)^%b(?:%b)" % (_LOG_LEAD, line), text) for word, line in _LOG_LINES)


def is_blank_log(name: str, file: File) -> bool:
    """Return whether it may be redirected output to which nothing has been written yet."""
    return file.content == _EMPTY and "." in name[-7:] and bool(_LOG_NAME.search(name))
