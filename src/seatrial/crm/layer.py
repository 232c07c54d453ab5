"""The nodes that are made from one owner's records, before they are written."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from seatrial.core.base import digest
from seatrial.crm.model import Kind

SHARED = ""
"""The owner of what a whole organisation may see."""


class Stored(NamedTuple):
    """A record in the graph. Lists of these come in the order in which they were first ingested."""

    id: str
    record: Any
    last_ingest: int


def of_type(stored: Sequence[Stored], kind: type) -> list[Stored]:
    return [each for each in stored if isinstance(each.record, kind)]


class Node(NamedTuple):
    kind: Kind
    value: Any
    records: str
    """The ids of the records that it was made from, with spaces between."""


@dataclass
class Layer:
    org: str
    owner: str
    nodes: dict[str, Node] = field(default_factory=dict)
    doubts: dict[tuple[str, str], str] = field(default_factory=dict)
    """Why each pair of nodes, which may be one, was not merged."""

    def id_for(self, prefix: str, origin: object) -> str:
        """A node is named after its earliest record, so that it keeps its id as others join it."""
        return f"{prefix}_{digest([self.org, self.owner, prefix, origin])[:14]}"

    def add(self, kind: Kind, value: Any, records: Iterable[str]) -> None:
        self.nodes[value.id] = Node(kind, value, " ".join(dict.fromkeys(records)))

    def doubt(self, left: str, right: str, reason: str) -> None:
        self.doubts.setdefault((min(left, right), max(left, right)), reason)
