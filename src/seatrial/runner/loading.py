"""Load a suite together with the dataset versions that it lists. The store opens only if it lists one."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seatrial.core.case import Dataset
from seatrial.core.suite import Suite
from seatrial.files.project import bundle_root
from seatrial.suites import load

if TYPE_CHECKING:
    from seatrial.store.store import Store

SuiteLike = Suite | Mapping[str, Any] | str | Path
"""A loaded suite, what its YAML would hold (with paths from the current folder), or its file."""


def as_suite(suite: SuiteLike, store: Path | str | None = None) -> Suite:
    if isinstance(suite, Mapping):
        return load.parse_suite(dict(suite), Path.cwd(), datasets=datasets_in(store))
    return suite if isinstance(suite, Suite) else load_suite(suite, store=store)


def load_suite(
    path: Path | str,
    *,
    paraphrases: bool = True,
    store: "Store | Path | str | None" = None,
    team: str | None = None,
) -> Suite:
    """Read and validate a suite file, with its case files and the datasets that it lists."""
    if bundle_root(path):
        from seatrial.team.bundles.loader import load_submitted

        return load_submitted(Path(path), store, paraphrases)
    return load.load_suite(path, paraphrases=paraphrases, datasets=datasets_in(store, team))


def datasets_in(store: "Store | Path | str | None", team: str | None = None) -> load.Datasets:
    def fetch(name: str, version: int) -> Dataset:
        from seatrial.store.datasets import dataset_to_run
        from seatrial.store.store import Store, open_store

        if isinstance(store, Store):
            return dataset_to_run(store, name, version)
        with open_store(store, team=team) as opened:
            return dataset_to_run(opened, name, version)

    return fetch
