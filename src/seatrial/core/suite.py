"""A suite and its settings: an agent, its tools, its cases and its gate."""

from datetime import datetime
from typing import ClassVar

from seatrial.core.agent import Agent, Limits, SandboxKind
from seatrial.core.base import Json, Name, NonNegative, Positive, PositiveCount, Record, Spec
from seatrial.core.case import Case
from seatrial.core.conversation import SimulatedUser
from seatrial.core.expect import Expect
from seatrial.core.faults import Faults
from seatrial.core.judge import Judge
from seatrial.core.policy import Policy
from seatrial.core.providers import Price, ProviderSettings
from seatrial.core.tools import Tool
from seatrial.core.workspace import Workspace
from seatrial.core.world import WorldSource

LOCAL = "local"


class Embeddings(Spec, frozen=True):
    """The model that measures `similar_to`."""

    shorthand: ClassVar[str] = "model"

    model: Name = LOCAL
    """`local`, `local:MODEL` for another that fastembed knows, or `PROVIDER:MODEL`."""

    def __post_init__(self) -> None:
        provider, _, name = self.model.partition(":")
        if self.model != LOCAL and not (provider and name):
            raise ValueError(f"write the model {self.model!r} as local, local:MODEL or PROVIDER:MODEL")


class Budget(Spec, frozen=True):
    """Limits on a run's spending and time, judges included. A run that reaches one stops, and can be resumed."""

    run_usd: Positive | None = None
    """The most that one run may spend, in US dollars."""
    monthly_usd: Positive | None = None
    """The most US dollars that all runs in the store may spend in a month (UTC). Runs warn from 80% of it."""
    approval_usd: NonNegative = 50
    """With no `run_usd`, a run needs approval to spend more than this many US dollars."""
    run_seconds: Positive | None = None
    """The longest that a run may take, in seconds. Each resume gets this time again."""
    stall_seconds: Positive = 300
    """A run warns each time that no trial has finished for this many seconds."""
    extra_trials: PositiveCount = 2000
    """The most trials that a run adds to reach a verdict, both agents together. At this cap or either of the
    next two, the run finishes and its verdict is review. They also cap what `baseline promote` adds."""
    extra_usd: Positive = 20
    """The most that those trials may cost, in US dollars."""
    extra_seconds: Positive = 1200
    """The longest that a run goes on adding trials. Each resume gets this time again."""


class Source(Record, frozen=True):
    """Where a suite came from. The loader fills this in; users do not write it."""

    path: str = ""
    """The suite file, as an absolute path."""
    folder: str = "."
    """What the suite's relative paths start from."""
    files: tuple[str, ...] = ()
    """Every file that the suite was read from. The agent must not see them."""
    digests: dict[str, str] = {}
    """The content digest of each scorer, tool function and data file, by the name the suite gives it."""
    indirect: dict[str, str] = {}
    """For a scorer or tool function, a digest of the code that it uses but that `digests` leaves out."""
    added_queries: dict[str, str] = {}
    """By `Class.query`, a digest of each query that is newer than its snapshot. `digests` leaves these out."""
    drafts: tuple[str, ...] = ()
    """The ids of the cases that have `drafted_by`, and so are not among the suite's `cases`."""
    unread: int = 0
    """How many more cases the suite has, if it was loaded for work on only a few."""


class Suite(Spec, frozen=True):
    """An agent, its mock tools, the cases it must handle, and the gate it must pass."""

    name: Name
    """Names the suite. Runs, labels and baselines are stored under it."""
    cases: tuple[Case, ...]
    """The cases: written here, or named as files of cases or published datasets."""
    agent: Agent | None = None
    """The agent under test. `--agent` overrides it."""
    description: str = ""
    """Free text for readers of the suite."""
    owner: Name | None = None
    """The person or team responsible for the cases, named in flakiness reports and reviews of goldens."""
    project: Name | None = None
    """The folder that the agent may read. Unset, the repository or Python project that holds the suite."""
    hide: tuple[Name, ...] = ()
    """Further files and folders of the project that the agent must not read."""
    env: dict[str, str] = {}
    """Environment variables for the agent. `$NAME` stands for another variable, and `$$` for a dollar before a name."""
    env_file: Name | None = None
    """A file of further variables for the agent. Values that look like secrets become placeholders."""
    sandbox: SandboxKind | None = None
    """`namespace`, `landlock`, `process`, `container`, or your own class as `package.module:Class`.

    Unset, the strongest built-in one that works on this machine.
    """
    limits: Limits = Limits()
    """The resources that one trial may use."""
    repeats: PositiveCount = 1
    """How many trials to run for each case."""
    timeout: Positive = 120
    """Seconds that one trial may take."""
    context: dict[str, Json] = {}
    """Data that every case gets as `task.context`. A case's own keys win."""
    now: datetime | None = None
    """The date and time that the agent gets as `task.now`, unless a case or a snapshot sets one."""
    tools: dict[str, Tool] = {}
    """The mock tools, by name."""
    world: WorldSource | None = None
    """The frozen data that tools read and write."""
    faults: Faults | None = None
    """Faults to inject into tool calls."""
    paraphrases: Name | None = None
    """A file of reworded inputs, written by `seatrial paraphrase`. Each becomes a variant of its case."""
    expect: Expect = Expect()
    """Expectations of every case. Lists add to a case's own; a case's other values win."""
    simulated_user: SimulatedUser | None = None
    """Defaults, such as the model, for the cases that have a simulated user."""
    rubric: dict[str, NonNegative] | None = None
    """The weight of each dimension in the composite score."""
    prices: dict[str, Price] = {}
    """Prices by `MODEL` or `PROVIDER:MODEL`. They win over the built-in prices."""
    providers: dict[str, ProviderSettings] = {}
    """By provider name: rate limits, permitted hosted tools, and the class of one that is not built in."""
    judge: Judge | None = None
    """The models that score `criteria` and judged dimensions."""
    embeddings: Embeddings = Embeddings()
    """The model that measures `similar_to`."""
    budget: Budget = Budget()
    """Limits on a run's spending and duration."""
    gate: Policy = Policy()
    """The thresholds that a run must meet to ship."""
    source: Source = Source()
    """Where the suite was loaded from. The loader sets it; it cannot be written in a file."""
    expose: tuple[Name, ...] = ()
    """Files and folders of the project that the agent needs although they hold credentials, Seatrial's own
    output or copies of cases. Workers get them too, except `.env` files."""
    workspace: Workspace | None = None
    """A folder or git ref of which each trial gets a private, writable copy as its working directory."""
    recorded_services: Name | None = None
    """A folder made by `--record`. Every run answers the tools that have `forward_to` or `safe_to_call` from it,
    while models stay live. Only `--record` with this folder reaches the real services."""

    def tools_of(self, case: Case) -> dict[str, Tool]:
        """Return the suite's tools, with the case's own added or in their place."""
        return self.tools | case.tools if case.tools else self.tools
