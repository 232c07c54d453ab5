"""Edit a suite's cases with a revision history, refusing to overwrite concurrent changes."""

import re
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from itertools import islice, zip_longest
from pathlib import Path

import sqlalchemy as sa
from msgspec.structs import replace

from seatrial.authoring.editor.case_text import CaseText
from seatrial.authoring.editor.case_writing import why_read_only
from seatrial.authoring.editor.editable import EditableSuite, InvalidCase, version_of
from seatrial.authoring.editor.indexed import open_suite
from seatrial.authoring.editor.source_files import ChangedMeanwhile, locked
from seatrial.authoring.editor.splicing import identical
from seatrial.authoring.editor.written import ValueChange, as_written, changes_between
from seatrial.core.base import Json, Record
from seatrial.core.case import Case
from seatrial.core.errors import Conflict, InputError, NotFound
from seatrial.core.held_out import ONLY_TOTALS, is_held_out
from seatrial.core.matching.names import choices
from seatrial.files.documents import read_document
from seatrial.files.validate import FieldError
from seatrial.files.yaml_writing import yaml_document
from seatrial.runner.project import datasets_in
from seatrial.store import codec
from seatrial.store.database import Database
from seatrial.store.schema import case_revisions
from seatrial.store.store import Store
from seatrial.suites.rules import why_no_embeddings

_loaded: dict[tuple[str, str, Path], EditableSuite] = {}
_loading: dict[Path, threading.Lock] = defaultdict(threading.Lock)


class Revision(Record, frozen=True):
    """One saved state of a case."""

    number: int
    at: datetime
    by: str | None
    """The author, or None if the case was found like this in its file."""
    case: dict[str, Json] | None
    """The case as written, or None if it was removed."""
    note: str = ""
    text: CaseText | None = None
    """The case as it stood in its file; for a removal, just before it."""

    @property
    def summary(self) -> str:
        if self.by is None:
            return "As found in the file"
        return f"{self.note or ('Saved' if self.case else 'Removed')}, by {self.by}"


class CaseRow(Record, frozen=True):
    """A summary of a case, for a listing."""

    id: str
    input: str
    """The first 200 characters of the input."""
    tags: tuple[str, ...]
    critical: bool
    checks: tuple[str, ...]
    """The keys of its own `expect`."""
    place: str
    """Its dataset, or its file relative to the suite's folder."""
    drafted_by: str | None = None
    """The model that wrote it, if nobody has kept it yet."""


class WrittenCase(Record, frozen=True):
    """A case as it is written in its file, with its version."""

    case: dict[str, Json]
    """As in a suite file, without the suite's defaults."""
    version: str
    """Send it back with a change, which is refused if the case has changed since."""
    place: str
    fixed: str | None
    """Why the case cannot be edited, or None if it can."""


def load_editable(store: Store, path: Path, indexes: Path | None = None) -> EditableSuite:
    """Load a suite for editing. The result is cached until one of its files changes."""
    with _loading[path]:
        editable = _loaded.get(_key(store, path))
        if (
            editable is None
            or not editable.reading.seems_current()
            or (editable.suite.source.unread and not indexes)
        ):
            editable = _cache(store, open_suite(path, datasets_in(store), indexes))
    return editable


def _cache(store: Store, editable: EditableSuite) -> EditableSuite:
    _loaded[_key(store, editable.path)] = editable
    return editable


def _key(store: Store, path: Path) -> tuple[str, str, Path]:
    return store.db.name, store.team, path.absolute()


def row_of(editable: EditableSuite, case: Case) -> CaseRow:
    checks = tuple(as_written(case.expect))
    place = editable.place_of(case.id)
    return CaseRow(case.id, case.text[:200], case.tags, case.critical, checks, place, case.drafted_by)


def written_case(editable: EditableSuite, case_id: str) -> WrittenCase:
    """Return a case as written. Raises `NotFound` if it is missing or held out."""
    if is_held_out(case_id):
        raise NotFound(ONLY_TOTALS)
    if case_id not in editable.cases:
        raise NotFound(
            f"Suite {editable.suite.name!r} has no case {case_id!r}. `seatrial case list` shows them."
        )
    case = editable.cases[case_id]
    return WrittenCase(
        as_written(case),
        version_of(case),
        editable.place_of(case_id),
        why_read_only(editable.origins[case_id]),
    )


