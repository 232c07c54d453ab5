"""One agent's pass over one suite."""

from datetime import datetime
from typing import Literal

from seatrial.core.base import Json, Record
from seatrial.core.case import CaseInfo
from seatrial.core.edits import Edits
from seatrial.core.plan import Plan
from seatrial.core.policy import Policy
from seatrial.core.score import Result

DEFAULT_TEAM = "default"

RunStatus = Literal["running", "finished", "interrupted"]
"""Only `finished` can ship."""


class AgentInfo(Record, frozen=True):
    name: str
    kind: str
    version: str | None = None
    entry: str = ""
    """How the suite or the command line named it."""
    digest: str = ""
    """Covers its code, its variables and the tool descriptions it is shown."""


class Run(Record, frozen=True):
    id: str
    suite: str
    agent: AgentInfo
    started_at: datetime
    planned: int
    """How many trials make the run whole."""
    status: RunStatus = "running"
    finished_at: datetime | None = None
    team: str = DEFAULT_TEAM
    label: str | None = None
    repeats: int = 1
    partial: bool = False
    """Whether some of the suite's cases were left out."""
    sandbox: str | None = None
    """None for results made elsewhere."""
    git_commit: str | None = None
    git_dirty: bool = False
    suite_path: str | None = None
    owner: str | None = None
    judge: str | None = None
    """The digest of the judge that gave the current scores."""
    judge_models: tuple[str, ...] = ()
    gate: Policy = Policy()
    baseline: str | None = None
    """The id of the run that this one was gated against."""
    plan: Plan | None = None
    """Set when it ran against a baseline; the gate needs it to repeat the verdict."""
    edits: Edits | None = None
    """Set when its suite was held against that of an earlier commit."""
    stopped: str | None = None
    """Why it was cut short, where a budget or its time ran out."""
    claimed: bool = False
    """Whether one process holds its claim for as long as it runs, so that a free claim shows a kill."""
    rescored_at: datetime | None = None
    reused: int = 0
    """How many of its trials were carried over from run `reused_from`, and not made again."""
    reused_from: str | None = None
    verdict: str | None = None
    settings: dict[str, Json] = {}
    """Options, variables and prices, so that two runs can be told apart and one can be resumed."""


class RunResults(Record, frozen=True):
    """A run with its cases and the current result of each finished trial: the input of all analysis."""

    run: Run
    cases: tuple[CaseInfo, ...]
    results: list[Result]
