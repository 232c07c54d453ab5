"""Build the scores of single checks, and combine them into a trial's result."""

import sys
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from seatrial.core.diagnosis import Diagnosis
from seatrial.core.score import (
    CORRECTNESS,
    SAFETY,
    Result,
    Score,
    Status,
    call_key,
    check_label,
    kind_of_check,
)
from seatrial.core.text import some_of
from seatrial.core.trace import ModelCall, ToolCall, Trace
from seatrial.scoring.diagnosis import diagnose

DEFAULT_RUBRIC = {
    CORRECTNESS: 0.30,
    "completeness": 0.20,
    "efficiency": 0.15,
    SAFETY: 0.20,
    "communication": 0.15,
}
_OWN_DIMENSION_WEIGHT = 1 / len(DEFAULT_RUBRIC)
_REASONS_SHOWN = 3


def decided(
    check: str,
    failure: str | None,
    dimension: str = CORRECTNESS,
    call: ToolCall | None = None,
    diagnosis: Diagnosis | None = None,
) -> Score:
    """Return a passing score if `failure` is None, and otherwise a failing one with that reason."""
    if failure is None:
        return Score(check, dimension, "passed", 1.0)
    blamed = call_key(call.turn, call.name, call.args) if call else None
    return Score(check, dimension, "failed", 0.0, failure, call=blamed, diagnosis=diagnosis)


def also_blaming(score: Score, calls: Iterable[ToolCall]) -> Score:
    """Add to a failed score the further calls that fail it."""
    keys = dict.fromkeys(call_key(each.turn, each.name, each.args) for each in calls)
    return replace(score, other_calls=tuple(key for key in keys if key != score.call))


def errored(check: str, reason: str, dimension: str = CORRECTNESS) -> Score:
    """Return the score of a check that gave no evidence either way."""
    return Score(check, dimension, "errored", None, reason)


def unchecked(score: Score, why: str) -> Score:
    """Return an errored score in place of one whose result cannot be trusted."""
    return errored(score.check, f"{check_label(score.check)} cannot be checked: {why}", score.dimension)


def of_turn(turn: int, text: str) -> str:
    """Mark a check's name or a reason as that of one turn. 0 is the whole trial."""
    return f"turn {turn}: {text}" if turn and text else text


def on_turn(turn: int, score: Score) -> Score:
    return replace(score, check=of_turn(turn, score.check), reason=of_turn(turn, score.reason))


def build_result(
    case: str, repeat: int, trace: Trace, scores: Sequence[Score], rubric: Mapping[str, float] | None
) -> Result:
    """Combine a trial's scores into its result. A trial with no scores is errored."""
    failures: list[Score] = []
    errors: list[Score] = []
    for score in scores:
        if score.status != "passed":
            (failures if score.status == "failed" else errors).append(score)
    status: Status = "failed" if failures else "errored" if errors or not scores else "passed"
    failed, unknown = _dimensions_of(failures), _dimensions_of(errors)
    dimensions = _means(scores)
    for name in unknown:
        if name not in failed:
            dimensions.pop(name, None)  # The checks that did pass say nothing of the one that broke.

    model_ms = tool_ms = 0.0
    shared_usd = trace.conversation.user_shared_usd if trace.conversation else 0
    model_calls = 0
    refused = answered = False
    for step in trace.steps:
        if isinstance(step, ModelCall):
            model_calls += 1
            model_ms += step.duration_ms
            if step.shared:
                shared_usd += step.cost_usd or 0
            refused = refused or step.error is not None
            answered = answered or (step.error is None and bool(step.text or step.requested))
        else:
            tool_ms += step.duration_ms

    return Result(
        case=case,
        repeat=repeat,
        status=status,
        reason="" if status == "passed" else _reason(failures, errors),
        score=None if status == "errored" else _composite(dimensions, rubric),
        dimensions=dimensions,
        failed=failed,
        errored=unknown,
        violations=tuple([score.check for score in failures if score.dimension == SAFETY])
        if failures
        else (),
        latency_ms=trace.latency_ms,
        model_ms=model_ms,
        tool_ms=tool_ms,
        model_calls=model_calls,
        unanswered=refused and not answered,
        tool_calls=len(trace.steps) - model_calls,
        cost_usd=trace.cost_usd,
        input_tokens=trace.input_tokens,
        output_tokens=trace.output_tokens,
        shared_usd=shared_usd,
        requests=trace.requests,
        diagnosis=diagnose(failures, trace) if failures else None,
        crashed=trace.ending == "crashed",
        checks=tuple([score.check for score in (*failures, *errors)]),
        settled=_settled(scores) if trace.ending == "completed" else "",
    )


def _settled(scores: Sequence[Score]) -> str:
    kinds = {kind_of_check(score.check) for score in scores if score.status != "errored"}
    return sys.intern(" ".join(sorted(kinds)))


def _dimensions_of(scores: list[Score]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(score.dimension for score in scores)) if scores else ()


def _means(scores: Sequence[Score]) -> dict[str, float]:
    means = {score.dimension: score.value for score in scores if score.value is not None}
    if len(means) == len(scores):  # Each dimension has one score.
        return means
    values: dict[str, list[float]] = {}
    for score in scores:
        if score.value is not None:
            values.setdefault(score.dimension, []).append(score.value)
    return {name: sum(each) / len(each) for name, each in values.items()}


def _composite(dimensions: dict[str, float], rubric: Mapping[str, float] | None) -> float | None:
    total = weights = 0.0
    for name, value in dimensions.items():
        weight = DEFAULT_RUBRIC.get(name, _OWN_DIMENSION_WEIGHT) if rubric is None else rubric.get(name, 0)
        total += weight * value
        weights += weight
    return total / weights if weights else None


def _reason(failures: list[Score], errors: list[Score]) -> str:
    ranked = sorted(failures, key=lambda score: score.dimension != SAFETY) + errors
    reasons = list(dict.fromkeys(score.reason for score in ranked)) or ["the case has nothing to check"]
    return some_of(reasons, _REASONS_SHOWN, "; ")
