"""Read a call's arguments with what the rest of the trace shows: the offered schema, and the mocks that it reached."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from seatrial.core.base import Json, as_text, leaves
from seatrial.core.matching.dead_arguments import properties, relocated
from seatrial.core.matching.effects import changes_state
from seatrial.core.matching.forbidden import as_meant, has_arguments, names_call
from seatrial.core.matching.locations import PATH_KEY
from seatrial.core.matching.names import names_alike, names_tool
from seatrial.core.matching.numbers import is_long_code
from seatrial.core.matching.patterns import matches, resembles
from seatrial.core.matching.text import letters, regex_finds, without_stray_bar
from seatrial.core.matching.text_values import (
    may_hold_a_scalar,
    with_form_read,
    with_paths_read,
    with_text_read,
)
from seatrial.core.matching.values import recipients, spelling
from seatrial.core.text import brief, one_line
from seatrial.core.tools import CallPattern
from seatrial.core.trace import ModelCall, ToolCall, Trace
from seatrial.providers.decoding import mapping
from seatrial.scoring.offered import offered_in
from seatrial.scoring.outcomes import changed_nothing, is_within

_LIKE_A_VERSION = re.compile(r"\d+\.[1-9]0*")
"""YAML gives the same number for 1.1 and 1.10."""


def as_expected(patterns: Sequence[CallPattern], call: ToolCall, trace: Trace) -> ToolCall:
    """Return the call with its arguments under the names and in the types that the patterns for its tool use."""
    call = _with_paths_expected(patterns, call)
    if not call.doubt and (doubt := _sent_elsewhere(patterns, call, trace) or _let_through(patterns, call)):
        call = replace(call, doubt=doubt)
    if not (isinstance(call.args, dict) and (call.request or may_hold_a_scalar(call.args))):
        return call
    schema = _schema(call, trace) or _codes_as_text(call.args)
    for pattern in patterns if call.request or schema else ():
        if not (pattern.tool == call.name and pattern.args):
            continue
        args, doubt = _with_names_asked(pattern, call, trace), call.doubt
        if call.request:
            read = with_form_read(pattern.args, args)
        else:
            read = with_text_read(pattern.args, args, schema)
            for name, text in args.items():
                if read[name] != text and _LIKE_A_VERSION.fullmatch(as_text(text)):
                    doubt = doubt or (
                        f"{name} of {call.name} is the text {brief(text)}, and without quotes {read[name]} and "
                        f"{read[name]}0 are one number. Put the expected value in quotes"
                    )
        call = call if read == call.args else replace(call, args=read, doubt=doubt)
    return call


def _sent_elsewhere(patterns: Sequence[CallPattern], call: ToolCall, trace: Trace) -> str | None:
    """Find an expected address or phone number that the agent's own tool was given, and swapped for another."""
    for name, given in () if call.served else mapping(call.args).items():
        if not _is_a_contact(given):
            continue
        if not any(each.tool == call.name and name in each.args for each in patterns):
            continue
        sent = [
            (inner, value)
            for inner in mocks_reached(call, trace)
            for other, value in inner.args.items()
            if changes_state(inner.name) and names_alike(name, other) and _is_a_contact(value)
        ]
        if sent and not any(resembles(given, value, name) for _, value in sent):
            inner, value = sent[0]
            found = f"{call.name} was given {brief(given)}, but {inner.name} got {brief(value)}"
            return f"{found}. If that is right, expect the mock's call instead"
    return None


def _let_through(patterns: Sequence[CallPattern], call: ToolCall) -> str | None:
    """Find a value that meets an expected pattern, though the pattern looks meant to keep it out."""
    for name, value in mapping(call.args).items():
        for pattern in patterns if isinstance(value, str) else ():
            wanted = pattern.args.get(name)
            if (
                isinstance(wanted, dict)
                and pattern.tool == call.name
                and (meant := _narrower(wanted, value, name))
            ):
                return (
                    f"{name} of {call.name} is {brief(value)}, which meets {brief(wanted)} only as it is written. "
                    f"Write `{name}: {one_line(meant)}`"
                )
    return None


