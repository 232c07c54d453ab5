"""Define the registry's repositories, schedules and alerts. A secret is given as the name of a variable."""

import os
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, available_timezones

import msgspec

from seatrial.core.base import Name, Positive, PositiveCount, Record, Spec
from seatrial.core.errors import did_you_mean
from seatrial.team.processes import require_team_extra

Kind = Literal["regression", "drift", "judge_drift", "stalled", "budget", "stale_goldens", "flaky", "failed"]

_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*")
_ADDRESS = re.compile(r"[\w.+'-]+@[\w.-]+", re.ASCII)


class _WithSecrets(Spec, frozen=True):
    """Each field whose name ends in `_env` names variables."""

    def __post_init__(self) -> None:
        for key, name in self.variables():
            if not _VARIABLE.fullmatch(name):  # It may be the secret itself, so it is not quoted.
                raise ValueError(f"`{key}` takes the name of a variable, in capitals, and not its value")

    def variables(self) -> Iterator[tuple[str, str]]:
        for key, value in msgspec.structs.asdict(self).items():
            if key.endswith("_env") and value:
                yield from ((key, name) for name in (value.values() if isinstance(value, dict) else [value]))


def secret(variable: str) -> str:
    return os.environ.get(variable, "").strip()


class GatedSuite(Spec, frozen=True):
    """A suite of a repository that runs on each push."""

    shorthand = "file"

    file: Name
    """The suite's file, from the top of the repository."""
    policy: Name | None = None
    """A file of floors, from the registry's folder."""
    paths: dict[Name, tuple[Name, ...]] = {}
    """Patterns of paths, and the tags of the cases that a change there affects."""


class Repository(_WithSecrets, frozen=True):
    name: Annotated[str, msgspec.Meta(pattern=r"\A[\w.-]+(/[\w.-]+)+\Z")]
    """Its name on GitHub or GitLab, such as `acme/agents`."""
    secret_env: str
    """The variable that holds the secret of its webhook."""
    token_env: str
    """The variable that holds a token that may read its code and write commit statuses."""
    suites: Annotated[tuple[GatedSuite, ...], msgspec.Meta(min_length=1)]
    host: Literal["github", "gitlab"] = "github"
    url: Name | None = None
    """Where git fetches it, if not from github.com or gitlab.com."""
    api: Name | None = None
    branch: Name = "main"
    """The protected branch, whose rules every commit is held to."""
    team: Name | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if bool(self.url) != bool(self.api):
            raise ValueError("give both `url` and `api` or neither, so that the token goes to one host only")
        if self.api and urlsplit(self.api).scheme not in ("http", "https"):
            raise ValueError("`api` is an address such as https://git.example.com/api/v4")
        if any(re.match(r"https?://[^/]*@", each or "") for each in (self.url, self.api)):
            raise ValueError("leave the login out of `url` and `api`: it comes from `token_env`")


class ScheduledRun(Spec, frozen=True):
    """What a schedule runs: a registered suite, or the suites of a repository."""

    shorthand = "suite"

    suite: Name | None = None
    """The name of a registered suite."""
    repository: Name | None = None
    """Or a repository, whose suites run as its `branch` has them."""
    agent: Name | None = None
    """One of a registered suite's `agents`."""
    repeats: PositiveCount | None = None
    budget: Positive | None = None

    def __post_init__(self) -> None:
        if bool(self.suite) == bool(self.repository) or (self.agent and self.repository):
            raise ValueError("give either `suite`, perhaps with `agent`, or `repository`")


class Capture(_WithSecrets, frozen=True):
    """The arguments of `seatrial snapshot capture`, which runs in the registry's folder."""

    live: Name
    out: Name
    """`{time}` in it stands for the time at which the schedule was due."""
    scope: dict[str, str] = {}
    with_env: dict[str, str] = {}
    """Further arguments of `live`, and the variable that holds each."""
    pseudonyms: tuple[Name, ...] = ()


