"""Keep an index of a long suite's validated cases, so that work on a few of them need not load the rest.

An index is used only while each file of the suite has the same content, and Seatrial's own code is the same. It holds
expectations, so it belongs in the store's folder, which no agent sees. A whole run never reads its cases from one.
"""

import os
import sys
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property
from itertools import accumulate, chain, groupby
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any

import msgspec
from msgspec.structs import replace

from seatrial.core.base import Record, digest, digest_bytes
from seatrial.core.case import Case
from seatrial.core.errors import InputError
from seatrial.core.expect import NO_CHECKS, Expect
from seatrial.core.suite import Suite
from seatrial.files.cache import sweep
from seatrial.files.documents import Document, paused_gc
from seatrial.files.output import replacing
from seatrial.files.scalars import Untyped
from seatrial.files.text import Place
from seatrial.suites.case_files import CaseFile, Origin
from seatrial.suites.load import Datasets, Loader
from seatrial.suites.tracking import TrackedReading, stamp_of

FEWEST_CASES = 1000
"""A shorter suite loads about as quickly as its index."""

# What concerns only a case's own trials. Whatever is not listed counts towards its kind, so a new field is safe.
_OWN_KEYS: dict[str, Any] = {"id": "", "input": "", "context": {}, "difficulty": None, "group": None}
_OWN_CHECKS = {
    name: getattr(NO_CHECKS, name)
    for name in (
        *("equals", "contains", "not_contains", "excludes", "regex", "not_regex", "number", "json_schema"),
        *("criteria", "similar_to", "label", "ranking"),
    )
}
_CHUNK = 1 << 20
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Case).decode
_UNENCODABLE = (TypeError, OverflowError, UnicodeEncodeError, RecursionError)


class _Stretch(Record, frozen=True):
    """Where some consecutive cases are written."""

    file: str
    place: Place
    source: CaseFile | None
    by_line: bool
    numbers: list[int] | None
    """Each one's line, or index in the list at `place`. None for one case that is in no list."""


class CaseIndex(Record, frozen=True, dict=True):
    """A suite that loaded with no problem. Paths start from its folder, and lists are in its cases' order."""

    digests: dict[str, str | None]
    matches: dict[str, list[str]]
    settings: bytes
    """The suite file's other keys, as parsed."""
    stretches: list[_Stretch]
    ids: list[str]
    drafts: list[str]
    kinds: list[int]
    """Cases of one kind bring the same files, tools and needs to a run, so any one can stand for the others."""
    kind_digests: list[str]
    categories: list[str]
    lengths: list[int]
    cases: memoryview = memoryview(b"")
    """Each as JSON, without the suite's defaults."""

    @cached_property
    def positions(self) -> dict[str, int]:
        return dict(zip(self.ids, range(len(self.ids)), strict=True))

    @cached_property
    def _starts(self) -> list[int]:
        return list(accumulate(self.lengths, initial=0))

    def case_at(self, position: int) -> Case:
        return _decode(self.cases[self._starts[position] : self._starts[position + 1]])

    def origins(self, folder: Path) -> dict[str, Origin]:
        documents = {each.file: Document(None, folder / each.file) for each in self.stretches}
        found: list[Origin] = []
        for each in self.stretches:
            document, place, source = documents[each.file], each.place, each.source
            if each.numbers is None:
                found.append(Origin(document, place))
            elif each.by_line:
                found += [Origin(document, place, line, source) for line in each.numbers]
            else:
                found += [Origin(document, (*place, index)) for index in each.numbers]
        return dict(zip(self.ids, found, strict=True))

    def loader(self, path: Path, reading: TrackedReading, ids: Collection[str] = ()) -> Loader:
        """Return a loader of the suite with these cases and the first of each kind. It reads the files they name."""
        last = len(self.ids) - 1
        firsts = dict(zip(reversed(self.kinds), range(last, -1, -1), strict=True)).values()
        wanted = sorted({*firsts, *(self.positions[id] for id in ids)})
        data = msgspec.msgpack.decode(self.settings, ext_hook=lambda _, text: Untyped(str(text, "utf-8")))
        return _AbridgedLoader(Document(data | {"cases": [*map(self.case_at, wanted)]}, path), reading, self)

    def with_case(
        self, case_id: str, new: Case | None, origins: Mapping[str, Origin], folder: Path
    ) -> "CaseIndex":
        """Return the index once one case is changed, added or removed, and the cases lie at `origins`."""
        ids = list(origins)
        start = ids.index(case_id) if new else self.positions[case_id]
        end = start + (case_id in self.positions)
        kinds, kind_digests, lengths = list(self.kinds), list(self.kind_digests), list(self.lengths)
        content = _encode(new) if new else b""
        if new and (kind := digest_bytes(_encode(_kind_of(new, self.categories)))) not in kind_digests:
            kind_digests.append(kind)
        kinds[start:end] = [kind_digests.index(kind)] if new else []
        lengths[start:end] = [len(content)] if new else []
        drafts = {*self.drafts} - {case_id} | ({case_id} if new and new.drafted_by else set())
        return replace(
            self,
            stretches=list(_stretches(origins, folder)),
            ids=ids,
            drafts=[id for id in ids if id in drafts] if drafts else [],
            kinds=kinds,
            kind_digests=kind_digests,
            lengths=lengths,
            cases=memoryview(
                b"".join([self.cases[: self._starts[start]], content, self.cases[self._starts[end] :]])
            ),
        )


