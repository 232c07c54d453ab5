"""Validate the registry's repositories, schedules and alerts when the server starts."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from urllib.parse import urlsplit

from seatrial.core.errors import InputError, Problem, did_you_mean
from seatrial.core.policy import Policy
from seatrial.files.validate import read_spec
from seatrial.report.files import dashboard
from seatrial.server.automation.settings import Automation, Destination, Email, Schedule, Webhook, secret
from seatrial.server.automation.webhooks import signing_key
from seatrial.store.store import Store
from seatrial.team.processes import require_team_extra

AgentNames = Mapping[str, Mapping[str, Collection[str]]]
"""The names of the registered agents, by team and then by suite."""


def check_automation(store: Store, automation: Automation, agents: AgentNames, file: str) -> None:
    """Raise an `InputError` that lists every setting that would make a trigger or an alert fail later."""
    require_team_extra()
    dashboard()
    for policy in {each.policy for repository in automation.repositories for each in repository.suites}:
        if policy:
            read_spec(automation.folder / policy, Policy)
    problems = [*_repeated_names(automation), *_bad_variables(automation)]
    problems += [
        problem for each in automation.schedules for problem in _unknown_names(automation, agents, each)
    ]
    if store.db.file:
        problems.append(
            "Repositories, schedules and alerts need a PostgreSQL store. `seatrial stack` starts one."
        )
    if problems:
        raise InputError(*(Problem(problem, file) for problem in dict.fromkeys(problems)))


def _repeated_names(automation: Automation) -> Iterator[str]:
    names = Counter(f"repository {each.name.casefold()!r}" for each in automation.repositories)
    names.update(f"schedule {each.name!r} of team {each.team!r}" for each in automation.schedules)
    return (
        f"The {name} is listed twice. Rename or remove one." for name, count in names.items() if count > 1
    )


def _unknown_names(automation: Automation, agents: AgentNames, schedule: Schedule) -> Iterator[str]:
    if not (run := schedule.run):
        return
    suites, lacks = agents.get(schedule.team or "", {}), f"Schedule {schedule.name!r}: its team has no"
    if run.repository and not automation.repository(run.repository, schedule.team):
        yield f"{lacks} repository {run.repository!r}. List it under `repositories`."
    elif run.suite and run.suite not in suites:
        yield f"{lacks} suite named {run.suite!r}.{did_you_mean(run.suite, suites)} List its file under `suites`."
    elif run.suite and run.agent and run.agent not in suites[run.suite]:
        yield f"{lacks} agent {run.agent!r} for that suite. List it under the suite's `agents`."


def _bad_variables(automation: Automation) -> Iterator[str]:
    if unset := sorted(name for name in automation.variables if not secret(name)):
        yield f"Set these variables for the server: {', '.join(unset)}."
        return
    destinations = [each for channel in automation.alerts for each in channel.destinations]
    yield from filter(None, map(_bad_address, destinations))
    signing = [each.secret_env for each in automation.repositories]
    signing += [each.secret_env for each in destinations if isinstance(each, Webhook)]
    for name in signing:
        try:
            signing_key(secret(name))
        except ValueError:
            yield f"{name} starts with whsec_, so the rest of it must be base64. Copy it again."


def _bad_address(destination: Destination) -> str | None:
    name, scheme = (
        (destination.smtp_env, "smtp") if isinstance(destination, Email) else (destination.url_env, "http")
    )
    try:
        url = urlsplit(secret(name))
        fits = url.scheme in (scheme, f"{scheme}s") and url.hostname and url.port != 0
    except ValueError:
        fits = False
    return None if fits else f"{name} must hold an address that starts with {scheme}:// or {scheme}s://."
