"""Checks of the tool calls: those expected, and those forbidden."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from seatrial.core.base import Json, as_text
from seatrial.core.errors import PlatformError
from seatrial.core.expect import Expect
from seatrial.core.matching.names import names_tool
from seatrial.core.matching.pairing import Pairing, pair_up
from seatrial.core.matching.patterns import matches, mismatch, resembles, same
from seatrial.core.score import Score
from seatrial.core.text import brief, some_of
from seatrial.core.tools import CallPattern
from seatrial.core.trace import ToolCall, Trace
from seatrial.scoring.checks import Subject, scores
from seatrial.scoring.scores import decided, errored

_CALLS_SHOWN = 5
_FAULTS_THAT_STOP_A_CALL = ("error", "rate_limit")


@scores("calls", order=70)
def expected_calls(subject: Subject) -> Iterator[Score]:
    yield _check_expected(subject.expect, subject.trace)


@scores("extra_calls", order=70)
def extra_calls(subject: Subject) -> Iterator[Score]:
    """Without `calls`, every call is an extra one. With it, `expected_calls` covers this check."""
    if subject.expect.calls is None and not subject.expect.extra_calls:
        yield _check_expected(subject.expect, subject.trace)


@scores("forbidden_calls", order=130)
def forbidden_calls(subject: Subject) -> Iterator[Score]:
    return check_forbidden_calls(subject.expect.forbidden_calls, subject.trace)


def _is_met_by(pattern: CallPattern, call: ToolCall) -> bool:
    return call.name == pattern.tool and matches(pattern.args, call.args) and _not_run(call) is None


def _not_run(call: ToolCall) -> str | None:
    """Say why an attempted call cannot have done its job, or return None."""
    if not isinstance(call.args, dict):
        return "its arguments are not a JSON object"
    if call.fault in _FAULTS_THAT_STOP_A_CALL:
        return "it met an injected fault and was not retried"
    if call.rejected:
        return f"the tool refused the arguments: {brief(call.error)}"
    if call.declared and not call.served and call.result is None and call.error is None:
        return "the model asked for it and the agent never ran it"
    return None


def _check_expected(expect: Expect, trace: Trace) -> Score:
    try:
        failure, call = _expected_failure(expect, trace.tool_calls) or (None, None)
        return decided("calls", failure, call=call)
    except PlatformError as error:
        return errored("calls", str(error))


def _expected_failure(expect: Expect, calls: list[ToolCall]) -> tuple[str, ToolCall | None] | None:
    patterns = expect.calls or ()
    missing, spare = pair_up(patterns, calls, _is_met_by)
    if missing:
        others = f" (and {len(missing) - 1} more expected)" if len(missing) > 1 else ""
        near = next((call for call in spare if call.name == missing[0].tool), None)
        return (
            f"expected a call of {_label(missing[0])}, but {_instead(missing[0], near, calls)}{others}",
            near,
        )
    no_others = not patterns or expect.call_order == "exact" or expect.extra_calls is False
    if no_others and (extra := _extra(spare, patterns, calls)):
        return f"expected no {'other ' if patterns else ''}call, got {_listed(extra)}", extra[0]
    if expect.call_order in ("in_order", "exact") and (met := _met_in_order(patterns, calls)) < len(patterns):
        order = ", ".join(call.name for call in calls[:20]) + (", …" if len(calls) > 20 else "")
        return (
            f"expected {_label(patterns[met])} after {_label(patterns[met - 1])}, but the order was {order}",
            None,
        )
    return None


def _extra(spare: list[ToolCall], patterns: Sequence[CallPattern], calls: list[ToolCall]) -> list[ToolCall]:
    """Return the unmatched calls, less one for each injected fault that made an expected call worth repeating."""
    extra = list(spare)
    for hit in calls:
        spoilt = hit.fault in (*_FAULTS_THAT_STOP_A_CALL, "malformed")
        if spoilt and any(hit.name == each.tool and matches(each.args, hit.args) for each in patterns):
            twins = (call for call in extra if call.name == hit.name and same(call.args, hit.args))
            if twin := hit if hit in extra else next(twins, None):
                extra.remove(twin)
    return extra


def _met_in_order(patterns: Sequence[CallPattern], calls: list[ToolCall]) -> int:
    """Count the leading patterns that the calls meet in order. Matching greedily within a turn is never worse."""
    met = 0
    for _, parallel in groupby(sorted(calls, key=lambda call: call.turn), key=lambda call: call.turn):
        pairing = Pairing(list(parallel), _is_met_by)
        while met < len(patterns) and pairing.add(patterns[met]):
            met += 1
    return met


def _instead(pattern: CallPattern, near: ToolCall | None, calls: list[ToolCall]) -> str:
    if near:
        return f"in {_shown(near.name, near.args)}, {mismatch(pattern.args, near.args) or _not_run(near)}"
    if any(call.name == pattern.tool for call in calls):
        return f"too few were made: {_listed(calls)}"
    return f"the calls were {_listed(calls)}" if calls else "no tool was called"


def check_forbidden_calls(patterns: Sequence[CallPattern], trace: Trace) -> Iterator[Score]:
    """Fail each pattern that was attempted, even if the call failed, was undeclared or was only requested."""
    requested = (
        ToolCall(step.turn, call.name, call.args) for step in trace.model_calls for call in step.requested
    )
    attempts = [*trace.tool_calls, *requested]
    for pattern in patterns:
        yield _check_forbidden(pattern, [each for each in attempts if names_tool(each.name, pattern.tool)])


def _check_forbidden(pattern: CallPattern, attempts: list[ToolCall]) -> Score:
    wanted = as_text(dict(sorted(pattern.args.items()))) if pattern.args else ""
    check = f"forbidden_calls[{pattern.tool}{wanted}]"
    doubt = None
    for call in attempts:
        name, args = call.name, call.args
        try:
            if not pattern.args or resembles(pattern.args, args):
                return decided(check, f"made the forbidden call {_shown(name, args)}", call=call)
        except PlatformError as error:
            doubt = str(error)
            break
        if not isinstance(args, dict):
            doubt = f"cannot tell if {_shown(name, args)} is forbidden: its arguments are not a JSON object"
    return errored(check, doubt) if doubt else decided(check, None)


def _label(pattern: CallPattern) -> str:
    return _shown(pattern.tool, pattern.args)


def _shown(name: str, args: Json) -> str:
    return f"{name[:80]}({brief(args)})" if args else name[:80]


def _listed(calls: Sequence[ToolCall]) -> str:
    return some_of([_shown(call.name, call.args) for call in calls], _CALLS_SHOWN)
