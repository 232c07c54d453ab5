"""The interface of a kind of agent, and the choice of the agent that a run tests."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import ClassVar, Literal, Protocol

from msgspec.structs import replace

from seatrial.core.agent import Agent
from seatrial.core.case import Case
from seatrial.core.errors import InputError, Problem
from seatrial.core.ports import Sandbox
from seatrial.core.suite import Suite
from seatrial.providers.base import ProviderApi
from seatrial.providers.builtin import model_problem
from seatrial.providers.upstream import Upstream
from seatrial.sandbox.config import SandboxConfig
from seatrial.suites.rules import model_tools_problem

SubmissionChecks = Mapping[str, Callable[[], object] | None]
"""The keys of `Agent` that a worker accepts, each with a check that raises `ValueError`, or with None."""

Language = Literal["python", "node"]


class SubmittedFiles(Protocol):
    """The files of a project that is sent to workers. Names start from the suite's folder."""

    def inside(self, name: str) -> Path:
        """Return the path. Raises `ValueError` if it lies outside the project."""

    def need(self, name: str) -> None:
        """Like `inside`, and also send the file or folder to the workers."""

    def outside(self, name: str) -> ValueError:
        """Build the error for a name that lies outside the project."""


class AgentKind(ABC):
    """All that differs between kinds of agent."""

    uses_lock: ClassVar[bool] = False
    """Whether an agent given with `--agent` takes the `lock` of the suite's own."""
    needs_project_on_path: ClassVar[bool] = False
    """Whether it may start its own Python, which must import the project and not an installed copy."""
    languages: ClassVar[tuple[Language, ...]] = ()
    """The languages whose installed libraries it may use."""
    defined_by_suite: ClassVar[bool] = False
    """Whether the suite file is the agent's whole definition."""
    runs_elsewhere: ClassVar[bool] = False
    """Whether it is out of sight, so that nothing shows which version of it answers."""

    def __init__(self, agent: Agent) -> None:
        self.agent = agent
        self.providers: Mapping[str, ProviderApi] = {}
        """The run's model providers, by name. Only `host` and `check_cases` may rely on them."""
        self.upstream: Upstream | None = None
        """Their prices and spending, for `host` alone."""
        self.variables: Mapping[str, str] = {}
        """The user's own, for `host` alone."""

    @abstractmethod
    def entry(self) -> str:
        """Return the one line that names the agent in a run's record."""

    @abstractmethod
    def host(self, config: SandboxConfig) -> Sandbox:
        """Create what runs the trials. Raises `InputError` for settings that this kind cannot honour."""

    def secrets(self, variables: Mapping[str, str]) -> dict[str, str]:
        """Pick the user's variables that Seatrial sends to the agent. Raises `InputError` if one is missing."""
        return {}

    def check_cases(self, cases: Sequence[Case]) -> None:  # noqa: B027
        """Raise `InputError` if a part of a case would never reach the agent."""

    def files(self) -> list[str]:
        """List the files that count towards the agent's digest even if git ignores them."""
        return [self.agent.lock] if self.agent.lock else []

    def with_paths(self, move: Callable[[str], str]) -> Agent:
        """Return the agent with `move` applied to each value that may be a relative path."""
        return replace(self.agent, lock=self.agent.lock and move(self.agent.lock))

    def with_files_read(self, folder: Path) -> Agent:
        """Return the agent with the content of any file that is part of its definition."""
        return self.agent

    def code_locations(self, folder: Path, import_paths: Sequence[Path]) -> list[Path]:
        """List the paths of which one must hold the agent's code. Empty if that cannot be known."""
        return []

    def submission_checks(self, files: SubmittedFiles) -> SubmissionChecks:
        """List the keys that workers accept. They refuse all others, and by default the whole kind."""
        return {}


def kind_of(agent: Agent, providers: Mapping[str, ProviderApi] | None = None) -> AgentKind:
    kind: AgentKind = import_module(f"{__package__}.{agent.kind}").Kind(agent)
    kind.providers = providers or {}
    return kind


def require_attachments_sent(agent: Agent, cases: Sequence[Case]) -> None:
    """Refuse a service's `body` that would leave out the attachments."""
    if agent.body is not None and any(case.attachments for case in cases):
        from seatrial.core.service_requests import names_in

        if not {"attachments", "messages", "ui_messages"} & set(names_in(agent.body)):
            raise InputError(
                "The suite has attachments, and the agent's `body` leaves them out. "
                "Use `$attachments`, `$messages` or `$ui_messages` in it."
            )


def agent_of(suite: Suite, chosen: Agent | None) -> Agent:
    """Choose the run's agent. A bare `PROVIDER:MODEL` takes the prompt and options of the suite's own."""
    agent = chosen or suite.agent
    if agent is None:
        message = "the suite names no agent. Add `agent: agent.py:run`, or pass --agent."
        raise InputError(Problem(message, suite.source.path))
    if agent.model and (problem := model_problem(agent.model, suite.providers)):
        raise InputError(problem)
    if agent.python and not model_problem(agent.python, suite.providers):
        own = suite.agent if suite.agent and suite.agent.model else agent
        agent = replace(own, python=None, model=agent.python, name=agent.name, version=agent.version)
    if agent.model and (problem := model_tools_problem(suite, agent.model)):
        raise InputError(Problem(problem, suite.source.path))
    return agent