class _AbridgedLoader(Loader):
    needs_kept_cases = False

    def __init__(self, document: Document, reading: TrackedReading, index: CaseIndex) -> None:
        super().__init__(document, reading, None)
        self._index = index

    def load(self, paraphrases: bool = True) -> Suite:
        suite, index = super().load(paraphrases), self._index
        unread = len(index.ids) - len(index.drafts) - len(suite.cases)
        return replace(suite, source=replace(suite.source, drafts=tuple(index.drafts), unread=unread))


class IndexingLoader(Loader):
    """Loads a whole suite, and then writes its index if it is long and `folder` is set."""

    folder: Path | None = None

    def load(self, paraphrases: bool = True) -> Suite:
        # In a file, so as not to add to a run's peak of memory.
        with SpooledTemporaryFile(_CHUNK) as self._cases_as_json:
            return self._load_and_index(paraphrases)

    def _load_and_index(self, paraphrases: bool) -> Suite:
        self._lengths, self._kinds = list[int](), list[int]()
        self._kind_numbers: dict[bytes, int] = {}
        data, path, reading = self._document.data, self._document.path, self.reading
        try:
            settings = self.folder and _encoded_settings(data)
        except (AttributeError, *_UNENCODABLE):
            self.folder = None
        suite = super().load(paraphrases)
        # A dataset's cases may be held out, and neither they nor reworded ones are covered by the files' digests.
        if not (self.folder and path and settings and len(self.origins) >= FEWEST_CASES) or suite.paraphrases:
            return suite
        assert isinstance(reading, TrackedReading)
        if not any(each.dataset for each in self.origins.values()) and reading.is_current():
            index = CaseIndex(
                digests={},
                matches={},
                settings=settings,
                stretches=list(_stretches(self.origins, reading.folder)),
                ids=list(self.origins),
                drafts=list(suite.source.drafts),
                kinds=self._kinds,
                kind_digests=list(map(digest_bytes, self._kind_numbers)),
                categories=self._categories,
                lengths=self._lengths,
            )
            self._cases_as_json.seek(0)
            save_index(self.folder, path, index, reading, iter(lambda: self._cases_as_json.read(_CHUNK), b""))
        return suite

    def _settings(self, data: dict[str, Any]) -> Suite | None:
        suite = super()._settings(data)
        self._categories = list(suite.judge.categories) if suite and suite.judge else []
        return suite

    def _validated(self, data: Any) -> Case:
        case = super()._validated(data)
        if self.folder:
            try:
                content, kind = _encode(case), _encode(_kind_of(case, self._categories))
                self._cases_as_json.write(content)
            except (OSError, *_UNENCODABLE):
                self.folder = None
                return case
            self._lengths.append(len(content))
            self._kinds.append(self._kind_numbers.setdefault(kind, len(self._kind_numbers)))
        return case


def load_selected(path: Path, ids: Collection[str], folder: Path | None, datasets: Datasets) -> Suite:
    """Load a suite for a run of these cases. With no `ids`, or no current index in `folder`, all of it is loaded."""
    with paused_gc():
        found = current_index(folder, path) if folder else None
        if found and ids and all(id in found[0].positions for id in ids):
            # Only a whole load can say where a problem is.
            with suppress(InputError):
                suite = found[0].loader(path, found[1], ids).load()
                if suite.source.unread and not {*ids} & {*suite.source.drafts}:
                    return suite
        is_indexed, found = bool(found), None
        loader = IndexingLoader.of_file(path, TrackedReading(path.parent), datasets)
        loader.folder = None if is_indexed else folder
        return loader.load()


