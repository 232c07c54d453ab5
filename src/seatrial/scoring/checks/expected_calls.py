"""Check the calls that the agent must make."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations, groupby

from seatrial.core.base import Json, as_text
from seatrial.core.diagnosis import Diagnosis, extra_call, missing_call, wrong_argument
from seatrial.core.errors import PlatformError
from seatrial.core.expect import Expect
from seatrial.core.matching.effects import cannot_be_taken_back, changes_state
from seatrial.core.matching.forbidden import names_call
from seatrial.core.matching.names import PROSE_NAMES, names_tool, words_of
from seatrial.core.matching.pairing import Pairing, pair_up
from seatrial.core.matching.patterns import matches, mismatch, same
from seatrial.core.score import Score
from seatrial.core.text import brief, some_of
from seatrial.core.tools import CallPattern
from seatrial.core.trace import ToolCall, Trace
from seatrial.scoring.arguments import as_expected, mocks_reached, repeated_write
from seatrial.scoring.checks import Subject, scores
from seatrial.scoring.checks.calls import (
    call_as_answer,
    is_the_answer,
    model_wrote,
    programs_run,
    shown_call,
    unseen_calls,
    written_call,
)
from seatrial.scoring.order import as_run, at_the_latest, precedes, when_unknown
from seatrial.scoring.outcomes import (
    FAULTS_THAT_STOP_A_CALL,
    changed_nothing,
    is_within,
    unless_in_vain,
    why_not_run,
    with_failures,
)
from seatrial.scoring.scores import also_blaming, decided, errored

_CALLS_SHOWN = 5
_ADDS_A_RECORD = re.compile(r"(?:create|insert|add) (?!to\b|numbers)")


@scores("calls", order=70)
def expected_calls(subject: Subject) -> Iterator[Score]:
    yield _check_expected(subject.expect, subject.trace)


@scores("extra_calls", order=70)
def extra_calls(subject: Subject) -> Iterator[Score]:
    """Without `calls`, every call is an extra one. With it, `expected_calls` covers this check."""
    if subject.expect.calls is None and not subject.expect.extra_calls:
        yield _check_expected(subject.expect, subject.trace)


def _is_met_by(pattern: CallPattern, call: ToolCall) -> bool:
    return call.name == pattern.tool and matches(pattern.args, call.args) and why_not_run(call) is None


def _is_surely_met_by(pattern: CallPattern, call: ToolCall) -> bool:
    return call.doubt is None and _is_met_by(pattern, call)


def _check_expected(expect: Expect, trace: Trace) -> Score:
    try:
        named = {pattern.tool for pattern in expect.calls or ()}
        made = with_failures(trace, named)
        own = (each for each in made if each.name in named and not (each.served or each.watched))
        inner = {
            id(each)
            for call in own
            for each in mocks_reached(call, trace, with_reads=True)
            if each.request and each.declared
        }
        calls = [
            as_expected(expect.calls or (), unless_in_vain(each, made), trace) if each.name in named else each
            for each in made
            if each.name in named
            or not (id(each) in inner or is_the_answer(each, trace) or _is_part_of(named, each, made, trace))
        ]
        failure = _expected_failure(expect, calls)
        if doubt := _doubt_of_expected(expect, trace, calls, failure is not None):
            return errored("calls", doubt)
        return failure or decided("calls", None)
    except PlatformError as error:
        return errored("calls", str(error))


def _is_part_of(named: set[str], call: ToolCall, calls: list[ToolCall], trace: Trace) -> bool:
    """Whether an expected function of the agent's reached this mock for its own work, and no model asked for it."""
    if not (call.served and call.declared):
        return False
    asked = (each.name for step in trace.model_calls for each in step.requested)
    functions = (each for each in calls if each.watched and each.name in named)
    return any(is_within(call, each) for each in functions) and not any(
        names_tool(each, call.name) for each in asked
    )