class Schedule(Spec, frozen=True):
    name: Name
    cron: Name
    timezone: Name = "UTC"
    run: ScheduledRun | None = None
    calibrate: Name | None = None
    """The id or label of a labelled run, whose answers the judge scores again."""
    capture: Capture | None = None
    team: Name | None = None

    def __post_init__(self) -> None:
        if sum(map(bool, (self.run, self.calibrate, self.capture))) != 1:
            raise ValueError("give a schedule exactly one of `run`, `calibrate` and `capture`")
        if self.timezone not in (zones := available_timezones()):
            raise ValueError(f"{self.timezone!r} is no time zone.{did_you_mean(self.timezone, zones)}")
        try:
            if len(self.cron.split()) > 5:
                raise ValueError
            self.last_due(datetime.now(UTC))
        except ValueError:
            raise ValueError(
                f"the cron {self.cron!r} names no time. Write minute, hour, day, month and weekday, as in '0 2 * * *'"
            ) from None

    def last_due(self, now: datetime) -> datetime:
        require_team_extra()
        from croniter import croniter

        return croniter(self.cron, now.astimezone(ZoneInfo(self.timezone))).get_prev(datetime)


class Webhook(_WithSecrets, frozen=True):
    url_env: str
    secret_env: str


class Slack(_WithSecrets, frozen=True):
    shorthand = "url_env"

    url_env: str


class Email(_WithSecrets, frozen=True):
    smtp_env: str
    """Holds `smtp://USER:PASSWORD@HOST:PORT`, or `smtps://` likewise."""
    sender: Name
    to: Annotated[tuple[Name, ...], msgspec.Meta(min_length=1)]

    def __post_init__(self) -> None:
        super().__post_init__()
        for address in (self.sender, *self.to):
            if not _ADDRESS.fullmatch(address):
                raise ValueError(f"{address!r} is not one bare address, such as evals@example.com")


Destination = Webhook | Slack | Email


class Channel(Spec, frozen=True):
    """Where alerts are sent, and which of them."""

    webhook: Webhook | None = None
    slack: Slack | None = None
    email: Email | None = None
    kinds: tuple[Kind, ...] = ()
    """The kinds of alert to send. Defaults to all."""
    suites: tuple[Name, ...] = ()
    labels: tuple[Name, ...] = ()
    """Patterns. With `suites`, they narrow the alerts that are about a suite or a run."""
    team: Name | None = None

    def __post_init__(self) -> None:
        if not self.destinations:
            raise ValueError("say where the alerts go: `webhook`, `slack` or `email`")

    @property
    def destinations(self) -> list[Destination]:
        return [each for each in (self.webhook, self.slack, self.email) if each]


class Automation(Record, frozen=True):
    """The registry's automation settings, with every entry's team filled in."""

    folder: Path = Path()
    repositories: tuple[Repository, ...] = ()
    schedules: tuple[Schedule, ...] = ()
    alerts: tuple[Channel, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.repositories or self.schedules or self.alerts)

    @property
    def variables(self) -> set[str]:
        captures = (each.capture for each in self.schedules if each.capture)
        destinations = (each for channel in self.alerts for each in channel.destinations)
        holders: list[_WithSecrets] = [*self.repositories, *captures, *destinations]
        return {name for each in holders for _, name in each.variables()}

    def repository(self, name: str, team: str | None = None) -> Repository | None:
        named = (each for each in self.repositories if each.name.casefold() == name.casefold())
        return next((each for each in named if team in (None, each.team)), None)

    def redacted(self, text: str) -> str:
        """Replace each secret in `text` with its variable's name, since other programs' errors may quote them."""
        for name in sorted(self.variables, key=lambda name: -len(secret(name))):
            login = re.search(r"://[^/:@]*:([^/]+)@", secret(name))
            for value in filter(None, (secret(name), login and login[1])):
                text = text.replace(value, f"${name}")
        return text
