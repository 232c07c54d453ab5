"""Read a suite and validate all of it, before anything runs."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Self

from msgspec.structs import replace

from seatrial.core.case import Case, Dataset
from seatrial.core.errors import InputError, Problem
from seatrial.core.held_out import PREFIX, is_held_out
from seatrial.core.matching.names import one_typo_apart
from seatrial.core.suite import Source, Suite
from seatrial.files.documents import Document, paused_gc, read_document
from seatrial.files.scalars import shown
from seatrial.files.tables import GRID_SUFFIXES, LINE_SUFFIXES
from seatrial.files.text import MAX_PROBLEMS, Place, capped, input_error
from seatrial.files.validate import FieldError, field_errors, locate, validator
from seatrial.suites.attachments import AttachmentReader
from seatrial.suites.case_files import (
    DatasetEntry,
    Entry,
    Origin,
    Reading,
    entries_of,
    files_left_out,
    names_a_dataset,
)
from seatrial.suites.coercion import Coercion
from seatrial.suites.defaults import Defaults
from seatrial.suites.omissions import blank_checks, unlisted_files
from seatrial.suites.references import References
from seatrial.suites.rules import case_errors, suite_errors
from seatrial.suites.workspaces import misspelt_paths

Datasets = Callable[[str, int], Dataset]
"""Finds a version of a dataset. The store is another stage, so `runner.loading` supplies this."""
ONLY_DRAFTS = "Every case is a model's draft. Read them, and keep the right ones with `seatrial case keep`."


def load_suite(
    path: Path | str, *, paraphrases: bool = True, datasets: Datasets | None = None, earlier: bool = False
) -> Suite:
    """The suite in a YAML or JSON file, with its defaults merged into each case.

    Raises one `InputError` that gives every problem with its file and line.
    """
    with paused_gc():
        loader = Loader.of_file(Path(path), Reading(Path(path).parent), datasets)
        loader.is_earlier = earlier
        return loader.load(paraphrases)


def parse_suite(data: Any, folder: Path | str = ".", *, datasets: Datasets | None = None) -> Suite:
    """Like `load_suite`, for plain Python data whose relative paths start from `folder`."""
    with paused_gc():
        return Loader(Document(data), Reading(Path(folder)), datasets).load()


class Loader:
    """Loads one suite, once, and keeps the place where each case was written."""

    needs_cases = True
    needs_kept_cases = True
    """Whether a suite that has only drafts is refused."""
    is_earlier = False
    """Whether it is an earlier commit's. What that left out is not refused, or no change could put it right."""

    def __init__(self, document: Document, reading: Reading, datasets: Datasets | None) -> None:
        self.reading = reading
        self.origins: dict[str, Origin] = {}
        self.coercion = Coercion(document.data.get("tools") if isinstance(document.data, dict) else None)
        self._document = document
        self._datasets = datasets
        self._references = References(reading.folder, reading.boundary)
        self._attachments = AttachmentReader(reading.folder, reading.boundary)
        self._errors: list[tuple[Origin, FieldError]] = []
        self._unreadable: list[Problem] = []

    @classmethod
    def of_file(cls, path: Path, reading: Reading, datasets: Datasets | None) -> Self:
        if path.suffix.lower() in GRID_SUFFIXES + LINE_SUFFIXES:
            raise input_error(
                path, None, "This holds only cases. Name the suite file that lists it under `cases`."
            )
        return cls(read_document(reading.note(path), "cases")._replace(path=path), reading, datasets)

    def located(self, errors: Iterable[tuple[str | None, FieldError]]) -> list[Problem]:
        """Give each error its file and line. It belongs to the case with that id, or else to the suite."""
        top = Origin(self._document)
        return self._located([(self.origins.get(case or "", top), each) for case, each in errors])

    def load(self, paraphrases: bool = True) -> Suite:
        data, top = self._document.data, Origin(self._document)
        if not isinstance(data, dict):
            data = list(data) if isinstance(data, Iterator) else data
            message = f"Expected a suite, with `name`, `agent` and `cases`, but found {shown(data)}."
            raise input_error(self._document.path, 1, message)
        suite = self._settings(data)
        cases = tuple(self._cases(data.get("cases"), suite))
        for path, pattern in () if self.is_earlier else files_left_out(self.reading):
            message = (
                f"{shown(pattern)} leaves out {path.name}, which holds cases. Rename it to end in "
                f"{Path(pattern).suffix}, list it too, or move it to another folder."
            )
            self._report(top, [FieldError(("cases",), message)])
        if suite and not (self._errors or self._unreadable):
            suite = replace(suite, cases=cases)
            self._report(
                top, suite_errors(suite, is_earlier=self.is_earlier) if cases or self.needs_cases else []
            )
            if not self.is_earlier:
                self._report(top, list(unlisted_files(suite, self.reading, self.origins)))
            for case, error in () if self.is_earlier else misspelt_paths(cases, self.reading.folder):
                origin = self.origins[case.id]
                self._report(origin, _held_out_errors(origin, [error]) if is_held_out(case.id) else [error])
        self._raise_errors()
        assert suite
        if drafts := tuple(case.id for case in cases if case.drafted_by):
            cases = tuple(case for case in cases if not case.drafted_by)
            suite = replace(suite, cases=cases)
            if not cases and self.needs_cases and self.needs_kept_cases:
                raise input_error(self._document.path, None, ONLY_DRAFTS)
        if suite.paraphrases and paraphrases:
            from seatrial.suites.paraphrases import with_paraphrases

            file = self.reading.note(self.reading.folder / suite.paraphrases)
            suite = replace(suite, cases=with_paraphrases(cases, file))
        return replace(suite, source=replace(self._source(), drafts=drafts))

    def cases_alone(self) -> tuple[Case, ...]:
        """Load only the cases, validated as far as they can be without a suite."""
        cases = tuple(self._cases(self._document.data["cases"], None))
        self._raise_errors()
        return cases

    def _raise_errors(self) -> None:
        if self._errors or self._unreadable:
            raise capped(self._unreadable + self._located(self._errors))

    def _settings(self, data: dict[str, Any]) -> Suite | None:
        """Validate all of the suite but its cases. Keys that start with `x-` are a place for anchors."""
        settings = {key: value for key, value in data.items() if not str(key).startswith(("x-", "$schema"))}
        try:
            suite = validator(Suite)(self.coercion.coerce(settings) | {"cases": []})
        except ValueError as error:
            self._report(Origin(self._document), field_errors(error))
            return None
        self._report(Origin(self._document), self._references.add(suite) + self._blanks(settings))
        if suite.judge and suite.judge.policy_files:
            from seatrial.suites.policies import with_policies

            judge, errors = with_policies(suite.judge, self.reading.folder, self.reading.boundary)
            self._report(Origin(self._document), errors)
            return replace(suite, judge=judge)
        return suite

    def _validated(self, data: Any) -> Case:
        """Validate one case as it is written, without the suite's defaults."""
        return validator(Case)(self.coercion.coerce(data))

    def _blanks(self, data: Any) -> list[FieldError]:
        return [] if self.is_earlier else list(blank_checks(data))

    def _cases(self, listed: Any, suite: Suite | None) -> Iterator[Case]:
        defaults = suite and Defaults(suite)
        for origin, data in self._entries(listed):
            try:
                case, errors = self._validated(data), self._blanks(data)
                if suite and defaults:
                    if case.tags and _is_tagged_critical(case, data):
                        case = replace(case, critical=True)
                    errors += self._references.add(case)
                    case = defaults.applied_to(case)
                    errors += case_errors(case, suite, is_earlier=self.is_earlier)
                case = case if errors else self._attachments.read_into(case)
            except ValueError as error:
                errors = field_errors(error)
            else:
                if is_held_out(case.id):
                    errors = _held_out_errors(origin, errors)
                if (first := self.origins.setdefault(case.id, origin)) is not origin:
                    errors.append(
                        FieldError(("id",), f"{case.id!r} is a duplicate: {first} has it. Rename one.")
                    )
                yield case
            if errors:
                self._report(origin, errors)
            if len(self._errors) > MAX_PROBLEMS:
                return

    def _entries(self, listed: Any) -> Iterator[Entry]:
        listed = listed if isinstance(listed, list | tuple | Iterator) else [listed] if listed else []
        for index, item in enumerate(listed):
            origin = Origin(self._document, ("cases", index))
            if self._document.path and isinstance(listed, list):
                listed[index] = None  # Lets go of what was parsed, which halves the peak of memory.
            try:
                if names_a_dataset(item):
                    yield from self._published(validator(DatasetEntry)(item), origin)
                else:
                    yield from entries_of(item, origin, self.reading)
            except InputError as error:
                self._unreadable += error.problems
            except ValueError as error:
                self._report(origin, field_errors(error))

    def _published(self, entry: DatasetEntry, origin: Origin) -> Iterator[Entry]:
        name, _, version = entry.dataset.rpartition("@")
        if self._datasets is None:
            raise ValueError("No store is at hand here, so a dataset cannot be listed. Name a file of cases.")
        try:
            found = self._datasets(name, int(version))
        except InputError as error:
            raise ValueError(str(error)) from None
        return ((origin._replace(dataset=found.about), case) for case in found.cases)

    def _report(self, origin: Origin, errors: list[FieldError]) -> None:
        self._errors += [(origin, each) for each in errors]

    def _located(self, found: list[tuple[Origin, FieldError]]) -> list[Problem]:
        problems = []
        documents: dict[int, tuple[Document, list[FieldError]]] = {}
        for origin, each in found:
            place: Place = (*origin.place, *each.place)
            if origin.dataset:
                place, each = origin.place, FieldError((), f"In {origin.dataset.reference}: {each}")
            if origin.line:
                problems.append(Problem(str(each), str(origin.document.path), origin.line))
            else:
                _, errors = documents.setdefault(id(origin.document), (origin.document, []))
                errors.append(FieldError(place, each.message))
        for document, errors in documents.values():
            problems += locate(errors, document)
        own = str(self._document.path)
        return sorted(problems, key=lambda each: (each.file != own, each.file or "", each.line or 0))

    def _source(self) -> Source:
        path = self._document.path
        return Source(
            path=str(path.absolute()) if path else "",
            folder=str(self.reading.folder.resolve()),
            files=tuple(dict.fromkeys(str(each.resolve()) for each in self.reading.files)),
            digests=self._references.digests,
            indirect=self._references.indirect,
            added_queries=self._references.set_added_queries_apart(),
        )


def _is_tagged_critical(case: Case, written: Any) -> bool:
    """The tag, also with a typo, stands for `critical: true`, unless the case has that key."""
    is_tagged = any(
        each == "critical" or one_typo_apart(each, "critical") for each in map(str.casefold, case.tags)
    )
    return is_tagged and not (isinstance(written, dict) and "critical" in written)


def _held_out_errors(origin: Origin, errors: list[FieldError]) -> list[FieldError]:
    if not origin.dataset:
        return [
            FieldError(("id",), f"Ids that start with {PREFIX!r} are those of held-out datasets. Rename it.")
        ]
    message = "A held-out case does not fit this suite. Its owner can check the file that it came from."
    return [FieldError(each.place[:2], message) for each in errors]
