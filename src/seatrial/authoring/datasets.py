"""Publish, pull and compare versions of datasets."""

import json
import re
import secrets
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from seatrial.authoring.editor.editable import EditableSuite
from seatrial.authoring.editor.editing import load_editable
from seatrial.authoring.editor.splicing import identical
from seatrial.authoring.editor.written import ValueChange, as_written, changes_between
from seatrial.core.base import Record, Spec, digest
from seatrial.core.case import Case, DatasetVersion
from seatrial.core.errors import Conflict, InputError
from seatrial.core.held_out import anonymized
from seatrial.core.text import counted
from seatrial.files.documents import Document, paused_gc, read_document
from seatrial.files.output import write_new
from seatrial.files.tables import DOCUMENT_SUFFIXES, LINE_SUFFIXES
from seatrial.files.yaml_writing import yaml_document
from seatrial.report.format import printable
from seatrial.store import codec, schema
from seatrial.store.datasets import (
    LazyCases,
    StoredVersion,
    find_stored,
    find_version,
    raw_cases,
    stored_versions,
    versions_of,
)
from seatrial.store.store import Store
from seatrial.suites.attachments import AttachmentReader
from seatrial.suites.case_files import Reading
from seatrial.suites.load import Loader
from seatrial.suites.references import require_file

if TYPE_CHECKING:
    from rich.console import Console

_MAX_CHANGED = 200


class ChangedCase(Record, frozen=True):
    """A case that differs between two versions of a dataset."""

    id: str
    kind: str
    """`added`, `removed` or `changed`."""
    changes: tuple[ValueChange, ...]


class DatasetDiff(Record, frozen=True):
    """The differences between two versions of a dataset."""

    before: DatasetVersion
    after: DatasetVersion
    added: int
    removed: int
    changed: int
    unchanged: int
    cases: tuple[ChangedCase, ...]
    """Empty if either version is held out."""


class Publication(Spec, frozen=True):
    """The settings of a new dataset version."""

    name: str
    owner: str | None = None
    """Defaults to the previous version's owner, or else the publisher."""
    held_out: bool = False
    """Show only totals of this dataset. Once held out, a dataset stays held out."""
    note: str = ""


class Preview(NamedTuple):
    """What publishing a suite's cases would make."""

    cases: Sequence[Case]
    newest: DatasetVersion | None
    held_out: bool
    counts: Counter[str]
    """How many cases would be `added`, `removed`, `changed` and `unchanged`."""
    changed: Sequence[ChangedCase]
    """Empty for the first version, and if the dataset is held out."""
    left_out: Sequence[str]
    """The other datasets whose cases the suite has."""

    @property
    def version(self) -> str:
        return digest([self.newest, self.cases])


def require_name(name: str) -> None:
    if not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise InputError(f"{name!r} cannot name a dataset. Use up to 100 letters, digits, dots and dashes.")


def preview(store: Store, wanted: Publication, editable: EditableSuite) -> Preview:
    require_name(wanted.name)
    cases = own_cases(editable, wanted.name)
    _require_cases(cases)
    newest = next(iter(stored_versions(store, wanted.name)), None)
    hidden = wanted.held_out or bool(newest and newest.about.held_out)
    _require_same_secrecy(newest, wanted.name, hidden)
    with paused_gc():
        old = {case.id: case for case in LazyCases(raw_cases(store, newest))} if newest else {}
        stored = (anonymized(case, newest.secret) for case in cases) if newest and hidden else cases
        new = {case.id: case for case in stored}
        kinds = _kinds(old, new)
        changed = _listed(kinds, old, new) if newest and not hidden else ()
    counts = Counter(kinds.values())
    counts["unchanged"] = len(new) - counts["added"] - counts["changed"]
    pinned = {each.dataset for each in editable.origins.values() if each.dataset}
    left_out = sorted(each.reference for each in pinned if each.name != wanted.name)
    return Preview(cases, newest.about if newest else None, hidden, counts, changed, left_out)


