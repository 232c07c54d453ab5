"""Routes for published dataset versions."""

from msgspec.structs import replace

from seatrial.authoring import datasets
from seatrial.authoring.datasets import DatasetDiff, open_cases
from seatrial.authoring.editor.written import as_written
from seatrial.core.base import Json, Name, Record
from seatrial.core.case import DatasetVersion
from seatrial.server.access import Editor, Viewer
from seatrial.server.paging import Page, Paging
from seatrial.server.routing import api_router
from seatrial.store.datasets import find_version, versions_of

router = api_router("Datasets")


class SuitePublication(datasets.Publication, frozen=True, kw_only=True):
    suite: Name
    """The registered suite whose cases make the version, except those that it has from other datasets."""


class DiffPage(Record, frozen=True):
    diff: DatasetDiff
    next: str | None
    """Give it as `after` to get more of `diff.cases`."""


@router.get("/datasets")
def list_datasets(caller: Viewer, paging: Paging, name: str | None = None) -> Page[DatasetVersion]:
    """List every dataset version, by name and then newest first."""
    return paging.of(versions_of(caller.store, name))


@router.post("/datasets", status_code=201)
def publish_dataset(caller: Editor, body: SuitePublication) -> DatasetVersion:
    """Publish a suite's cases as a new version. Returns the newest version if nothing has changed."""
    cases = datasets.own_cases(caller.editor_of(body.suite).editable, body.name)
    return datasets.publish(caller.store, body, cases, caller.name)


@router.get("/datasets/{reference}")
def get_dataset(caller: Viewer, reference: str) -> DatasetVersion:
    """Return a dataset version, given as `name@3`, or as `name` for the newest."""
    return find_version(caller.store, reference)


@router.get("/datasets/{reference}/cases")
def pull_dataset(caller: Viewer, paging: Paging, reference: str) -> Page[dict[str, Json]]:
    """List a version's cases. Refused for a held-out dataset."""
    return paging.of(open_cases(caller.store, reference)).map(as_written)


@router.get("/datasets/{reference}/diff")
def diff_datasets(caller: Viewer, paging: Paging, reference: str, since: str) -> DiffPage:
    """Return the changes from the version `since` to this one; only counts if either is held out."""
    diff = datasets.diff(caller.store, since, reference)
    page = paging.of(diff.cases)
    return DiffPage(replace(diff, cases=tuple(page.items)), page.next)
