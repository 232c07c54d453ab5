"""A suite: an agent, its tools, its cases and its gate."""

from datetime import datetime

from seatrial.core.agent import Agent, Limits, SandboxKind
from seatrial.core.base import Json, Name, NonNegative, Positive, PositiveCount, Record, Spec
from seatrial.core.budget import Budget
from seatrial.core.case import Case
from seatrial.core.conversation import SimulatedUser
from seatrial.core.expect import Expect
from seatrial.core.faults import Faults
from seatrial.core.judge import Judge
from seatrial.core.policy import Policy
from seatrial.core.providers import Price, Providers
from seatrial.core.similarity import Embeddings
from seatrial.core.tools import Tool
from seatrial.core.world import WorldSource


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


class Suite(Spec, frozen=True):
    """An agent, its mock tools, the cases it must handle, and the gate it must pass."""

    name: Name
    cases: tuple[Case, ...]
    agent: Agent | None = None
    description: str = ""
    owner: Name | None = None
    project: Name | None = None
    """The folder that the agent may read. Unset, the repository or Python project that holds the suite."""
    hide: tuple[Name, ...] = ()
    """Further files and folders of the project that the agent must not read."""
    env: dict[str, str] = {}
    env_file: Name | None = None
    sandbox: SandboxKind | None = None
    limits: Limits = Limits()
    repeats: PositiveCount = 1
    timeout: Positive = 120
    """Seconds a trial."""
    context: dict[str, Json] = {}
    """Given to every case, under the case's own."""
    now: datetime | None = None
    """The moment at which the agent's clock stands, unless a case or a snapshot says."""
    tools: dict[str, Tool] = {}
    world: WorldSource | None = None
    faults: Faults | None = None
    paraphrases: Name | None = None
    """A file of reworded inputs, written by `seatrial paraphrase`. Each becomes a variant of its case."""
    expect: Expect = Expect()
    """Expectations of every case. Lists add to a case's own; a case's other values win."""
    simulated_user: SimulatedUser | None = None
    """Defaults, such as the model, for the cases that have a simulated user."""
    rubric: dict[str, NonNegative] | None = None
    prices: dict[str, Price] = {}
    """By model name; these win over the built-in prices."""
    providers: Providers = Providers()
    """Rate limits and permitted hosted tools, for each model provider."""
    judge: Judge | None = None
    embeddings: Embeddings = Embeddings()
    """The model that measures `similar_to`."""
    budget: Budget = Budget()
    gate: Policy = Policy()
    source: Source = Source()

    def tools_of(self, case: Case) -> dict[str, Tool]:
        return self.tools | case.tools if case.tools else self.tools