def case_yaml(found: WrittenCase) -> str:
    """Format a case as YAML, under a comment that gives its version to `CaseEditor.save_file`."""
    return f"# version: {found.version}\n{yaml_document(found.case)}"


def with_changes(history: Sequence[Revision]) -> Iterator[tuple[Revision, tuple[ValueChange, ...]]]:
    """Yield each revision with its changes from the previous one."""
    for revision, earlier in zip_longest(history, history[1:]):
        yield revision, changes_between(earlier and earlier.case, revision.case)


class CaseEditor:
    """Edit one suite as one author. Only a user at a terminal is `trusted` to name code and files.

    With a folder of `indexes`, a long suite opens at once, but `editable.suite` then lacks most of its cases.
    """

    def __init__(
        self, store: Store, path: Path, author: str, *, trusted: bool, indexes: Path | None = None
    ) -> None:
        self.store, self._path, self._author, self.trusted = store, path, author, trusted
        self._indexes = indexes

    @property
    def editable(self) -> EditableSuite:
        return load_editable(self.store, self._path, self._indexes)

    def save(
        self, data: Json, version: str | None, note: str = "", like: Case | None = None, *, keep: bool = False
    ) -> WrittenCase:
        """Save a case. `version` is its version when it was read, or None to add it. Raises `Conflict`.

        `keep` makes an ordinary case of a draft.
        """
        with locked(self._path.parent):
            editable = self._reloaded()
            case = editable.validated(data, trusted=self.trusted, like=like)
            if keep and case.drafted_by:
                case, note = replace(case, drafted_by=None), f"Kept the draft of {case.drafted_by}"
            old = editable.cases.get(case.id)
            # A team's workers may have the extra though this machine does not.
            needs_a_model = (
                self.store.db.file and case.expect.similar_to and not (old and old.expect.similar_to)
            )
            if needs_a_model and (why := why_no_embeddings(editable.suite)):
                raise InvalidCase([FieldError(("expect", "similar_to"), why)])
            return written_case(self._write(editable, case.id, case, version, note, like=like), case.id)

    def save_file(self, file: Path, version: str | None) -> WrittenCase:
        """Save the case in a file. `version` defaults to the one in the file's first line."""
        document = read_document(file)
        noted = re.match(r"# version: (\w+)", document.text)
        return self.save(document.data, version or (noted[1] if noted else None))

    def remove(self, case_id: str, version: str) -> None:
        with locked(self._path.parent):
            editable = self._reloaded()
            written_case(editable, case_id)
            self._write(editable, case_id, None, version, "")

    def keep(self, patterns: Sequence[str]) -> list[str]:
        """Make ordinary cases of the drafts whose ids match, and return those ids."""
        drafts = self.editable.suite.source.drafts
        found = {each: [id for id in drafts if id == each or fnmatchcase(id, each)] for each in patterns}
        for pattern in (each for each, ids in found.items() if not ids):
            raise NotFound(f"No draft has the id {pattern!r}.{choices(pattern, drafts)}")
        kept = list(dict.fromkeys(id for ids in found.values() for id in ids))
        for id in kept:
            draft = written_case(self.editable, id)
            self.save(draft.case, draft.version, keep=True)
        return kept

    def history(self, case_id: str) -> list[Revision]:
        return revisions_of(self.store.db, self.editable.suite.name, case_id)

    def restore(self, case_id: str, number: int, version: str | None) -> WrittenCase:
        found = next((each for each in self.history(case_id) if each.number == number), None)
        if found is None:
            raise NotFound(f"Case {case_id!r} has no revision {number}. `seatrial case history` lists them.")
        if found.case is None:
            raise InputError(f"Revision {number} is the removal of the case. Choose an earlier one.")
        with locked(self._path.parent):
            editable = self._reloaded()
            # Whatever code or files it names, the suite's own files named them once.
            case = editable.validated(found.case, trusted=True)
            text = found.text
            if text and case_id not in editable.cases:
                text = self._placed(editable, case_id, text)
            after = self._write(editable, case_id, case, version, f"Restored revision {number}", text)
            return written_case(after, case_id)

    def removed(self) -> list[tuple[Revision, Revision]]:
        """Return the last revision, and the last that holds it, of each case that is gone. Newest first."""
        editable, db = self.editable, self.store.db
        query = sa.select(case_revisions.c.case_id).filter_by(team=db.team, suite=editable.suite.name)
        with db.read() as connection:
            ids = [id for id in connection.scalars(query.distinct()) if id not in editable.cases]
        found = [
            (each[0], last)
            for each in map(self.history, ids)
            for last in islice(filter(lambda one: one.case, each), 1)
        ]
        return sorted(found, key=lambda pair: pair[0].at, reverse=True)

    def _placed(self, editable: EditableSuite, case_id: str, text: CaseText) -> CaseText:
        """Give a removed case's text the place that it last had."""
        last = next((each.text for each in self.history(case_id) if each.text), text)
        if last.file != text.file:
            return text
        after, ids = last.after, list(editable.cases)
        # A case that was removed from just before this one may have come back since.
        for id in ids[ids.index(after) + 1 :] if after and after in editable.cases else ():
            if id == last.before or not any(
                not each.case and each.text and each.text.before == case_id for each in self.history(id)
            ):
                break
            after = id
        return replace(last, text=text.text, header=text.header, after=after)

    def _reloaded(self) -> EditableSuite:
        """Return the suite, reloaded if any file's content differs: times and sizes can miss a change."""
        editable = self.editable
        return (
            editable
            if editable.reading.is_current()
            else _cache(self.store, EditableSuite(self._path, datasets_in(self.store)))
        )

    def _write(
        self,
        editable: EditableSuite,
        case_id: str,
        new: Case | None,
        version: str | None,
        note: str,
        text: CaseText | None = None,
        like: Case | None = None,
    ) -> EditableSuite:
        old = editable.cases.get(case_id)
        _require_version(case_id, old, version)
        if identical(old, new) and not text:
            return editable
        found = editable.text_of(case_id)
        if identical(old, new) and is_same_text(found, text):
            return editable
        db, suite, now = self.store.db, editable.suite.name, datetime.now(UTC)
        latest = next(iter(revisions_of(db, suite, case_id)), None)
        if old and not (
            latest and identical(latest.case, as_written(old)) and is_same_text(latest.text, found)
        ):
            add_revision(db, suite, case_id, Revision(0, now, None, as_written(old), text=found))
        try:
            after = _cache(self.store, editable.write(case_id, new, text, like))
        except ChangedMeanwhile:
            message = "Someone saved one of the suite's files just now, so nothing was written. Try again."
            raise Conflict(message) from None
        written = after.text_of(case_id) if new else found
        add_revision(db, suite, case_id, Revision(0, now, self._author, as_written(new), note, written))
        return after


