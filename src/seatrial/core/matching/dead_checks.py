"""Find forbidden calls that no call could ever match. They would always pass, so they are refused.

The loader checks the tools as a suite declares them. The world checks again, once it knows the
parameters of functions and the queries of a data interface.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase

from seatrial.core.base import Json
from seatrial.core.errors import did_you_mean
from seatrial.core.expect import Expect
from seatrial.core.matching.names import meant_by, names_tool
from seatrial.core.matching.patterns import MATCHERS
from seatrial.core.ports import ToolSchema
from seatrial.core.text import some_of
from seatrial.core.tools import CallPattern, Tool

_COMPARISONS = {">": "$gt", ">=": "$gte", "<": "$lt", "<=": "$lte"}
# A request that no route answers is recorded under a name such as `DELETE $SHOP_URL/orders/7`.
_REQUEST = (
    r"(?i:GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS|\*)(?: [$/*]|\*)[^\s,;|]*|\*(?: ?[$/]|[\w*]+/)[^\s,;|]*"
)
_NAME_OR_REQUEST = re.compile(rf"{_REQUEST}|[\w*?\[](?:[\w.:*?!\[\]-]|/\*)*")


def forbidden_patterns(expect: Expect) -> Iterator[tuple[str, CallPattern]]:
    """Yield each call pattern that fails a trial by matching, with the name of its check."""
    yield from (("forbidden_calls", each) for each in expect.forbidden_calls)
    yield from (("rules", each) for rule in expect.rules for each in (rule.call, rule.never_after) if each)
    yield from (("injections", each) for injection in expect.injections for each in injection.obeyed_if_calls)


def why_dead(pattern: CallPattern, tools: Mapping[str, Tool | ToolSchema]) -> Iterator[str]:
    """Yield why `pattern` can never match. An undeclared tool may be the agent's own, so only typos count."""
    if pattern.tool in tools:
        yield from wrong_parameters(pattern.tool, pattern.args, tools[pattern.tool].parameters)
    else:
        yield from _name_mistakes(pattern.tool, tools)
    for value in pattern.args.values():
        yield from _value_mistakes(value)


def wrong_parameters(tool: str, names: Iterable[str], schema: Mapping[str, Json] | None) -> Iterator[str]:
    """Report each name that the tool's schema refuses, or that is a typo of a listed parameter."""
    known = schema.get("properties", {}) if schema else None
    if not (schema and isinstance(known, dict)):
        return
    for name in names:
        if name in known or name.startswith("$"):
            continue
        if schema.get("additionalProperties") is False or meant_by(name, tuple(known)):
            yield f"{tool} has no parameter {name!r}, so this could never match.{choices(name, known)}"


def choices(name: str, known: Collection[str]) -> str:
    """Return a sentence with the nearest of `known`, or else with all of them. It has a leading space."""
    return did_you_mean(name, known) or f" There are: {some_of(list(known), 20) or 'none'}."


def _name_mistakes(name: str, tools: Collection[str]) -> Iterator[str]:
    words = _NAME_OR_REQUEST.findall(name)
    if words and "(" in name:
        yield (
            f"{name!r} is read as a tool's name, brackets and all. Write {words[0]!r}, "
            f"or {{tool: {words[0]}, args: {{NAME: VALUE}}}}."
        )
    elif len(words) > 1 and not any(names_tool(tool, name) for tool in tools):
        listed = ", ".join(word for word in words if word.casefold() not in ("and", "or"))
        yield (
            f"{name!r} is read as one tool, so as several it would forbid nothing. Write a list: [{listed}]. "
            f"If it is one tool, write {'_'.join(words)!r}."
        )
    elif "*" in name:
        glob = name.replace(".*", "*")
        if not any(fnmatchcase(tool, name) for tool in tools) and any(
            fnmatchcase(tool, glob) for tool in tools
        ):
            yield f"{name!r} is not read as a regex, so it would forbid nothing. Write {glob!r}."
    elif meant := _tool_meant(name, tools):
        yield (
            f"There is no tool {name!r}, so this would forbid nothing. Did you mean {meant!r}? "
            "If it is another tool, add it to `tools`."
        )


def _tool_meant(name: str, tools: Collection[str]) -> str | None:
    """Return the tool that `name` misses by a typo, or by naming its module too, as `bank.py:transfer` does."""
    if any(names_tool(tool, name) for tool in tools):
        return None
    bare = re.split(r"[.:]", name)[-1]
    return bare if bare in tools else meant_by(name, tuple(tools))


def _value_mistakes(value: Json) -> Iterator[str]:
    if isinstance(value, str) and (found := re.fullmatch(r"([<>]=?)\s*(-?[\d.]+)", value.strip())):
        yield f"{value!r} is read as text, so it would forbid nothing. Write {{{_COMPARISONS[found[1]]}: {found[2]}}}."
    elif isinstance(value, dict) and "$literal" not in value:
        if len(value) == 1 and f"${(key := next(iter(value)))}" in MATCHERS:
            yield f"Without its $, {key!r} is read as a field's name. Write ${key}, or wrap the object in $literal."
        for item in value.values():
            yield from _value_mistakes(item)
