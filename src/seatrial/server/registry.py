"""Load the suites and agents that the operator allows. A request can name them, but cannot define its own."""

from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from seatrial.authoring.editor.editing import load_editable
from seatrial.core.agent import Agent
from seatrial.core.base import Name, Record, Spec
from seatrial.core.errors import InputError, NotFound, did_you_mean
from seatrial.files.validate import read_spec
from seatrial.server.automation.settings import Automation, Channel, Repository, Schedule
from seatrial.server.automation.validation import check_automation
from seatrial.store.store import Store

_Owned = TypeVar("_Owned", Repository, Schedule, Channel)


class Entry(Spec, frozen=True):
    shorthand = "file"

    file: Name
    """The suite's file, from the registry's folder."""
    team: Name | None = None
    """The team that may use the suite. Defaults to the server's own."""
    agents: dict[Name, Agent] = {}
    """Further agents, by the name that a request gives. Their files are found from the suite's folder."""
    policy: Name | None = None
    """A file of floors for every run that is started over HTTP."""


class RegistryFile(Spec, frozen=True):
    suites: tuple[Entry, ...] = ()
    repositories: tuple[Repository, ...] = ()
    schedules: tuple[Schedule, ...] = ()
    alerts: tuple[Channel, ...] = ()


class RegisteredSuite(Record, frozen=True):
    team: str
    name: str
    path: Path
    agent_name: str
    """The agent name that runs of the suite's own agent are stored under."""
    agents: dict[str, Agent]
    policy: Path | None


class Registry:
    """The registered suites by team and name, and the automation settings."""

    def __init__(self, suites: Iterable[RegisteredSuite] = (), automation: Automation | None = None) -> None:
        self.automation = automation or Automation()
        self._teams: dict[str, dict[str, RegisteredSuite]] = {}
        for suite in suites:
            first = self._teams.setdefault(suite.team, {}).setdefault(suite.name, suite)
            if first != suite:
                raise InputError(
                    f"Team {suite.team!r} has two suites named {suite.name!r}: {first.path} and "
                    f"{suite.path}. Rename one, or register it once."
                )

    def suites(self, team: str) -> dict[str, RegisteredSuite]:
        return self._teams.get(team, {})

    def find(self, team: str, name: str) -> RegisteredSuite:
        suites = self.suites(team)
        if name not in suites:
            raise NotFound(
                f"No suite named {name!r} is registered.{did_you_mean(name, suites)} "
                "The operator registers one with `seatrial serve SUITE`."
            )
        return suites[name]

    def find_repository(self, team: str, name: str) -> Repository:
        if repository := self.automation.repository(name, team):
            return repository
        raise NotFound(f"No repository named {name!r} is registered.")


def read_registry(
    store: Store, suite_files: Iterable[str | Path], registry_file: str | Path | None
) -> Registry:
    """Load and validate the suites given on the command line and those in the registry file."""
    suites = [_register(Entry(str(file)), Path.cwd(), store) for file in suite_files]
    if not registry_file:
        return Registry(suites)
    path = Path(registry_file).absolute()
    written = read_spec(path, RegistryFile)
    suites += [_register(entry, path.parent, store) for entry in written.suites]
    registry = Registry(suites, automation_of(written, path.parent, store.team))
    if registry.automation:
        agents = {
            team: {name: suite.agents for name, suite in registry.suites(team).items()}
            for team in {suite.team for suite in suites}
        }
        check_automation(store, registry.automation, agents, str(registry_file))
    return registry


def automation_of(written: RegistryFile, folder: Path, own_team: str) -> Automation:
    """Return the registry file's automation settings, with `own_team` wherever no team is given."""

    def with_teams(entries: tuple[_Owned, ...]) -> tuple[_Owned, ...]:
        return tuple(replace(each, team=each.team or own_team) for each in entries)

    return Automation(
        folder, with_teams(written.repositories), with_teams(written.schedules), with_teams(written.alerts)
    )


def _register(entry: Entry, folder: Path, store: Store) -> RegisteredSuite:
    path = folder / entry.file
    policy = folder / entry.policy if entry.policy else None
    team = entry.team or store.team
    suite = load_editable(store.of_team(team), path).suite
    own = suite.agent and suite.agent.name
    agents = {name: replace(agent, name=agent.name or own) for name, agent in entry.agents.items()}
    return RegisteredSuite(team, suite.name, path, own or suite.name, agents, policy)