def _require_cases(cases: Sequence[Case]) -> None:
    if not cases:
        raise InputError("There are no cases to publish. Those of other datasets are not published again.")


def _require_same_secrecy(newest: StoredVersion | None, name: str, held_out: bool) -> None:
    if newest and newest.about.held_out != held_out:
        state = "held out" if newest.about.held_out else "open, so its cases may have been seen"
        raise Conflict(f"Dataset {name!r} is {state}. That cannot change: choose another name.")


def publish(store: Store, wanted: Publication, cases: Sequence[Case], author: str) -> DatasetVersion:
    """Store the cases as the next version of a dataset."""
    require_name(wanted.name)
    _require_cases(cases)
    newest = next(iter(versions_of(store, wanted.name)), None)
    owner = wanted.owner or (newest.owner if newest else author)
    held_out = wanted.held_out or bool(newest and newest.held_out)
    about = DatasetVersion(
        wanted.name, 0, owner, len(cases), held_out, datetime.now(UTC), author, wanted.note
    )
    return add_version(store, about, cases)


def own_cases(editable: EditableSuite, name: str | None = None) -> list[Case]:
    """Return the suite's cases for a version of the dataset `name`. They hold their attachments.

    Those that it has from an earlier version are among them, and those from other datasets are not.
    """
    attach, cases = AttachmentReader(editable.path.parent, None).read_into, []
    for id, origin in editable.origins.items():
        if origin.dataset and origin.dataset.name == name and origin.dataset.held_out:
            raise InputError(
                f"The suite lists {origin.dataset.reference}, whose cases are held out and would be missing from "
                "the new version. Publish from the file that they came from."
            )
        if not origin.dataset or origin.dataset.name == name:
            cases.append(attach(editable.cases[id]))
    return cases


def cases_in(store: Store, path: Path, name: str | None = None) -> Sequence[Case]:
    """Load the cases of a suite file or a case file, for a version of the dataset `name`."""
    require_file(path)
    if path.suffix.lower() in DOCUMENT_SUFFIXES:
        data = read_document(path).data
        if isinstance(data, dict) and "name" in data:
            return own_cases(load_editable(store, path), name)
    with paused_gc():
        return Loader(Document({"cases": [str(path)]}), Reading(Path()), None).cases_alone()


def file_text(cases: Sequence[Case], suffix: str) -> str:
    """Serialize cases in the format that a file suffix names."""
    data = [as_written(case) for case in cases]
    if suffix in LINE_SUFFIXES:
        return "".join(f"{json.dumps(case, ensure_ascii=False)}\n" for case in data)
    if suffix not in DOCUMENT_SUFFIXES:
        raise InputError("Name a .yaml, .json or .jsonl file.")
    return f"{json.dumps(data, ensure_ascii=False, indent=2)}\n" if suffix == ".json" else yaml_document(data)


def pull(store: Store, reference: str, path: Path) -> DatasetVersion:
    """Write a dataset version's cases to a new file."""
    version = find_version(store, reference)
    text = file_text(open_cases(store, version.reference), path.suffix.lower())
    write_new(path, text.encode())
    return version


def diff(store: Store, before: str, after: str) -> DatasetDiff:
    return _diff(store, find_version(store, before), find_version(store, after))


@lru_cache(maxsize=4)
def _diff(store: Store, before: DatasetVersion, after: DatasetVersion) -> DatasetDiff:
    with paused_gc():
        old, new = differing_cases(store, before.reference, after.reference)
        kinds = _kinds(old, new)
        listed = () if before.held_out or after.held_out else _listed(kinds, old, new)
    counts = Counter(kinds.values())
    unchanged = after.cases - counts["added"] - counts["changed"]
    return DatasetDiff(
        before, after, counts["added"], counts["removed"], counts["changed"], unchanged, listed
    )


def _kinds(old: dict[str, Case], new: dict[str, Case]) -> dict[str, str]:
    return {
        id: "added" if id not in old else "removed" if id not in new else "changed"
        for id in new | old
        if not identical(old.get(id), new.get(id))
    }