def is_same_text(one: CaseText | None, other: CaseText | None) -> bool:
    return (one and one.text) == (other and other.text)


def _require_version(case_id: str, current: Case | None, version: str | None) -> None:
    if version == (current and version_of(current)):
        return
    if current is None:
        raise Conflict(
            f"Case {case_id!r} is not in the suite now, and an id cannot change. Add it as a new case."
        )
    if version is None:
        raise Conflict(
            f"There is already a case {case_id!r}. Choose another id, or give that case's version."
        )
    raise Conflict(f"Case {case_id!r} has changed since you read it, so nothing was saved. Read it again.")


def revisions_of(db: Database, suite: str, case_id: str) -> list[Revision]:
    """Return a case's revisions, newest first."""
    query = sa.select(case_revisions.c.body).filter_by(team=db.team, suite=suite, case_id=case_id)
    with db.read() as connection:
        bodies = connection.scalars(query.order_by(case_revisions.c.number.desc()))
        return [codec.decode(body, Revision) for body in bodies]


def add_revision(db: Database, suite: str, case_id: str, revision: Revision) -> None:
    """Store a revision under the case's next revision number."""
    key = {"team": db.team, "suite": suite, "case_id": case_id}
    with db.lock(repr(key), wait=True), db.write() as connection:
        count = sa.select(sa.func.count()).select_from(case_revisions).filter_by(**key)
        number = connection.execute(count).scalar_one() + 1
        body = codec.encode(replace(revision, number=number))
        connection.execute(case_revisions.insert().values(number=number, body=body, **key))
