"""Read a suite and validate all of it, before anything runs."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self

from msgspec.structs import replace

from seatrial.core.case import Case
from seatrial.core.errors import InputError, Problem
from seatrial.core.suite import Source, Suite
from seatrial.files.documents import Document, Place, paused_gc, read_document
from seatrial.files.misfits import Fault, faults_of, locate
from seatrial.files.scalars import shown
from seatrial.files.shape import shaper
from seatrial.files.tables import GRID_SUFFIXES, LINE_SUFFIXES
from seatrial.files.text import MAX_PROBLEMS, capped, refusal
from seatrial.suites.case_files import Entry, Origin, entries_of
from seatrial.suites.defaults import Defaults
from seatrial.suites.references import References
from seatrial.suites.rules import case_faults, suite_faults
from seatrial.suites.spelling import Spelling


def load_suite(path: Path | str, *, paraphrases: bool = True) -> Suite:
    """The suite in a YAML or JSON file, with its defaults merged into each case.

    Raises one `InputError` that gives every problem with its file and line.
    """
    with paused_gc():
        return Loader.of_file(Path(path)).load(paraphrases)


def parse_suite(data: Any, folder: Path | str = ".") -> Suite:
    """As `load_suite`, for plain Python data whose relative paths start from `folder`."""
    with paused_gc():
        return Loader(Document(data), Path(folder)).load()


class Loader:
    """Loads one suite, once, and then still knows where each case was written."""

    def __init__(self, document: Document, folder: Path) -> None:
        self._document = document
        self._folder = folder
        self._files = [document.path] if document.path else []
        self._references = References(folder)
        self._faults: list[tuple[Origin, Fault]] = []
        self._unreadable: list[Problem] = []
        self._origins: dict[str, Origin] = {}

    @classmethod
    def of_file(cls, path: Path) -> Self:
        if path.suffix.lower() in GRID_SUFFIXES + LINE_SUFFIXES:
            raise refusal(
                path, None, "This holds only cases. Name the suite file that lists it under `cases`."
            )
        return cls(read_document(path), path.parent)

    def located(self, faults: Iterable[tuple[str | None, Fault]]) -> list[Problem]:
        """Each fault of the case with that id, or of the suite itself, with its file and line."""
        top = Origin(self._document)
        return self._located([(self._origins.get(case or "", top), fault) for case, fault in faults])

    def load(self, paraphrases: bool = True) -> Suite:
        data, top = self._document.data, Origin(self._document)
        if not isinstance(data, dict):
            message = f"Expected a suite, with `name`, `agent` and `cases`, but found {shown(data)}."
            raise refusal(self._document.path, 1, message)
        spelling = Spelling(data.get("tools"))
        suite = self._settings(data, spelling)
        cases = tuple(self._cases(data.get("cases"), suite, spelling))
        if suite and not (self._faults or self._unreadable):
            suite = replace(suite, cases=cases)
            self._report(top, suite_faults(suite))
        if not suite or self._faults or self._unreadable:
            raise capped(self._unreadable + self._located(self._faults))
        if suite.paraphrases and paraphrases:
            from seatrial.suites.paraphrases import with_paraphrases

            self._files.append(self._folder / suite.paraphrases)
            suite = replace(suite, cases=with_paraphrases(cases, self._folder / suite.paraphrases))
        return replace(suite, source=self._source())

    def _settings(self, data: dict[str, Any], spelling: Spelling) -> Suite | None:
        """All of the suite but its cases. Keys that start with `x-` are a place for anchors."""
        settings = {key: value for key, value in data.items() if not str(key).startswith(("x-", "$schema"))}
        try:
            suite = shaper(Suite)(spelling.settle(settings) | {"cases": []})
        except ValueError as error:
            self._report(Origin(self._document), faults_of(error))
            return None
        self._report(Origin(self._document), self._references.add(suite))
        return suite

    def _cases(self, listed: Any, suite: Suite | None, spelling: Spelling) -> Iterator[Case]:
        shape_case, defaults = shaper(Case), suite and Defaults(suite)
        for origin, data in self._entries(listed):
            try:
                case = shape_case(spelling.settle(data))
                faults = self._references.add(case)
                if suite and defaults:
                    case = defaults.applied_to(case)
                    faults += case_faults(case, suite)
            except ValueError as error:
                faults = faults_of(error)
            else:
                if (first := self._origins.setdefault(case.id, origin)) is not origin:
                    faults.append(Fault(("id",), f"{case.id!r} is a duplicate: {first} has it. Rename one."))
                yield case
            if faults:
                self._report(origin, faults)
            if len(self._faults) > MAX_PROBLEMS:
                return

    def _entries(self, listed: Any) -> Iterator[Entry]:
        listed = listed if isinstance(listed, list | tuple) else [listed] if listed else []
        for index, item in enumerate(listed):
            origin = Origin(self._document, ("cases", index))
            if self._document.path:
                listed[index] = None  # Lets go of what was parsed, which halves the peak of memory.
            try:
                yield from entries_of(item, origin, self._folder, self._files)
            except InputError as error:
                self._unreadable += error.problems
            except ValueError as error:
                self._report(origin, faults_of(error))

    def _report(self, origin: Origin, faults: list[Fault]) -> None:
        self._faults += [(origin, fault) for fault in faults]

    def _located(self, found: list[tuple[Origin, Fault]]) -> list[Problem]:
        problems = []
        documents: dict[int, tuple[Document, list[Fault]]] = {}
        for origin, fault in found:
            place: Place = (*origin.place, *fault.place)
            if origin.line:
                problems.append(Problem(str(fault), str(origin.document.path), origin.line))
            else:
                _, faults = documents.setdefault(id(origin.document), (origin.document, []))
                faults.append(Fault(place, fault.message))
        for document, faults in documents.values():
            problems += locate(faults, document)
        own = str(self._document.path)
        return sorted(problems, key=lambda each: (each.file != own, each.file or "", each.line or 0))

    def _source(self) -> Source:
        path = self._document.path
        return Source(
            path=str(path.absolute()) if path else "",
            folder=str(self._folder.resolve()),
            files=tuple(dict.fromkeys(str(each.resolve()) for each in self._files)),
            digests=self._references.digests,
        )
