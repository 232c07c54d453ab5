"""Define the requests to a suite's sandboxed code, and its replies."""

from datetime import datetime
from typing import Generic, TypeVar

from seatrial.core.base import Json, Record
from seatrial.core.case import Case
from seatrial.core.errors import Problem
from seatrial.core.expect import PythonScorer
from seatrial.core.ports import ToolSchema
from seatrial.core.suite import Suite
from seatrial.core.tools import Signature
from seatrial.core.trace import Trace

T = TypeVar("T")


class Setup(Record, frozen=True):
    """Loaded once, before any process is forked."""

    root: str
    """The top of the submitted project."""
    folder: str
    scorers: tuple[PythonScorer, ...] = ()
    suite: Suite | None = None
    """Given if its world is wanted."""
    signatures: dict[str, Signature] = {}
    packages: str | None = None
    """Those of the agent's lock file. Seatrial's own come first."""


class Ready(Record, frozen=True, tag=True):
    pass


class Describe(Record, frozen=True, tag=True):
    case: str


class Description(Record, frozen=True):
    schemas: tuple[ToolSchema, ...]
    using_world: frozenset[str]
    has_data: bool
    now: datetime | None
    interface: str | None


class InTrial(Record, frozen=True):
    case: str
    continues: bool
    """Whether the process must still hold the tables as this trial's earlier calls left them."""


class Call(InTrial, frozen=True, tag=True):
    name: str
    args: Json


class Seal(InTrial, frozen=True, tag=True):
    trace: Trace


class Grade(Record, frozen=True, tag=True):
    scorer: PythonScorer
    case: Case
    trace: Trace


Request = Ready | Describe | Call | Seal | Grade


class Reply(Record, Generic[T], frozen=True):
    value: T | None = None
    problems: tuple[Problem, ...] = ()
    """Why the code could not be loaded."""
    error: str = ""
