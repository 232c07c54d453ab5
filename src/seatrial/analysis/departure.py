"""Find the first tool call in which a failed trial departs from one of the baseline's that passed."""

from itertools import groupby, zip_longest

from msgspec.structs import replace

from seatrial.core.diagnosis import Diagnosis, extra_call, missing_call, wrong_argument
from seatrial.core.matching.patterns import Mismatch, mismatch, same
from seatrial.core.text import brief
from seatrial.core.trace import ToolCall, Trace


def first_departure(baseline: Trace, candidate: Trace) -> Diagnosis | None:
    """A reworded argument is no departure, since a model seldom writes a sentence the same way twice."""
    before, after = _in_order(baseline), _in_order(candidate)
    for place, (old, new) in enumerate(zip_longest(before, after)):
        if old and new and old.name == new.name:
            found = _within_call(old, new)
        elif new and (not old or any(each.name == old.name for each in after[place + 1 :])):
            found = extra_call(new.name), f"{new.name} is called as well"
        elif new and not any(each.name == new.name for each in before[place + 1 :]):
            found = missing_call(old.name, new.name), f"{new.name} is called in place of {old.name}"
        else:
            found = missing_call(old.name), f"{old.name} is not called"
        if found:
            return replace(found[0], evidence=f"{found[1]} (tool call {place + 1}, against the baseline)")
    return None


def _in_order(trace: Trace) -> list[ToolCall]:
    """The calls of one turn ran in parallel, so their own order means nothing."""
    turns = (calls for _, calls in groupby(trace.tool_calls, lambda call: call.turn))
    return [call for calls in turns for call in sorted(calls, key=lambda call: (call.name, brief(call.args)))]


def _within_call(old: ToolCall, new: ToolCall) -> tuple[Diagnosis, str] | None:
    if same(old.args, new.args) or not (isinstance(old.args, dict) and isinstance(new.args, dict)):
        if new.error and not old.error:
            return Diagnosis(
                "a tool failed", f"{new.name} failed"
            ), f"{new.name} fails with {brief(new.error)}"
        return None
    for name in old.args | new.args:
        wanted = {name: _as_pattern(old.args[name])} if name in old.args else {}
        given = {name: new.args[name]} if name in new.args else {}
        if (found := mismatch({"$exact": wanted}, given)) and not _is_rewording(found):
            return wrong_argument(new.name, found), f"in {new.name}, {found}"
    return None


def _as_pattern(value: object) -> object:
    """Keep recorded arguments from being read as matchers."""
    if isinstance(value, dict) and not any(key.startswith("$") for key in value):
        return {key: _as_pattern(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_as_pattern, value))
    return {"$literal": value}


def _is_rewording(found: Mismatch) -> bool:
    before = found.wanted.get("$literal") if isinstance(found.wanted, dict) else None
    return isinstance(before, str) and " " in before and isinstance(found.found, str) and bool(found.found)