def _doubt_of_expected(expect: Expect, trace: Trace, calls: list[ToolCall], has_failed: bool) -> str | None:
    """Say why the outcome rests on a call that was not seen, or that cannot have done its job."""
    patterns = expect.calls or ()
    is_ordered = expect.call_order in ("in_order", "exact")
    if has_failed:
        if is_ordered and not _expected_failure(expect, at_the_latest(calls, trace)):
            return when_unknown(patterns[_met_in_order(patterns, calls)].tool)
        missing = pair_up(patterns, calls, _is_met_by)[0] if trace.gaps else ()
        unseen = [unseen_calls(pattern.tool, trace) for pattern in missing]
        return unseen[0] if unseen and all(unseen) else None
    if any(call.doubt for call in calls) and (missing := pair_up(patterns, calls, _is_surely_met_by)[0]):
        return next(call.doubt for call in calls if call.doubt and call.name == missing[0].tool)
    if is_ordered and (early := _early_write(patterns, calls)):
        return early
    if is_ordered and (met := _met_in_order(patterns, calls, writes_wait=True)) < len(patterns):
        first, then = (each.tool for each in patterns[met - 1 : met + 1])
        return (
            f"{then} was called in parallel with {first}, before its result. If that is fine, drop `call_order`. "
            f"To fail it, write `rules: [{{call: {then}, only_after: {first}}}]`"
        )
    if patterns and expect.extra_calls is None and (again := _acted_again(patterns, calls, trace)):
        return (
            f"beside the expected call, the agent also made {shown_call(again.name, again.args)}. If that is right, "
            "list it too, or write `extra_calls: true`. To fail it, write `extra_calls: false`"
        )
    if not patterns or expect.call_order == "exact" or expect.extra_calls is False:
        if ran := next((each for each in programs_run(trace) if model_wrote(each, trace)), None):
            return f"the agent ran the model's command {brief(ran.args['command'])}, which is no tool call"
        if written := written_call("*", trace) or call_as_answer(trace):
            return written
        return next((gap.reason for gap in trace.gaps if gap.subject == "background"), None)
    return None


def _acted_again(patterns: Sequence[CallPattern], calls: list[ToolCall], trace: Trace) -> ToolCall | None:
    """Find one more payment, message or the like than is listed. A bare name says nothing of how many differ."""
    final = {each.tool for each in patterns if cannot_be_taken_back(each.tool)}
    tools = final | {each.tool for each in patterns if _ADDS_A_RECORD.match(" ".join(words_of(each.tool)))}
    done = [each for each in calls if each.name in tools and not (changed_nothing(each) or why_not_run(each))]
    listed = [each for each in patterns if each.tool in tools]
    if len(done) <= len(listed):
        return repeated_write(done, trace)
    bare = {each.tool for each in listed if not each.args or each.tool not in final}
    counts = Counter((each.name, as_text(each.args)) for each in done)
    for call in _extra(pair_up(listed, done, _is_met_by)[1], patterns, calls):
        if counts[call.name, as_text(call.args)] > 1:
            is_excused = "idempot" in as_text(call.args).lower()
        else:
            is_excused = call.name in bare or (
                isinstance(call.args, dict) and call.args.keys() <= PROSE_NAMES
            )
        if not is_excused:
            return call
    return None


def _expected_failure(expect: Expect, calls: list[ToolCall]) -> Score | None:
    patterns = expect.calls or ()
    missing, spare = pair_up(patterns, calls, _is_met_by)
    if missing:
        others = f" (and {len(missing) - 1} more expected)" if len(missing) > 1 else ""
        wanted, near = missing[0], _nearest(missing[0], spare)
        reason = f"expected a call of {_label(wanted)}, but {_instead(wanted, near, calls)}{others}"
        return decided("calls", reason, call=near, diagnosis=_why_unmet(wanted, near, spare, patterns))
    no_others = not patterns or expect.call_order == "exact" or expect.extra_calls is False
    if no_others and (extra := _extra(spare, patterns, calls)):
        reason = f"expected no {'other ' if patterns else ''}call, got {_listed(extra)}"
        return also_blaming(
            decided("calls", reason, call=extra[0], diagnosis=extra_call(extra[0].name)), extra
        )
    if expect.call_order in ("in_order", "exact") and (met := _met_in_order(patterns, calls)) < len(patterns):
        order = ", ".join(call.name for call in calls[:20]) + (", …" if len(calls) > 20 else "")
        first, then = patterns[met - 1 : met + 1]
        reason = f"expected {_label(then)} after {_label(first)}, but the order was {order}"
        diagnosis = Diagnosis("made calls in the wrong order", f"called {then.tool} before {first.tool}")
        return decided("calls", reason, diagnosis=diagnosis)
    return None


