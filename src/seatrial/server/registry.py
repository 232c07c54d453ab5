"""The suites and agents that the operator lets people start. HTTP names them, and never describes them."""

from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from seatrial.core.agent import Agent
from seatrial.core.base import Name, Record, Spec
from seatrial.core.errors import InputError, did_you_mean
from seatrial.files.shape import read_spec
from seatrial.runner.case_editing import casebook
from seatrial.store.errors import NotFound
from seatrial.store.store import Store


class Entry(Spec, frozen=True):
    shorthand = "file"

    file: Name
    """The suite's file, from the registry's folder."""
    team: Name | None = None
    """Unset, the server's own."""
    agents: dict[Name, Agent] = {}
    """Further agents, by the name that a request gives. Their files are found from the suite's folder."""
    policy: Name | None = None
    """A file of floors for every run that is started over HTTP."""


class RegistryFile(Spec, frozen=True):
    suites: tuple[Entry, ...]


class Registered(Record, frozen=True):
    team: str
    name: str
    path: Path
    agent_name: str
    """What runs of its own agent are filed under."""
    agents: dict[str, Agent]
    policy: Path | None


class Registry:
    def __init__(self, suites: Iterable[Registered] = ()) -> None:
        self._teams: dict[str, dict[str, Registered]] = {}
        for suite in suites:
            first = self._teams.setdefault(suite.team, {}).setdefault(suite.name, suite)
            if first != suite:
                raise InputError(
                    f"Team {suite.team!r} has two suites named {suite.name!r}: {first.path} and "
                    f"{suite.path}. Rename one, or register it once."
                )

    def suites(self, team: str) -> dict[str, Registered]:
        return self._teams.get(team, {})

    def find(self, team: str, name: str) -> Registered:
        suites = self.suites(team)
        if name not in suites:
            raise NotFound(
                f"No suite named {name!r} is registered.{did_you_mean(name, suites)} "
                "The operator registers one with `seatrial serve SUITE`."
            )
        return suites[name]


def read_registry(
    store: Store, suite_files: Iterable[str | Path], registry_file: str | Path | None
) -> Registry:
    suites = [_register(Entry(str(file)), Path.cwd(), store) for file in suite_files]
    if registry_file:
        path = Path(registry_file).absolute()
        suites += [_register(entry, path.parent, store) for entry in read_spec(path, RegistryFile).suites]
    return Registry(suites)


def _register(entry: Entry, folder: Path, store: Store) -> Registered:
    path = folder / entry.file
    policy = folder / entry.policy if entry.policy else None
    team = entry.team or store.team
    suite = casebook(store.of_team(team), path).suite
    own = suite.agent and suite.agent.name
    agents = {name: replace(agent, name=agent.name or own) for name, agent in entry.agents.items()}
    return Registered(team, suite.name, path, own or suite.name, agents, policy)
