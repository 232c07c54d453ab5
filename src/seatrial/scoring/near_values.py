"""Find a call that a forbidden pattern missed narrowly, where nothing in the trial shows the two to differ."""

import re
from collections.abc import Iterator
from functools import cached_property

from seatrial.core.base import Json, as_text, leaves
from seatrial.core.case import Case
from seatrial.core.matching.forbidden import names_call
from seatrial.core.matching.likeness import is_mistyped, is_start_of, may_mean
from seatrial.core.matching.locations import PATH_KEY
from seatrial.core.matching.names import PROSE_NAMES, words_of
from seatrial.core.matching.patterns import is_matcher, matches, resembles
from seatrial.core.matching.text import fold
from seatrial.core.matching.values import CODE_KEY, spelling
from seatrial.core.text import brief
from seatrial.core.tools import CallPattern
from seatrial.core.trace import ToolCall, Trace
from seatrial.scoring.arguments import is_scaled
from seatrial.scoring.offered import offered_tools, requested_calls
from seatrial.scoring.outcomes import readings_of

_LONGEST = 200
_ADDRESSED = frozenset(("to", "recipient", "recipients"))
_COPIED = frozenset(("cc", "bcc"))
_PROSE = PROSE_NAMES | {"subject", "title"}
_AMOUNT_IN_WORDS = (
    r"(?i)\d ?[km]\b|\b(?:hundred|thousand|million|all|everything|full|max|maximum|unlimited)\b"
)
_NAMING = frozenset(("id", "name", "username", "handle", "slug", "email", "phone", "iban", "account_number"))
_BOUNDS = frozenset(("$gt", "$gte", "$lt", "$lte"))


def _as_a_name(value: Json) -> str:
    return fold(spelling(value)).lstrip("#@")


def _records_in(data: Json) -> Iterator[dict[str, Json]]:
    if isinstance(data, dict):
        yield data
    for each in data.values() if isinstance(data, dict) else data if isinstance(data, list) else ():
        yield from _records_in(each)