def current_index(folder: Path, path: Path) -> tuple[CaseIndex, TrackedReading] | None:
    """Return the suite's index and the state of its files, unless there is none or a file has changed."""
    file, reading = _file_for(folder, path), TrackedReading(path.parent)
    with suppress(OSError, InputError, msgspec.DecodeError):
        with file.open("rb") as opened:
            if opened.readline() != _heading():
                return None
            content = memoryview(opened.read())
        content, checksum = content[:-4], int.from_bytes(content[-4:])
        if zlib.crc32(content) != checksum:
            return None
        index = msgspec.msgpack.decode(content[4 : 4 + int.from_bytes(content[:4])], type=CaseIndex)
        index = replace(index, cases=content[-sum(index.lengths) :])
        for pattern in index.matches:
            reading.matching(pattern)
        for name in index.digests:
            reading.note(reading.folder / name)
        if (index.digests, index.matches) == _state_of(reading):
            os.utime(file)
            return index, reading
    return None


def save_index(
    folder: Path, path: Path, index: CaseIndex, reading: TrackedReading, cases: Iterable[bytes] | None = None
) -> None:
    """Write the index of the files as `reading` knows them. A folder that cannot be written is no error."""
    digests, matches = _state_of(reading)
    if not all(digests.values()):
        return
    with suppress(InputError, OSError, *_UNENCODABLE):
        head = msgspec.msgpack.encode(replace(index, digests=digests, matches=matches, cases=memoryview(b"")))
        checksum = 0
        with replacing(_file_for(folder, path), synced=False) as file:
            file.write(_heading())
            for chunk in chain[bytes | memoryview]([len(head).to_bytes(4), head], cases or [index.cases]):
                file.write(chunk)
                checksum = zlib.crc32(chunk, checksum)
            file.write(checksum.to_bytes(4))
        sweep(folder)


def _state_of(reading: TrackedReading) -> tuple[dict[str, str | None], dict[str, list[str]]]:
    folder = reading.folder
    return (
        {_name_of(path, folder): each for path, each in reading.digests.items()},
        {pattern: [_name_of(each, folder) for each in paths] for pattern, paths in reading.matches.items()},
    )


def _name_of(path: Path, folder: Path) -> str:
    return str(path.relative_to(folder) if path.is_relative_to(folder) else path)


def _file_for(folder: Path, path: Path) -> Path:
    return folder / digest(ascii(path.parent.resolve() / path.name))


@cache
def _heading() -> bytes:
    """Identify the code that validates cases. By this line, a survey also hides an index wherever it lies."""
    top = Path(__file__).parents[1]
    files = (file for name in ("core", "files", "suites") for file in (top / name).rglob("*.py"))
    code = digest([sys.version, msgspec.__version__, sorted(filter(None, map(stamp_of, files)))])
    return f"seatrial index {code}\n".encode()


def _encoded_settings(data: dict[str, Any]) -> bytes:
    def untyped(value: object) -> msgspec.msgpack.Ext:
        if type(value) is not Untyped:
            raise TypeError
        return msgspec.msgpack.Ext(0, value.encode())

    settings = {key: value for key, value in data.items() if key != "cases" and not key.startswith("x-")}
    return msgspec.msgpack.encode(settings, enc_hook=untyped)


def _kind_of(case: Case, categories: Collection[str]) -> Case:
    tags = tuple(tag for tag in case.tags if tag in categories) if categories else ()
    turns = tuple(replace(each, user=None, expect=_kind_of_checks(each.expect)) for each in case.turns)
    return replace(case, expect=_kind_of_checks(case.expect), tags=tags, turns=turns, **_OWN_KEYS)


def _kind_of_checks(expect: Expect) -> Expect:
    calls = expect.calls and tuple(type(each)(each.tool) for each in expect.calls)
    return replace(expect, calls=calls, **_OWN_CHECKS)


def _stretches(origins: Mapping[str, Origin], folder: Path) -> Iterator[_Stretch]:
    for _, stretch in groupby(origins.values(), lambda each: id(each.document)):
        same = list(stretch)
        document, place, line, source, _ = same[0]
        file = _name_of(document.path or folder, folder)
        if line:
            yield _Stretch(file, place, source, True, [each.line or 0 for each in same])
        elif place and isinstance(place[-1], int):
            yield _Stretch(file, place[:-1], source, False, [int(each.place[-1]) for each in same])
        else:
            yield _Stretch(file, place, source, False, None)
