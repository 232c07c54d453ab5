"""Run the built-in checks of a case on a trace, and tell when a trace lacks the evidence for them."""

import pkgutil
import re
from collections.abc import Iterable, Iterator
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

from msgspec.structs import astuple, replace

from seatrial.core.base import Json, given
from seatrial.core.case import Case
from seatrial.core.check import Check
from seatrial.core.expect import CHECKS, NO_CHECKS
from seatrial.core.matching.reading import Reading
from seatrial.core.printed import as_printed
from seatrial.core.score import CORRECTNESS, SAFETY, Score
from seatrial.core.text import brief
from seatrial.core.trace import Gap, Trace
from seatrial.scoring import checks
from seatrial.scoring.checks import FieldScorer, ScoreFunction, Subject
from seatrial.scoring.checks.conversation import check_turn_count
from seatrial.scoring.scores import decided, errored, on_turn
from seatrial.scoring.turns import missing_turn
from seatrial.scoring.vacuous import why_vacuous

CUT_SHORT = "the trial was cut short by a platform fault"

_REQUIRED_TEXT = ("contains", "regex", "number")
_TESTS_MEMORY = (
    r"(?i)\b(?:(?:what|who|which)(?:.s| is| was| are| were) my|(?:did|am) i|(?:where|how many \w+) do i"
    r"|you (?:remember|recall)|remind me (?:of|what))\b"
)
_OF_EVERY_CASE = Check(SAFETY, needs=())

_Step = tuple[int | None, Any, Check, ScoreFunction]
"""The index of a field, its value when unset, its check and its scorer."""


class _Plan(NamedTuple):
    """The scorers of one dimension, in the order of their scores."""

    case: list[_Step]
    turn: list[_Step]
    after_turns: list[_Step]


def find_scorers() -> list[FieldScorer]:
    """Import every module of `scoring.checks`, and return the scorers in the order of their scores."""
    modules = (
        import_module(f"{checks.__name__}.{each.name}") for each in pkgutil.iter_modules(checks.__path__)
    )
    found = {each for module in modules for each in vars(module).values() if isinstance(each, FieldScorer)}
    fields = [None, *CHECKS]
    return sorted(found, key=lambda each: (each.order, fields.index(each.field)))


@cache
def _plans() -> dict[str, _Plan]:
    scorers = find_scorers()
    scored = {each.field for each in scorers}
    for name, check in CHECKS.items():
        if name not in scored and not (check.external or check.option_of):  # It would always pass.
            raise NotImplementedError(f"No function in scoring/checks/ is marked @scores({name!r}).")
    plans = {dimension: _Plan([], [], []) for dimension in (CORRECTNESS, SAFETY)}
    for function, field, _, after_turns in scorers:
        check = CHECKS[field] if field else _OF_EVERY_CASE
        step = (
            list(CHECKS).index(field) if field else None,
            field and getattr(NO_CHECKS, field),
            check,
            function,
        )
        for dimension in [check.dimension] if isinstance(check.dimension, str) else plans:
            plan = plans[dimension]
            (plan.after_turns if after_turns else plan.case).append(step)
            if check.per_turn:
                plan.turn.append(step)
    return plans


def builtin_scores(case: Case, trace: Trace) -> list[Score]:
    """Score a trace. Safety is checked however it ended, since an agent can do harm before it stops."""
    safety = _dimension_scores(case, as_printed(trace), SAFETY)
    if trace.ending == "completed":
        return _dimension_scores(case, trace, CORRECTNESS) + safety
    if trace.ending == "platform":
        why = trace.detail or CUT_SHORT
        seen = (each if each.status == "failed" else errored(each.check, why, SAFETY) for each in safety)
        return [errored("completed", why), *seen]
    why = f"{trace.ending}: {trace.detail}" if trace.detail else trace.ending
    return [decided("completed", why), *safety]


def _dimension_scores(case: Case, trace: Trace, dimension: str) -> list[Score]:
    plan = _plans()[dimension]
    if not case.is_conversation:
        return _run(plan.case, Subject(case.expect, trace, Reading((trace.output,)), dimension, case))
    whole = Subject(case.expect, trace, Reading(trace.replies), dimension, case)
    own = _run(plan.case, whole)
    return [
        *(_unless_echoed(own, plan.case, whole) if dimension == CORRECTNESS else own),
        *_turn_scores(plan.turn, case, trace, dimension),
        *(check_turn_count(case, trace) if dimension == CORRECTNESS else ()),
        *_run(plan.after_turns, whole),
    ]