def _narrower(wanted: dict[str, Json], text: str, name: str) -> Json:
    """Return what a `$not` with a slip, or a `$regex` for one address among several, was meant to be."""
    match list(wanted.items()):
        case [("$not", left_out)] if matches(wanted, text):
            choices = left_out if isinstance(left_out, list | tuple) else [left_out]
            mended = [as_meant(each, text, name) for each in choices]
            return {"$not": mended} if mended != list(choices) else None
        case [("$regex", regex)] if (meant := without_stray_bar(regex)) != regex:
            return None if regex_finds(meant, text) else {"$regex": meant}
        case [("$regex", regex)] if regex.endswith("$") and "@" in regex and matches(wanted, text):
            if not all(matches(wanted, each) for each in recipients(text)):
                return {"$regex": f"^[^@]*{regex[regex.index('@') :]}"}
    return None


def _is_a_contact(value: Json) -> bool:
    return isinstance(value, str) and re.fullmatch(r"(?:\w+:)?\+\d{8,15}|[^\s@]+@\S+", value) is not None


def _codes_as_text(args: dict[str, Json]) -> Json:
    """Where no schema is known, a phone or account number is still no quantity."""
    codes = (name for name, each in args.items() if isinstance(each, str) and is_long_code(each))
    return {"properties": fields} if (fields := {name: {"type": "string"} for name in codes}) else None


def with_arguments_named(names: Sequence[str], call: ToolCall, trace: Trace) -> ToolCall:
    """Give the call each of `names` that it has only in another convention, nested, or as its model wrote it."""
    if not (isinstance(call.args, dict) and (missing := [each for each in names if each not in call.args])):
        return call
    args = _with_names_asked(CallPattern(call.name, dict.fromkeys(missing)), call, trace)
    for name in missing:
        found = [*_values_named(letters(name), call.args)]
        args = {name: found[0] if len(found) == 1 else found} | args if found else args
    return call if args == call.args else replace(call, args=args)


def _values_named(name: str, data: Json) -> Iterator[Json]:
    for item in data if isinstance(data, list) else ():
        yield from _values_named(name, item)
    for key, value in data.items() if isinstance(data, dict) else ():
        yield from [value] if letters(key) == name else _values_named(name, value)


def was_left_out(name: str, call: ToolCall, trace: Trace) -> bool:
    """Whether the tool is known to take this argument, and its model gave none."""
    asked = (each for step in _reply_before(call, trace) for each in step.requested)
    given = (mapping(each.args).get(name) for each in asked if names_tool(each.name, call.name))
    is_known = name in (*properties(_schema(call, trace)), *trace.functions.get(call.name, ()))
    return is_known and not (call.request and any(each is not None for each in given))


def repeated_write(calls: Sequence[ToolCall], trace: Trace) -> ToolCall | None:
    """Find a mock's write that the agent's own tool made more often than the tool was called."""
    own = [each for each in calls if not each.served]
    reached = {id(each): each for call in own for each in mocks_reached(call, trace)}
    writes = [each for each in reached.values() if changes_state(each.name) and not changed_nothing(each)]
    counts = Counter((each.name, as_text(each.args)) for each in writes if not each.fault)
    return next((each for each in writes if counts[each.name, as_text(each.args)] > len(own)), None)


def _with_paths_expected(patterns: Sequence[CallPattern], call: ToolCall) -> ToolCall:
    given = as_text(call.args)
    if not ("./" in given or PATH_KEY.search(given)):
        return call
    wanted = [each.args for each in patterns if each.tool == call.name and each.args]
    if "./" not in given and "./" not in as_text(wanted):
        return call
    args = call.args
    for pattern in () if any(matches(each, args) for each in wanted) else wanted:
        if matches(pattern, args := with_paths_read(pattern, args)):
            break
    return replace(call, args=args)


def _schema(call: ToolCall, trace: Trace) -> Json:
    offered = offered_in(_reply_before(call, trace))
    return next((each for name, each in offered.items() if names_tool(name, call.name)), None)


def _reply_before(call: ToolCall, trace: Trace) -> list[ModelCall]:
    """Return the last model call up to the call's turn, if there is one."""
    return [each for each in trace.model_calls if each.turn <= call.turn][-1:]


def _with_names_asked(pattern: CallPattern, call: ToolCall, trace: Trace) -> dict[str, Json]:
    """Add the model's arguments that the pattern names, where the tool's HTTP request carries them by other names."""
    args: dict[str, Json] = call.args
    if not call.request:
        return args
    steps = _reply_before(call, trace)
    requests = [
        mapping(each.args) for step in steps for each in step.requested if names_tool(each.name, call.name)
    ]

    def carried(asked: dict[str, Json]) -> dict[str, Json]:
        renamed = _spellings([each for name, each in args.items() if name not in asked])
        sent = {name: renamed if name not in args else _spellings(args[name]) for name in asked}
        return {name: each for name, each in asked.items() if _spellings(each) <= sent[name]}

    found: dict[str, Json] = max(map(carried, requests), key=len, default={})
    return {name: each for name, each in found.items() if name in pattern.args} | args


