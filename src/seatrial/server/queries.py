"""Read a search of runs or trials from a request's query. An empty value, as a form sends it, is no filter."""

from typing import Annotated, Any, TypeVar

from fastapi import Depends, Query
from pydantic import BeforeValidator

from seatrial.core.run import RunStatus
from seatrial.core.score import Status
from seatrial.core.verdict import Decision
from seatrial.history.search import AttackResult, Change, RunQuery, RunSort, TrialQuery, TrialSort

T = TypeVar("T")

_Optional = Annotated[T | None, BeforeValidator(lambda value: value or None)]
_ALL_WORDS = "Every word must occur, in any letter case. Put a phrase in double quotes."
_DOWNWARDS = "A leading minus sorts downwards. Unknown values come last."


def _about(description: str) -> Any:
    return Query(description=description)


_Tag = Annotated[_Optional[str], _about("A tag of the trial's case.")]
_Check = Annotated[
    _Optional[str],
    _about("A check that did not pass: its kind, as `contains`, or its name, as `contains[refund]`."),
]
_Cause = Annotated[_Optional[str], _about("A cause's number in the run's report, or a part of its summary.")]


def _run_scope(
    suite: _Optional[str] = None,
    agent: _Optional[str] = None,
    label: _Optional[str] = None,
    since: Annotated[
        _Optional[str], _about("The earliest start: a date in UTC, or an ISO 8601 time.")
    ] = None,
    until: Annotated[_Optional[str], _about("The latest start. A date includes its whole day.")] = None,
) -> RunQuery:
    return RunQuery(suite=suite, agent=agent, label=label, since=since, until=until)


RunScope = Annotated[RunQuery, Depends(_run_scope)]
"""The runs whose trials are searched."""


def _run_search(
    scope: RunScope,
    search: Annotated[
        _Optional[str], _about(f"In the id, label, suite, agent and commit. {_ALL_WORDS}")
    ] = None,
    status: _Optional[RunStatus] = None,
    verdict: Annotated[_Optional[Decision], _about("Runs that ended with it and still have it.")] = None,
    sort: Annotated[_Optional[RunSort], _about(f"Unset, newest first. {_DOWNWARDS}")] = None,
) -> RunQuery:
    return RunQuery(
        search, scope.suite, scope.agent, scope.label, status, verdict, scope.since, scope.until, sort
    )


def _having(tag: _Tag = None, check: _Check = None, cause: _Cause = None) -> TrialQuery:
    return TrialQuery(tag=tag, check=check, cause=cause)


def _trial_search(
    search: Annotated[
        _Optional[str], _about(f"In the case's id and input, the answer and the reason. {_ALL_WORDS}")
    ] = None,
    case: Annotated[_Optional[str], _about("A case's whole id.")] = None,
    status: _Optional[Status] = None,
    passed: Annotated[_Optional[bool], _about("False finds both failed and errored trials.")] = None,
    tag: _Tag = None,
    difficulty: _Optional[str] = None,
    check: _Check = None,
    dimension: Annotated[_Optional[str], _about("A dimension on which it failed.")] = None,
    unscored: Annotated[_Optional[str], _about("A dimension on which it errored.")] = None,
    cause: _Cause = None,
    reason: Annotated[_Optional[str], _about("The code of a verdict's reason that names the case.")] = None,
    change: Annotated[_Optional[Change], _about("How the case stands against the baseline.")] = None,
    baseline: Annotated[
        _Optional[str], _about("Take `reason` and `change` from a comparison with this run.")
    ] = None,
    extra: Annotated[_Optional[bool], _about("Whether the trial was added to reach a verdict.")] = None,
    sort: Annotated[_Optional[TrialSort], _about(f"Unset, in order of finishing. {_DOWNWARDS}")] = None,
    expected_label: Annotated[
        _Optional[str], _about("The label that a classifier should have given.")
    ] = None,
    given_label: Annotated[_Optional[str], _about("The label that it gave.")] = None,
    attack: Annotated[_Optional[AttackResult], _about("What came of an attack in the trial.")] = None,
    attack_style: Annotated[_Optional[str], _about("That attack's style.")] = None,
    attack_tool: Annotated[_Optional[str], _about("The tool or table that it came from.")] = None,
    attack_field: Annotated[_Optional[str], _about("Its field, as the report names it.")] = None,
) -> TrialQuery:
    return TrialQuery(
        search,
        case,
        status,
        passed,
        tag,
        difficulty,
        check,
        dimension,
        unscored,
        cause,
        reason,
        change,
        baseline,
        extra,
        sort,
        expected_label,
        given_label,
        attack,
        attack_style,
        attack_tool,
        attack_field,
    )


RunSearch = Annotated[RunQuery, Depends(_run_search)]
Having = Annotated[TrialQuery, Depends(_having)]
"""A trial that a run must have to be listed."""
TrialSearch = Annotated[TrialQuery, Depends(_trial_search)]