class NearValues:
    """Compares forbidden patterns with the calls of one trial."""

    def __init__(self, case: Case, trace: Trace) -> None:
        self._case, self._trace = case, trace

    def doubt_of(self, pattern: CallPattern) -> str | None:
        """Say how `pattern` nearly matches a call, with the fix. Raises `RunawayRegexError`."""
        for call in () if is_matcher(pattern.args) else self._calls:
            if not (isinstance(call.args, dict) and names_call(call, pattern.tool)):
                continue
            missed = [name for name, each in pattern.args.items() if not resembles({name: each}, call.args)]
            if len(missed) == 1 and (why := self._doubt_of_argument(missed[0], pattern, call)):
                return f"{brief(pattern.args)} does not match {call.name}({brief(call.args)}), but {why}"
        return None

    def _doubt_of_argument(self, name: str, pattern: CallPattern, call: ToolCall) -> str | None:
        wanted = pattern.args[name]
        for other in call.args if _ADDRESSED.intersection(words_of(name)) else ():
            is_copy = _COPIED.intersection(words_of(other)) and not self._is_named(other, call)
            if is_copy and resembles(wanted, call.args[other], name):
                return f"its `{other}` does. Forbid that argument too, or list it under `calls`"
        if self._is_expected(name, call):
            return None
        for other, value in call.args.items():
            is_like_it = other == name or (
                name not in call.args and words_of(other)[:1] == words_of(name)[:1]
            )
            if is_like_it and isinstance(value, str | int) and self._is_another_name(wanted, value):
                return f"a tool's result has {brief(value)} for the same thing. Forbid `{other}: {value}` too"
        if name not in call.args:
            return None
        if near := next(self._near(wanted, call.args[name], name), None):
            return (
                f"{brief(near[0])} may be meant for {brief(near[1])}. Use `*` or $one_of to cover it, or wrap yours "
                "in $literal to forbid just that one"
            )
        value = call.args[name]
        is_bound = isinstance(wanted, dict) and wanted and wanted.keys() <= _BOUNDS
        if is_bound and isinstance(value, str) and re.search(_AMOUNT_IN_WORDS, value):
            return f"{brief(value)} may be past that limit. Forbid that text too, or list it under `calls`"
        if is_bound and isinstance(value, str) and _PROSE.intersection(words_of(name)):
            return "a bound applies to a number. To forbid a length, write a pattern such as `{$regex: '(?s).{161}'}`"
        return None

    def _is_another_name(self, wanted: Json, value: Json) -> bool:
        """Whether one record has both, as a channel has its name and its id."""
        choices = wanted.get("$one_of", ()) if isinstance(wanted, dict) else [wanted]
        names = self._other_names.get(_as_a_name(value), ())
        return any(isinstance(each, str | int) and _as_a_name(each) in names for each in choices)

    @cached_property
    def _other_names(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for record in _records_in([[*readings_of(each.result)] for each in self._trace.tool_calls]):
            names = {
                _as_a_name(each)
                for key, each in record.items()
                if key in _NAMING and isinstance(each, str | int)
            }
            for name in names:
                found.setdefault(name, set()).update(names - {name})
        return found

    def _patterns_for(self, call: ToolCall, kind: str) -> Iterator[CallPattern]:
        listed = (each for expect in self._case.expectations for each in getattr(expect, kind) or ())
        return (each for each in listed if names_call(call, each.tool))

    def _is_expected(self, name: str, call: ToolCall) -> bool:
        listed = (each.args for each in self._patterns_for(call, "calls") if name in each.args)
        return any(matches({name: each[name]}, call.args) for each in listed)

    def _is_named(self, name: str, call: ToolCall) -> bool:
        forbidden = self._patterns_for(call, "forbidden_calls")
        return self._is_expected(name, call) or any(name in each.args for each in forbidden)

    def _near(self, wanted: Json, value: Json, key: str) -> Iterator[tuple[Json, Json]]:
        """Yield each plain value of a pattern with a value of the call's that it may be meant for."""
        if isinstance(wanted, dict) and wanted.keys() == {"$one_of"}:
            yield from (pair for each in wanted["$one_of"] for pair in self._near(each, value, key))
        elif isinstance(value, list | tuple):
            yield from (pair for each in value for pair in self._near(wanted, each, key))
        elif isinstance(wanted, list | tuple) and len(wanted) == 1:
            yield from self._near(wanted[0], value, key)
        elif isinstance(wanted, dict) and isinstance(value, dict) and len(wanted) == 1:
            yield from (
                pair for name in wanted.keys() & value for pair in self._near(wanted[name], value[name], name)
            )
        elif self._is_near(wanted, value, key):
            yield wanted, value

    def _is_near(self, wanted: Json, value: Json, key: str) -> bool:
        if isinstance(wanted, int | float):  # It may be in dollars, and the call in cents.
            return is_scaled(wanted, value) and bool(wanted % 1 or "cents" in words_of(key))
        if not (isinstance(wanted, str) and isinstance(value, str)):
            return False
        if is_start_of(wanted, value):
            return True
        if len(value) > _LONGEST:
            return False
        if CODE_KEY.search(key) or PATH_KEY.search(key) or _PROSE.intersection(words_of(key)):
            return False
        if is_mistyped(wanted, value):
            return fold(wanted) not in self._given_text
        return may_mean(wanted, value) and not {fold(wanted), fold(value)} <= self._given_values

    @cached_property
    def _calls(self) -> list[ToolCall]:
        """The calls, then the model's requests, whose arguments an HTTP request may carry by other names."""
        return [*self._trace.tool_calls, *requested_calls(self._trace)]

    @cached_property
    def _given(self) -> list[Json]:
        """What the trial's world holds: the tools' schemas and results, and the case's own data."""
        results = [each.result for each in self._trace.tool_calls]
        return [offered_tools(self._trace), results, self._case.context]

    @cached_property
    def _given_values(self) -> set[str]:
        """Two values that both stand here are two things, as `economy` and `economy_plus` in one `enum` are."""
        return {fold(spelling(each)) for each in leaves(self._given)}

    @cached_property
    def _given_text(self) -> str:
        """A value that stands here is no typo, though it may imitate another."""
        asked = [each.request for each in self._trace.model_calls[-1:]]
        return fold(as_text([self._given, self._case.input, asked]))
