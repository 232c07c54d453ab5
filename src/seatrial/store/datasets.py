"""Find and load published versions of datasets."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import msgspec
import sqlalchemy as sa

from seatrial.core.base import Record
from seatrial.core.case import Case, Dataset, DatasetVersion
from seatrial.core.errors import NotFound, did_you_mean
from seatrial.store import codec
from seatrial.store.database import matching
from seatrial.store.schema import datasets
from seatrial.store.store import Store


class StoredVersion(Record, frozen=True):
    about: DatasetVersion
    content: str
    secret: str
    """The key that anonymizes the ids of held-out cases. All versions of a dataset share it."""


class LazyCases(Sequence[Case]):
    """Decodes cases on access, so that a page of a large dataset costs only its own cases."""

    def __init__(self, cases: list[msgspec.Raw]) -> None:
        self._cases = cases

    def __len__(self) -> int:
        return len(self._cases)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return LazyCases(self._cases[index])
        return codec.decode(bytes(self._cases[index]), Case)


def versions_of(store: Store, name: str | None = None) -> list[DatasetVersion]:
    """List versions by dataset name, newest first."""
    return [each.about for each in stored_versions(store, name)]


def find_version(store: Store, reference: str) -> DatasetVersion:
    """Resolve `name@3`, or `name` for the newest version. Raises `NotFound`."""
    return find_stored(store, reference).about


def dataset_to_run(store: Store, name: str, version: int) -> Dataset:
    """Load a version for a suite to run, even if it is held out."""
    found = find_stored(store, f"{name}@{version}")
    return Dataset(found.about, tuple(LazyCases(raw_cases(store, found))))


@lru_cache(maxsize=2)  # A version never changes, and a client reads one page after another.
def raw_cases(store: Store, found: StoredVersion) -> list[msgspec.Raw]:
    """Return a version's undecoded cases. The caller must not show them if the version is held out."""
    return codec.decode(store.artifacts.get(f"datasets/{found.content}"), list[msgspec.Raw])


def find_stored(store: Store, reference: str) -> StoredVersion:
    name, pinned, version = reference.partition("@")
    stored = stored_versions(store, name)
    if not stored:
        hint = did_you_mean(name, {each.name for each in versions_of(store)})
        raise NotFound(f"There is no dataset {name!r}.{hint} `seatrial dataset list` shows them.")
    found = next((each for each in stored if not pinned or str(each.about.version) == version), None)
    if found is None:
        raise NotFound(
            f"Dataset {name!r} has no version {version!r}. Its newest is {stored[0].about.version}."
        )
    return found


def stored_versions(store: Store, name: str | None) -> list[StoredVersion]:
    query = sa.select(datasets.c.body).where(matching(datasets, team=store.team, name=name))
    with store.db.read() as connection:
        bodies = connection.scalars(query.order_by(datasets.c.name, datasets.c.version.desc()))
        return [codec.decode(body, StoredVersion) for body in bodies]
