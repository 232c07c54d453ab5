"""The record of a run: one pass of one agent over one suite."""

from datetime import datetime
from typing import Literal

from seatrial.core.base import Json, Record
from seatrial.core.case import Case, CaseInfo
from seatrial.core.policy import Policy
from seatrial.core.score import Result
from seatrial.core.verdict import Acceptance

DEFAULT_TEAM = "default"
CANCELLED = "It was cancelled."

RunStatus = Literal["running", "finished", "interrupted"]
"""Only `finished` can ship."""


TrialKey = tuple[str, int]
"""A trial's case and repeat."""


class ExtraTrials(Record, frozen=True):
    """The caps on the trials that a run adds to reach a verdict. They cover both agents together."""

    trials: int
    usd: float
    seconds: float
    repeats: int | None = None
    """If set, whole passes of the suite are added, until each case has this many trials."""


class Plan(Record, frozen=True):
    """How a run may stop early or add trials. It is fixed before the first trial, as the error rates depend on it."""

    max_repeats: int
    """A trial with a repeat number from this one up is an extra trial, and is in no headline count."""
    early_stop: bool = False
    both_sides: bool = False
    """Whether the baseline agent runs too, so that trials are added to both runs."""
    extra: ExtraTrials | None = None
    """None if the run adds no trials. It then gets the paired test over cases."""


class Nearness(Record, frozen=True):
    """How near a run is to each decision, from 0 to 1."""

    ship: float
    block: float

    @property
    def in_words(self) -> str:
        return f"{self.ship:.0%} of the evidence to ship, {self.block:.0%} of that to block"


class Step(Record, frozen=True):
    """The trials to run next, in order."""

    candidate: list[TrialKey] = []
    baseline: list[TrialKey] = []
    stopped_early: bool = False
    """There are none because a block is certain, though the run is not whole."""
    extra: bool = False
    """Whether they are beyond the suite's own."""
    nearness: Nearness | None = None

    def __bool__(self) -> bool:
        return bool(self.candidate or self.baseline)


class Edits(Record, frozen=True):
    """What a change did to its own suite since an earlier commit.

    That commit's agent runs on today's suite, so comparing the two runs would not show these edits.
    """

    cases: int
    """How many cases the same run would have had at that commit."""
    changed: tuple[str, ...] = ()
    """Those of them that were edited, deleted, or relabelled out of the run's selection."""
    protected: tuple[str, ...] = ()
    """The commit's critical and safety cases, selected or not, that were edited, deleted or demoted."""
    added: tuple[str, ...] = ()
    rejudged: bool = False
    """Whether a case that was judged then has another judge now."""
    loosened: tuple[str, ...] = ()
    """Each rule that asks less now, in words."""
    is_new: bool = False
    """Whether the commit has no such suite."""
    removed: tuple[str, ...] = ()
    """If so, the commit's suite files that are gone, or that this one may stand in for."""
    rechecked: tuple[str, ...] = ()
    """The edited cases whose checks differ."""
    earlier: tuple[Case, ...] = ()
    """The input and checks that the commit has for those, unless they are many or held out."""
    dependencies: tuple[str, ...] = ()
    """The changed libraries that both agents ran with, each with the file that names it."""
    same_agent: bool = False
    """Whether the commit's agent is the same as today's."""
    not_from_commit: tuple[str, ...] = ()
    """What that agent uses and could not be given as the commit would have it, each with the cause."""
    absolute_paths: tuple[str, ...] = ()
    """The changed files that it names by their place in the working copy."""


NEVER_STARTED = "never_started"
"""The setting of a run that failed before its first trial. It names the run that had its label until then."""


class AgentInfo(Record, frozen=True):
    name: str
    kind: str
    version: str | None = None
    entry: str = ""
    """How the suite or the command line named it."""
    digest: str = ""
    """Covers all that it can read: its files, packages, program, variables, providers and tool descriptions."""


class Run(Record, frozen=True):
    id: str
    suite: str
    agent: AgentInfo
    started_at: datetime
    planned: int
    """The number of trials in a complete run."""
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
    """Why it was cut short: a limit, an error or a person."""
    claimed: bool = False
    """Whether one process holds a lock on it while it runs. A free lock then shows that it was killed."""
    rescored_at: datetime | None = None
    reused: int = 0
    """How many of its trials were carried over from run `reused_from`, and not made again."""
    reused_from: str | None = None
    verdict: str | None = None
    settings: dict[str, Json] = {}
    """Options, variables and prices, so that two runs can be told apart and one can be resumed."""
    extra_since: datetime | None = None
    """When it began to add trials, since it was last started or resumed. Unset once it ends."""
    nearness: Nearness | None = None
    """Set while it adds trials."""
    accepted: Acceptance | None = None
    """Set if `verdict` is ship only because a person accepted its review."""
    topped_up_at: datetime | None = None
    """When `baseline promote` last added trials to it."""
    unexcused: tuple[TrialKey, ...] = ()
    """Those added trials that showed a new safety violation or critical failure. As a baseline it leaves them out."""
    checks_version: int = 1
    """The version of the built-in checks that gave the current scores."""
    indirect_code: dict[str, str] = {}
    """`Source.indirect` of the suite that last scored it."""

    def is_extra(self, repeat: int) -> bool:
        """Return whether a trial with this repeat number was added to the suite's own."""
        return self.plan is not None and repeat >= self.plan.max_repeats


class RunResults(Record, frozen=True):
    """A run with its cases and the current result of each finished trial: the input of all analysis."""

    run: Run
    cases: tuple[CaseInfo, ...]
    results: list[Result]
