"""Published versions of datasets. Only `dataset_to_run` gives out held-out cases."""

import secrets
from collections.abc import Container, Iterable, Sequence
from functools import lru_cache
from typing import Any

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace

from seatrial.core.base import Record, digest
from seatrial.core.case import Case, Dataset, DatasetVersion
from seatrial.core.errors import InputError, did_you_mean
from seatrial.core.held_out import anonymized
from seatrial.store import codec
from seatrial.store.database import matching
from seatrial.store.errors import Conflict, NotFound
from seatrial.store.schema import datasets
from seatrial.store.store import Store


class _Stored(Record, frozen=True):
    about: DatasetVersion
    content: str
    secret: str
    """Disguises the ids of held-out cases. All versions of a dataset share it."""


class _DecodedOnUse(Sequence[Case]):
    """A page of a large dataset then costs only its own cases."""

    def __init__(self, cases: list[msgspec.Raw]) -> None:
        self._cases = cases

    def __len__(self) -> int:
        return len(self._cases)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return _DecodedOnUse(self._cases[index])
        return codec.decode(bytes(self._cases[index]), Case)


def add_version(store: Store, about: DatasetVersion, cases: Sequence[Case]) -> DatasetVersion:
    """Numbers the version. If it equals the newest in cases and owner, that one is returned."""
    with store.db.lock(repr((store.team, "dataset", about.name)), wait=True):
        newest = next(iter(_stored(store, about.name)), None)
        if newest and newest.about.held_out != about.held_out:
            state = "held out" if newest.about.held_out else "open, so its cases may have been seen"
            raise Conflict(f"Dataset {about.name!r} is {state}. That cannot change: choose another name.")
        secret = newest.secret if newest else secrets.token_hex(16)
        if about.held_out:
            cases = sorted((anonymized(case, secret) for case in cases), key=lambda case: case.id)
        content = digest(cases)
        if newest and (newest.content, newest.about.owner) == (content, about.owner):
            return newest.about
        about = replace(about, version=newest.about.version + 1 if newest else 1)
        store.artifacts.put(f"datasets/{content}", codec.encode(cases))
        body = codec.encode(_Stored(about, content, secret))
        with store.db.write() as connection:
            key = {"team": store.team, "name": about.name, "version": about.version}
            connection.execute(datasets.insert().values(body=body, **key))
    return about


def versions_of(store: Store, name: str | None = None) -> list[DatasetVersion]:
    """By name, the newest first."""
    return [each.about for each in _stored(store, name)]


def find_version(store: Store, reference: str) -> DatasetVersion:
    """`name@3`, or `name` for its newest version."""
    return _find(store, reference).about


def open_cases(store: Store, reference: str) -> Sequence[Case]:
    found = _find(store, reference)
    if found.about.held_out:
        raise InputError(
            f"{found.about.reference} is held out, so only its totals are shown. To run it, list "
            f"`dataset: {found.about.reference}` under a suite's `cases`."
        )
    return _DecodedOnUse(_undecoded(store, found))


def differing_cases(store: Store, before: str, after: str) -> tuple[dict[str, Case], dict[str, Case]]:
    """The cases that each version has and the other has not. If either is held out, only ids and digests."""
    versions = _find(store, before), _find(store, after)
    old, new = (dict.fromkeys(map(bytes, _undecoded(store, each))) for each in versions)
    hidden = any(each.about.held_out for each in versions)

    def only_in(these: Iterable[bytes], others: Container[bytes]) -> dict[str, Case]:
        cases = (codec.decode(each, Case) for each in these if each not in others)
        return {case.id: Case(case.id, digest(case)) if hidden else case for case in cases}

    return only_in(old, new), only_in(new, old)


def dataset_to_run(store: Store, name: str, version: int) -> Dataset:
    found = _find(store, f"{name}@{version}")
    return Dataset(found.about, tuple(_DecodedOnUse(_undecoded(store, found))))


@lru_cache(maxsize=2)  # A version never changes, and a client reads one page after another.
def _undecoded(store: Store, found: _Stored) -> list[msgspec.Raw]:
    return codec.decode(store.artifacts.get(f"datasets/{found.content}"), list[msgspec.Raw])


def _find(store: Store, reference: str) -> _Stored:
    name, pinned, version = reference.partition("@")
    stored = _stored(store, name)
    if not stored:
        hint = did_you_mean(name, {each.name for each in versions_of(store)})
        raise NotFound(f"There is no dataset {name!r}.{hint} `seatrial dataset list` shows them.")
    found = next((each for each in stored if not pinned or str(each.about.version) == version), None)
    if found is None:
        raise NotFound(
            f"Dataset {name!r} has no version {version!r}. Its newest is {stored[0].about.version}."
        )
    return found


def _stored(store: Store, name: str | None) -> list[_Stored]:
    query = sa.select(datasets.c.body).where(matching(datasets, team=store.team, name=name))
    with store.db.read() as connection:
        bodies = connection.scalars(query.order_by(datasets.c.name, datasets.c.version.desc()))
        return [codec.decode(body, _Stored) for body in bodies]