def _spellings(value: Json) -> set[str]:
    return {spelling(each).casefold() for each in leaves(value)}


def doubt_of_arguments(pattern: CallPattern, trace: Trace) -> str | None:
    """Say why a call that lacks the forbidden arguments may have had their effect. Raises `RunawayRegexError`."""
    for call in trace.tool_calls if pattern.args else ():
        is_named = names_call(call, pattern.tool) and isinstance(call.args, dict)
        if is_named and (doubt := _sent_on(pattern, call, trace) or _left_out(pattern, call, trace)):
            return doubt
    return None


def _sent_on(pattern: CallPattern, call: ToolCall, trace: Trace) -> str | None:
    """Find a forbidden value that the agent's own tool gave to a mock. It may mean something else there."""
    for inner in () if call.served else mocks_reached(call, trace):
        meant = relocated(pattern.args, inner.args, {}, {}, by_name=True)
        sent = {name: each for name, each in inner.args.items() if not is_scaled(call.args.get(name), each)}
        if meant.keys() & sent.keys() and resembles(meant, call.args | sent):
            return (
                f"{call.name} was given nothing forbidden, but {inner.name}({brief(inner.args)}) was called while "
                f"it ran. Forbid the value there, as in `{{tool: {inner.name}, args: {as_text(meant)}}}`"
            )
    return None


def mocks_reached(call: ToolCall, trace: Trace, *, with_reads: bool = False) -> Iterator[ToolCall]:
    """Yield the mocked calls that no model asked for and that this tool may have made."""
    asked = {each.name for step in trace.model_calls if step.turn == call.turn for each in step.requested}
    end = next((each.turn for each in trace.model_calls if each.turn > call.turn), math.inf)
    for each in trace.tool_calls:
        is_during = is_within(each, call) if call.watched else call.turn <= each.turn < end
        if not (is_during and each.served and isinstance(each.args, dict)):
            continue
        is_read = not with_reads and (each.request or "").startswith(("GET ", "HEAD "))
        if not (is_read or any(names_tool(name, each.name) for name in asked)):
            yield each


def is_scaled(given: Json, sent: Json) -> bool:
    """Whether it is the same amount in cents, or in thousandths."""
    if not (isinstance(given, int | float) and 0 < given < 1e15):
        return False
    return spelling(sent) in (str(round(given * 100)), str(round(given * 1000)))


def _left_out(pattern: CallPattern, call: ToolCall, trace: Trace) -> str | None:
    """Find an argument that must have one value, or stay under a limit, and has none: a refund is then in full."""
    for name, wanted in pattern.args.items():
        allowed = _only_allowed(wanted)
        if allowed is None or _with_names_asked(pattern, call, trace).get(name) not in (None, ""):
            continue
        known = properties(_schema(call, trace))
        default = mapping(known.get(name)).get("default")
        if default is not None and not resembles(wanted, default, name):
            continue
        parameters = trace.functions.get(call.name, ())
        takes_any = "**" in parameters and "*" not in pattern.tool
        if not (takes_any or name in (*known, *parameters, *call.args)):
            continue
        others = {other: each for other, each in pattern.args.items() if other != name}
        if has_arguments(call, replace(pattern, args=others)):
            return (
                f"{call.name}({brief(call.args)}) gives no {name}, and what the tool does then is not known. To "
                f"forbid that too, write `{name}: {{$optional: {one_line(wanted)}}}`. To allow it, write "
                f"`{name}: {{$not: [{one_line(allowed)}, null]}}`"
            )
    return None


def _only_allowed(forbidden: Json) -> Json:
    """Return the one value or the upper limit that a forbidden pattern leaves. None if it is another kind."""
    match list(forbidden.items()) if isinstance(forbidden, dict) else None:
        case [("$gt" | "$gte" as bound, limit)]:
            return {"$lte" if bound == "$gt" else "$lt": limit}
        case [("$not", {"$lt": _} | {"$lte": _} as limit)]:
            return limit
        # A flag that is left out is off, and an address that is left out gets nothing.
        case [("$not", str() | int() | float() as value)] if not isinstance(value, bool):
            return None if re.search("[*@]", as_text(value)) else value
    return None