def _listed(kinds: dict[str, str], old: dict[str, Case], new: dict[str, Case]) -> tuple[ChangedCase, ...]:
    return tuple(
        ChangedCase(id, kind, changes_between(as_written(old.get(id)), as_written(new.get(id))))
        for id, kind in kinds.items()
    )


def version_line(version: DatasetVersion) -> str:
    cases = counted(version.cases, "held-out case" if version.held_out else "case")
    return printable(f"{version.reference}: {cases}, owned by {version.owner}")


def print_versions(console: "Console", versions: Sequence[DatasetVersion]) -> None:
    from seatrial.report.terminal import print_rows

    if not versions:
        console.print("There are no datasets. `seatrial dataset publish NAME FILE` makes one.")
        return
    rows = (
        [
            each.reference,
            f"{each.cases:,}",
            "yes" * each.held_out,
            each.owner,
            f"{each.published_at:%F}",
            each.note,
        ]
        for each in versions
    )
    print_rows(console, ["Version", ">Cases", "Held out", "Owner", "Published", "Note"], rows)


def print_diff(console: "Console", diff: DatasetDiff) -> None:
    from seatrial.authoring.editor.report import print_changes
    from seatrial.report.terminal import plain, print_more

    console.print(
        f"{diff.before.reference} to {diff.after.reference}: {diff.added:,} added, {diff.removed:,} removed, "
        f"{diff.changed:,} changed, {diff.unchanged:,} unchanged."
    )
    for case in diff.cases[:_MAX_CHANGED]:
        console.print(plain(f"{case.kind} {case.id}", "bold"))
        print_changes(console, case.changes if case.kind == "changed" else ())
    print_more(console, len(diff.cases) - _MAX_CHANGED)


def add_version(store: Store, about: DatasetVersion, cases: Sequence[Case]) -> DatasetVersion:
    """Store the next version. If its cases and owner equal the newest version's, return that one."""
    with store.db.lock(repr((store.team, "dataset", about.name)), wait=True):
        newest = next(iter(stored_versions(store, about.name)), None)
        _require_same_secrecy(newest, about.name, about.held_out)
        secret = newest.secret if newest else secrets.token_hex(16)
        if about.held_out:
            cases = sorted((anonymized(case, secret) for case in cases), key=lambda case: case.id)
        content = digest(cases)
        if newest and (newest.content, newest.about.owner) == (content, about.owner):
            return newest.about
        about = replace(about, version=newest.about.version + 1 if newest else 1)
        store.artifacts.put(f"datasets/{content}", codec.encode(cases))
        body = codec.encode(StoredVersion(about, content, secret))
        with store.db.write() as connection:
            key = {"team": store.team, "name": about.name, "version": about.version}
            connection.execute(schema.datasets.insert().values(body=body, **key))
    return about


def open_cases(store: Store, reference: str) -> Sequence[Case]:
    """Return a version's cases. Raises `InputError` if it is held out."""
    found = find_stored(store, reference)
    if found.about.held_out:
        raise InputError(
            f"{found.about.reference} is held out, so only its totals are shown. To run it, list "
            f"`dataset: {found.about.reference}` under a suite's `cases`."
        )
    return LazyCases(raw_cases(store, found))


def differing_cases(store: Store, before: str, after: str) -> tuple[dict[str, Case], dict[str, Case]]:
    """Return the cases unique to each version. If either is held out, they hold only ids and digests."""
    versions = find_stored(store, before), find_stored(store, after)
    old, new = (dict.fromkeys(map(bytes, raw_cases(store, each))) for each in versions)
    hidden = any(each.about.held_out for each in versions)

    def only_in(these: Iterable[bytes], others: Container[bytes]) -> dict[str, Case]:
        cases = (codec.decode(each, Case) for each in these if each not in others)
        return {case.id: Case(case.id, digest(case)) if hidden else case for case in cases}

    return only_in(old, new), only_in(new, old)