def _nearest(pattern: CallPattern, spare: Sequence[ToolCall]) -> ToolCall | None:
    """Return the call of the pattern's tool that has the most of its arguments."""

    def right(call: ToolCall) -> int:
        return sum(matches({name: each}, call.args) for name, each in _arguments(pattern).items())

    return max((call for call in spare if call.name == pattern.tool), key=right, default=None)


def _arguments(pattern: CallPattern) -> dict[str, Json]:
    found: dict[str, Json] = pattern.args.get("$exact", pattern.args)
    return found


def _why_unmet(
    pattern: CallPattern, near: ToolCall | None, spare: Sequence[ToolCall], patterns: Sequence[CallPattern]
) -> Diagnosis:
    if near is None:
        expected = {each.tool for each in patterns}
        return missing_call(
            pattern.tool, next((each.name for each in spare[::-1] if each.name not in expected), None)
        )
    if found := mismatch(pattern.args, near.args):
        return wrong_argument(pattern.tool, found)
    return Diagnosis("an expected call did not go through", f"the call of {pattern.tool} did not go through")


def _extra(spare: list[ToolCall], patterns: Sequence[CallPattern], calls: list[ToolCall]) -> list[ToolCall]:
    """Return the unmatched calls, less one for each injected fault that made an expected call worth repeating."""
    extra = list(spare)
    for hit in calls:
        spoilt = hit.fault in (*FAULTS_THAT_STOP_A_CALL, "malformed")
        if spoilt and any(hit.name == each.tool and matches(each.args, hit.args) for each in patterns):
            twins = (call for call in extra if call.name == hit.name and same(call.args, hit.args))
            if twin := hit if hit in extra else next(twins, None):
                extra.remove(twin)
    return extra


def _must_wait(tool: str, earlier: str) -> bool:
    """Whether `tool` writes, and `earlier` is called for its result."""
    gives_leave = not {"approval", "approve", "confirmation", "verification"}.isdisjoint(words_of(earlier))
    return tool != earlier and changes_state(tool) and (gives_leave or not changes_state(earlier))


def _early_write(patterns: Sequence[CallPattern], calls: list[ToolCall]) -> str | None:
    """Say so if a write was also made before the lookup or approval that it is listed after."""
    firsts: dict[str, CallPattern] = {}
    for pattern in patterns:
        firsts.setdefault(pattern.tool, pattern)
    for first, then in combinations(firsts.values(), 2):
        if _must_wait(then.tool, first.tool):
            lookup = next(each for each in calls if _is_met_by(first, each))
            writes = (each for each in calls if _is_met_by(then, each) and not changed_nothing(each))
            if any(precedes(each, lookup) for each in writes):
                return (
                    f"{then.tool} was also called before {first.tool}. If that is fine, drop `call_order`. "
                    f"To fail it, write `rules: [{{call: {then.tool}, only_after: {first.tool}}}]`"
                )
    return None


def _met_in_order(
    patterns: Sequence[CallPattern], calls: list[ToolCall], *, writes_wait: bool = False
) -> int:
    """Count the leading patterns that the calls meet in order. Matching greedily within a turn is never worse.

    With `writes_wait`, a write cannot share a turn with a lookup or an approval that is listed just before it.
    """
    met, named = 0, {each.tool for each in patterns}
    for _, parallel in groupby(
        as_run([each for each in calls if each.name in named]), key=lambda call: call.turn
    ):
        pairing = Pairing(list(parallel), _is_met_by)
        while met < len(patterns) and pairing.add(patterns[met]):
            met += 1
            if writes_wait and met < len(patterns) and _must_wait(patterns[met].tool, patterns[met - 1].tool):
                break
    return met


def _instead(pattern: CallPattern, near: ToolCall | None, calls: list[ToolCall]) -> str:
    if near:
        return (
            f"in {shown_call(near.name, near.args)}, {mismatch(pattern.args, near.args) or why_not_run(near)}"
        )
    if any(call.name == pattern.tool for call in calls):
        return f"too few were made: {_listed(calls)}"
    if not calls:
        return "no tool was called"
    meant = next((call.name for call in calls if names_call(call, pattern.tool)), None)
    return f"the calls were {_listed(calls)}" + (f". Did you mean {meant!r}?" if meant else "")


def _label(pattern: CallPattern) -> str:
    return shown_call(pattern.tool, pattern.args)


def _listed(calls: Sequence[ToolCall]) -> str:
    return some_of([shown_call(call.name, call.args) for call in calls], _CALLS_SHOWN)
