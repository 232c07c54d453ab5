"""Edit the cases in a suite's files, with a history, and without overwriting anyone's work."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import zip_longest
from pathlib import Path

from seatrial.authoring.editor.case_records import Revision, add_revision, revisions_of
from seatrial.authoring.editor.case_writing import why_fixed
from seatrial.authoring.editor.casebook import Casebook, version_of
from seatrial.authoring.editor.rewriting import ChangedMeanwhile, locked
from seatrial.authoring.editor.splicing import identical
from seatrial.authoring.editor.written import ValueChange, as_written, changes_between
from seatrial.core.base import Json, Record
from seatrial.core.case import Case
from seatrial.core.errors import InputError
from seatrial.core.held_out import ONLY_TOTALS, is_held_out
from seatrial.runner.project import datasets_in
from seatrial.store.errors import Conflict, NotFound
from seatrial.store.store import Store

_books: dict[tuple[str, str, Path], Casebook] = {}
_loading: dict[Path, threading.Lock] = defaultdict(threading.Lock)


class CaseRow(Record, frozen=True):
    id: str
    input: str
    """Its first 200 characters."""
    tags: tuple[str, ...]
    critical: bool
    checks: tuple[str, ...]
    """The keys of its own `expect`."""
    place: str
    """Its file, from the suite's folder, or its dataset."""


class WrittenCase(Record, frozen=True):
    case: dict[str, Json]
    """As in a suite file, without the suite's defaults."""
    version: str
    """Send it back with a change, which is refused if the case has changed since."""
    place: str
    fixed: str | None
    """Why it cannot be edited, if so."""


def casebook(store: Store, path: Path) -> Casebook:
    """Loaded again only when one of the suite's files has changed."""
    with _loading[path]:
        book = _books.get(_key(store, path))
        if book is None or not book.reading.seems_current():
            book = _keep(store, Casebook(path, datasets_in(store)))
    return book


def _keep(store: Store, book: Casebook) -> Casebook:
    _books[_key(store, book.path)] = book
    return book


def _key(store: Store, path: Path) -> tuple[str, str, Path]:
    return store.db.name, store.team, path.absolute()


def row_of(book: Casebook, case: Case) -> CaseRow:
    checks = tuple(as_written(case.expect))
    return CaseRow(case.id, case.text[:200], case.tags, case.critical, checks, book.place_of(case.id))


def written_case(book: Casebook, case_id: str) -> WrittenCase:
    if is_held_out(case_id):
        raise NotFound(ONLY_TOTALS)
    if case_id not in book.cases:
        raise NotFound(f"Suite {book.suite.name!r} has no case {case_id!r}. `seatrial case list` shows them.")
    case = book.cases[case_id]
    return WrittenCase(
        as_written(case), version_of(case), book.place_of(case_id), why_fixed(book.origins[case_id])
    )


def with_changes(history: Sequence[Revision]) -> Iterator[tuple[Revision, tuple[ValueChange, ...]]]:
    """Each revision, with how it differs from the one before."""
    for revision, earlier in zip_longest(history, history[1:]):
        yield revision, changes_between(earlier and earlier.case, revision.case)


class CaseEditor:
    """One person's way into one suite. Only someone at a terminal is `trusted` to name code and files."""

    def __init__(self, store: Store, path: Path, author: str, *, trusted: bool) -> None:
        self.store, self._path, self._author, self.trusted = store, path, author, trusted

    @property
    def book(self) -> Casebook:
        return casebook(self.store, self._path)

    def save(self, data: Json, version: str | None, note: str = "", like: Case | None = None) -> WrittenCase:
        """`version` is that of the case as it was read; None adds a case."""
        with locked(self._path.parent):
            book = self._fresh_book()
            case = book.validated(data, trusted=self.trusted, like=like)
            return written_case(self._write(book, case.id, case, version, note), case.id)

    def remove(self, case_id: str, version: str) -> None:
        with locked(self._path.parent):
            book = self._fresh_book()
            written_case(book, case_id)
            self._write(book, case_id, None, version, "")

    def history(self, case_id: str) -> list[Revision]:
        return revisions_of(self.store.db, self.book.suite.name, case_id)

    def restore(self, case_id: str, number: int, version: str | None) -> WrittenCase:
        found = next((each for each in self.history(case_id) if each.number == number), None)
        if found is None:
            raise NotFound(f"Case {case_id!r} has no revision {number}. `seatrial case history` lists them.")
        if found.case is None:
            raise InputError(f"Revision {number} is the removal of the case. Choose an earlier one.")
        return self.save(found.case, version, f"Restored revision {number}")

    def _fresh_book(self) -> Casebook:
        """A file's time and size can miss a change, which is no risk to take before writing it."""
        book = self.book
        return (
            book
            if book.reading.is_current()
            else _keep(self.store, Casebook(self._path, datasets_in(self.store)))
        )

    def _write(
        self, book: Casebook, case_id: str, new: Case | None, version: str | None, note: str
    ) -> Casebook:
        old = book.cases.get(case_id)
        _require_version(case_id, old, version)
        if identical(old, new):
            return book
        db, suite, now = self.store.db, book.suite.name, datetime.now(UTC)
        latest = next(iter(revisions_of(db, suite, case_id)), None)
        if old and not (latest and identical(latest.case, as_written(old))):
            add_revision(db, suite, case_id, Revision(0, now, None, as_written(old)))
        try:
            after = _keep(self.store, book.write(case_id, new))
        except ChangedMeanwhile:
            message = "Someone saved one of the suite's files just now, so nothing was written. Try again."
            raise Conflict(message) from None
        add_revision(db, suite, case_id, Revision(0, now, self._author, as_written(new), note))
        return after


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
