"""Published sets of cases, the history of a case, and reviews of its golden."""

from datetime import datetime

from seatrial.core.base import Json, Record
from seatrial.core.case import Case


class DatasetVersion(Record, frozen=True):
    """Never changes once published."""

    name: str
    version: int
    owner: str
    cases: int
    held_out: bool
    published_at: datetime
    published_by: str
    note: str = ""

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"


class Dataset(Record, frozen=True):
    about: DatasetVersion
    cases: tuple[Case, ...]


class ValueChange(Record, frozen=True):
    """One value of a case. None stands for a value that is not set."""

    key: str
    before: Json
    after: Json


class ChangedCase(Record, frozen=True):
    id: str
    kind: str
    """`added`, `removed` or `changed`."""
    changes: tuple[ValueChange, ...]


class DatasetDiff(Record, frozen=True):
    before: DatasetVersion
    after: DatasetVersion
    added: int
    removed: int
    changed: int
    unchanged: int
    cases: tuple[ChangedCase, ...]
    """Empty if either version is held out."""


class Revision(Record, frozen=True):
    """A case as it once stood."""

    number: int
    at: datetime
    by: str | None
    """None where it was found so in the file."""
    case: dict[str, Json] | None
    """None where it was removed."""
    note: str = ""

    @property
    def summary(self) -> str:
        if self.by is None:
            return "As found in the file"
        return f"{self.note or ('Saved' if self.case else 'Removed')}, by {self.by}"


class GoldenReview(Record, frozen=True, gc=False):
    golden: str
    at: datetime
    by: str
