"""Load a suite's cases as they are written, and write a changed case back to its file."""

import copy
import os
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from seatrial.authoring.editor.case_text import CaseText, put_back, text_of
from seatrial.authoring.editor.case_writing import rewritten, why_read_only
from seatrial.authoring.editor.file_of_cases import FileOfCases
from seatrial.authoring.editor.source_files import CannotWrite, ChangedMeanwhile, SourceFile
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
from seatrial.suites.index import IndexingLoader
from seatrial.suites.load import Datasets
from seatrial.suites.rules import case_errors, suite_errors
from seatrial.suites.tracking import TrackedReading, stamp_of
from seatrial.suites.untrusted import untrusted_errors
from seatrial.suites.workspaces import misspelt_paths


class InvalidCase(InputError):
    """Raised for invalid case data, with an error for each field."""

    def __init__(self, errors: list[FieldError]) -> None:
        super().__init__(*map(str, errors))
        self.errors = errors


def _is_in_a_list(origin: Origin) -> bool:
    return bool(origin.line) or any(isinstance(step, int) for step in origin.place)


def version_of(case: Case) -> str:
    """Return the digest by which a concurrent edit of a case is detected."""
    return digest(case)


class _RecordingLoader(IndexingLoader):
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

    def __init__(
        self,
        path: Path,
        datasets: Datasets | None,
        drafts: Mapping[Path, Path] = {},
        indexes: Path | None = None,
    ) -> None:
        self.reading = TrackedReading(path.parent, drafts)
        with paused_gc():
            loader = _RecordingLoader.of_file(path, self.reading, datasets)
            loader.folder = indexes
            self.suite = loader.load()
            self.cases: Mapping[str, Case] = {
                id: case for id, case in loader.written.items() if not is_held_out(id)
            }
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
        old = like or self.cases.get(case.id)
        if not trusted:
            errors += untrusted_errors(case, old)
        if errors:
            raise InvalidCase(errors)
        return case

    def is_in_table(self, case_id: str) -> bool:
        """Return whether a case is, or once added would be, a row of a table."""
        return bool((self.origins.get(case_id) or self._insertion_origin()).source)

    def text_of(self, case_id: str) -> CaseText | None:
        """Return a case as it stands in its file, or None if the editor does not write that file."""
        if case_id not in self.cases or why_read_only(self.origins[case_id]):
            return None
        with suppress(CannotWrite):
            return text_of(self._file_around(self.origins[case_id]), self.place_of(case_id))
        return None

    def write(
        self, case_id: str, new: Case | None, text: CaseText | None = None, like: Case | None = None
    ) -> "EditableSuite":
        """Change, add or remove one case, and return the suite as it then is. Raises `ChangedMeanwhile`.

        A draft of the file is read first, and must differ in this case alone. `text` is how and where the new case
        was once written, and is used if it still means that case. A case added `like` another joins its file.
        """
        old = self.cases.get(case_id)
        beside = self.origins[case_id] if old else text and self._old_neighbour(text)
        origin = beside or self._writable_origin(like) or self._insertion_origin()
        if reason := why_read_only(origin):
            raise InputError(reason)
        file = self._file_around(origin)
        if not self.reading.is_current():
            raise ChangedMeanwhile
        try:
            drafts = put_back(file, text, case_id) if text and beside else ()
            content, after = self._first_sound(file, drafts, case_id, new)
        except CannotWrite as error:
            name = os.path.relpath(file.source.path, self.path.parent)
            raise InputError(f"{name} was left as it is: {error}") from None
        after.reading.stamps[file.source.path] = file.source.replace_with(content)
        return after

    def _writable_origin(self, case: Case | None) -> Origin | None:
        """Return where a case is written, if that file can take any other case. A table may lack the columns."""
        origin = self.origins.get(case.id) if case else None
        if origin is None or origin.source or why_read_only(origin):
            return None
        return origin if _is_in_a_list(origin) else None

    def _first_sound(
        self, file: FileOfCases, drafts: Iterable[tuple[str, int]], case_id: str, new: Case | None
    ) -> tuple[bytes, "EditableSuite"]:
        for text, position in drafts:
            with suppress(CannotWrite):
                return self._checked(file, text, position, case_id, new)
        old = self.cases.get(case_id)
        text = rewritten(file, as_written(old), as_written(new))
        return self._checked(file, text, file.position if old else len(file.ids), case_id, new)

    def _checked(
        self, file: FileOfCases, text: str, position: int, case_id: str, new: Case | None
    ) -> tuple[bytes, "EditableSuite"]:
        content = file.whole(text)
        with paused_gc():
            if after := self._updated(file, text, position, case_id, new):
                after.reading = self.reading.with_content(file.source.path, content)
            else:
                after = self._with_draft(file.source.path, content)
                self._require_only(case_id, new, after)
        return content, after

    def _updated(
        self, file: FileOfCases, text: str, position: int, case_id: str, new: Case | None
    ) -> "EditableSuite | None":
        """Return the suite with one case changed, or None if only loading all of it can show that it is sound."""
        old, count = self.cases.get(case_id), len(file.ids)
        names_other_files = any(
            one and untrusted_errors(one, other) for one, other in ((old, new), (new, old))
        )
        if (
            self.suite.paraphrases
            or names_other_files
            or any(each and each.attachments for each in (old, new))
        ):
            return None
        if not (file.is_listed and count > 1) or is_held_out(case_id) or abs(position - file.position) > 1:
            return None
        entries = file.only_change(text, position, bool(old))
        if entries is None or digest([self._case_in(each) for _, each in entries]) != digest(
            [new] if new else []
        ):
            return None
        after = copy.copy(self)
        for name in ("goldens", "_searchable"):
            vars(after).pop(name, None)
        after.origins = file.shifted(
            self.origins, text, position, case_id, entries[0][0] if entries else None
        )
        case = new and Defaults(self.suite).applied_to(new)
        if case and (case_errors(case, self.suite) or any(misspelt_paths([case], self.path.parent))):
            return None
        return after if after._take(case_id, new) else None

    def _take(self, case_id: str, new: Case | None) -> bool:
        """Bring the cases into line with `origins` after one has changed. Returns whether the suite is sound."""
        written = {**self.cases, case_id: new} if new else self.cases
        self.cases = {id: written[id] for id in self.origins if id in written}
        ready = {case.id: case for case in self.suite.cases if case.id != case_id}
        if new and not new.drafted_by:
            ready[case_id] = Defaults(self.suite).applied_to(new)
        drafts = tuple(id for id in self.origins if id not in ready)
        cases = tuple(ready[id] for id in self.origins if id in ready)
        self.suite = replace(self.suite, cases=cases, source=replace(self.suite.source, drafts=drafts))
        return not suite_errors(self.suite)

    def _case_in(self, entry: Any) -> Case | None:
        try:
            return validator(Case)(self._coercion.coerce(entry))
        except ValueError:
            return None

    def _file_around(self, origin: Origin) -> FileOfCases:
        path = self._file_of(origin)
        inside = {
            id: each
            for id, each in self.origins.items()
            if each.document is origin.document and not each.dataset
        }
        origins = list(inside.values()) or [origin]
        position = next((at for at, each in enumerate(origins) if each is origin), 0)

        def id_of(entry: Any) -> str | None:
            return case.id if (case := self._case_in(entry)) else None

        return FileOfCases(SourceFile(path), list(inside), origins, position, id_of)

    def _old_neighbour(self, text: CaseText) -> Origin | None:
        """Return the origin of the case beside which a removed one goes back: failing that, its file's last."""
        for id in chain([text.after or "", text.before or ""], reversed(self.origins)):
            if id in self.cases and self.place_of(id) == text.file and not why_read_only(self.origins[id]):
                return self.origins[id]
        return None

    def _insertion_origin(self) -> Origin:
        """Return where a new case goes: after the last editable case in a list, or else in the suite file."""
        for origin in reversed(self.origins.values()):
            if not why_read_only(origin) and _is_in_a_list(origin):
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