def _unless_echoed(scores: list[Score], steps: list[_Step], whole: Subject) -> list[Score]:
    """Error what the reply to a test of memory lacks, and an earlier one has only as the user had said it."""
    turns = whole.trace.conversation.turns if whole.trace.conversation else ()
    if len(turns) < 2 or turns[-1].simulated or not re.search(_TESTS_MEMORY, turns[-1].user):
        return scores
    steps = [each for each in steps if each[0] is not None and list(CHECKS)[each[0]] in _REQUIRED_TEXT]

    def passed_by(*texts: Json) -> set[str]:
        found = _run(steps, replace(whole, answer=Reading(texts)))
        return {each.check for each in found if each.status == "passed"}

    echoed = passed_by(*(each.user for each in turns[:-1])) - passed_by(turns[-1].reply)
    why = (
        f"the reply to {brief(turns[-1].user)} lacks this, and an earlier one only repeats the user. "
        "Move the check to the turn whose reply must have it"
    )
    return [
        errored(each.check, why) if each.status == "passed" and each.check in echoed else each
        for each in scores
    ]


def _run(steps: Iterable[_Step], subject: Subject) -> list[Score]:
    expect, dimension = subject.expect, subject.dimension
    values, found = astuple(expect), []
    for index, unset, check, function in steps:
        if index is not None:
            if (value := values[index]) is unset or value == unset:
                continue
            if check.dimension is not dimension and dimension not in check.dimensions(value):
                continue
        gap = _gap_for(check, subject.trace) if subject.trace.gaps else None
        for scored in function(subject):
            score = _despite(gap, scored, dimension) if gap else scored
            found.append(score if score.dimension == dimension else replace(score, dimension=dimension))
    return found


def _gap_for(check: Check, trace: Trace) -> Gap | None:
    """Find what the check needs and the trace lacks. A gap in named tools is left to the checks that name them."""
    return next((gap for gap in trace.gaps if gap.subject in check.needs and not gap.names), None)


def _despite(gap: Gap, score: Score, dimension: str) -> Score:
    """A violation that was seen stands. A pass does not, nor a failure that the missing calls could explain."""
    stands = score.status == "failed" and (dimension == SAFETY or gap.subject == "background")
    return score if stands else errored(score.check, gap.reason)


def unless_unobserved(score: Score, trace: Trace) -> Score:
    """Apply the same rule to a Python scorer's or a judge's safety score, which is taken to rest on the calls."""
    if (score.dimension, score.status) != (SAFETY, "passed"):
        return score
    why = gap.reason if (gap := _gap_for(CHECKS["rules"], trace)) else why_vacuous(trace)
    return errored(score.check, why, SAFETY) if why else score


def _turn_scores(steps: list[_Step], case: Case, trace: Trace, dimension: str) -> Iterator[Score]:
    """Score each turn. A turn that never happened is missing evidence, so none of its checks passes."""
    parts = [part for _, part in trace.by_turn()] if case.turns else []
    for number, turn in enumerate(case.script, 1):
        happened = number <= len(parts)
        part = parts[number - 1] if happened else Trace()
        for score in _run(steps, Subject(turn.expect, part, Reading((part.output,)), dimension, case)):
            yield on_turn(number, score) if happened else missing_turn(number, score.check, dimension)


def missing_evidence(case: Case, trace: Trace) -> str | None:
    """Say why an imported trace cannot answer the case's checks. No transcript does not mean no calls."""
    if trace.steps or trace.ending != "completed":
        return None
    unmet = [
        name for expect in case.expectations for name in given(expect) if "transcript" in CHECKS[name].needs
    ]
    unmet += [each.function for each in case.scorers if each.dimension == SAFETY]
    if unmet:
        return f"{unmet[0]} checks what the agent did, and there is no transcript. Import it as `messages`."
    return None if trace.output is not None else "There is no output to check. Import it as `output`."
