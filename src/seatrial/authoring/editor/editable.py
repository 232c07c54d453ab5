"""Load a suite's cases as they are written, and write a changed case back to its file."""

import os
import tempfile
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from seatrial.authoring.editor.case_writing import CannotWrite, rewritten, why_read_only
from seatrial.authoring.editor.source_files import ChangedMeanwhile, SourceFile, TrackedReading, stamp_of
from seatrial.authoring.editor.written import as_written
from seatrial.core.base import Json, as_text, digest
from seatrial.core.case import Case
from seatrial.core.errors import InputError
from seatrial.core.held_out import is_held_out
from seatrial.core.suite import Source
from seatrial.files.documents import paused_gc
from seatrial.files.validate import FieldError, field_errors, validator
from seatrial.suites.case_files import Origin
from seatrial.suites.defaults import Defaults
from seatrial.suites.digests import describe_cases
from seatrial.suites.load import Datasets, Loader
from seatrial.suites.rules import case_errors
from seatrial.suites.untrusted import untrusted_errors


class InvalidCase(InputError):
    """Raised for invalid case data, with an error for each field."""

    def __init__(self, errors: list[FieldError]) -> None:
        super().__init__(*map(str, errors))
        self.errors = errors


def version_of(case: Case) -> str:
    """Return the digest by which a concurrent edit of a case is detected."""
    return digest(case)


class _RecordingLoader(Loader):
    """A loader that also keeps each case as it was before the suite's defaults were applied."""

    needs_kept_cases = False

    @cached_property
    def written(self) -> dict[str, Case]:
        return {}

    @property
    def named_files(self) -> list[Path]:
        """Return the scorer, tool, data and attached files, whose content is part of a case's digest."""
        return [*self._references.files, *self._attachments.files]

    def _validated(self, data: Any) -> Case:
        case = super()._validated(data)
        self.written[case.id] = case
        return case


class EditableSuite:
    """A suite, its cases as written and where each one is, as of the time it was loaded."""

    def __init__(self, path: Path, datasets: Datasets | None, drafts: Mapping[Path, Path] = {}) -> None:
        self.reading = TrackedReading(path.parent, drafts)
        with paused_gc():
            loader = _RecordingLoader.of_file(path, self.reading, datasets)
            self.suite = loader.load()
            self.cases = {id: case for id, case in loader.written.items() if not is_held_out(id)}
            """The cases as written: without the suite's defaults, reworded variants or held-out cases."""
        for file in loader.named_files:
            self.reading.stamps.setdefault(file, stamp_of(file))
        self.path, self.origins, self.located = path, loader.origins, loader.located
        self.held_out = len(loader.written) - len(self.cases)
        self._datasets, self._coercion = datasets, loader.coercion
        self._drafted = {draft: file for file, draft in drafts.items()}

    @cached_property
    def goldens(self) -> dict[str, str]:
        """Return the digest of each case's expectations, held-out cases included."""
        with paused_gc():
            own = (case for case in self.suite.cases if case.id in self.origins)
            return {info.id: info.golden for info in describe_cases(self.suite, own)}

    @cached_property
    def _searchable(self) -> list[tuple[str, Case]]:
        with paused_gc():
            return [
                ("\n".join([case.id, *case.tags, as_text(case.input)]).casefold(), case)
                for case in self.cases.values()
            ]

    def search(self, text: str) -> list[Case]:
        """Return the cases whose id, tags or input contain `text`."""
        wanted = text.strip().casefold()
        if not wanted:
            return list(self.cases.values())
        return [case for words, case in self._searchable if wanted in words]

    def _file_of(self, origin: Origin) -> Path:
        path = origin.document.path or self.path
        return self._drafted.get(path, path)

    def place_of(self, case_id: str) -> str:
        """Return a case's dataset, or its file relative to the suite's folder."""
        origin = self.origins[case_id]
        if origin.dataset:
            return origin.dataset.reference
        return os.path.relpath(self._file_of(origin), self.path.parent)

    def validated(self, data: Json, *, trusted: bool, like: Case | None = None) -> Case:
        """Validate case data by the loader's rules, reading no file. Raises `InvalidCase`.

        Unless `trusted`, the case may name only the code and files that `like` names.
        """
        try:
            case = validator(Case)(self._coercion.coerce(data))
            errors = case_errors(Defaults(self.suite).applied_to(case), self.suite)
        except ValueError as error:
            raise InvalidCase(field_errors(error)) from None
        if not trusted:
            errors += untrusted_errors(case, like or self.cases.get(case.id))
        if errors:
            raise InvalidCase(errors)
        return case

    def write(self, case_id: str, new: Case | None) -> "EditableSuite":
        """Change, add or remove one case, and return the reloaded suite. Raises `ChangedMeanwhile`.

        The whole suite is first loaded from a draft of the file, and must differ in this case alone.
        """
        old = self.cases.get(case_id)
        origin = self.origins[case_id] if old else self._insertion_origin()
        if reason := why_read_only(origin):
            raise InputError(reason)
        original = SourceFile(self._file_of(origin))
        if not self.reading.is_current():
            raise ChangedMeanwhile
        try:
            content = rewritten(original, origin, as_written(old), as_written(new)).encode(original.encoding)
            after = self._with_draft(original.path, content)
            self._require_only(case_id, new, after)
        except CannotWrite as error:
            name = os.path.relpath(original.path, self.path.parent)
            raise InputError(f"{name} was left as it is: {error}") from None
        after.reading.stamps[original.path] = original.replace_with(content)
        return after

    def _insertion_origin(self) -> Origin:
        """Return where a new case goes: after the last editable case in a list, or else in the suite file."""
        for origin in reversed(self.origins.values()):
            if not why_read_only(origin) and (
                origin.line or any(isinstance(step, int) for step in origin.place)
            ):
                return origin
        return Origin(next(iter(self.origins.values())).document._replace(path=self.path), ("cases", 0))

    def _with_draft(self, file: Path, content: bytes) -> "EditableSuite":
        with tempfile.TemporaryDirectory() as folder:
            draft = Path(folder, file.name)
            draft.write_bytes(content)
            try:
                return EditableSuite(self.path, self._datasets, {file: draft})
            except InputError as error:
                problems = " ".join(each.message for each in error.problems[:3])
                raise CannotWrite(f"the suite would no longer load. {problems}") from None

    def _require_only(self, case_id: str, new: Case | None, after: "EditableSuite") -> None:
        if digest(after.cases.get(case_id)) != digest(new):
            raise CannotWrite("it cannot hold this case exactly. Keep the case in a YAML or JSON file.")
        others = [
            [case for id, case in editable.cases.items() if id != case_id] for editable in (self, after)
        ]
        settings = [replace(editable.suite, cases=(), source=Source()) for editable in (self, after)]
        if digest([others[0], settings[0]]) != digest([others[1], settings[1]]):
            raise CannotWrite(
                "other cases share this part through an anchor, and would change too. Edit the file."
            )
