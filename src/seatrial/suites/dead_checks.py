"""Forbidden calls that, as written, no call could ever match. Each would pass for ever, so each is refused."""

import difflib
import re
from collections.abc import Collection, Iterator, Mapping
from fnmatch import fnmatchcase
from functools import lru_cache

from seatrial.core.base import Json
from seatrial.core.matching import MATCHERS
from seatrial.core.text import letters
from seatrial.core.tools import CallPattern, Tool

_COMPARISONS = {">": "$gt", ">=": "$gte", "<": "$lt", "<=": "$lte"}
_SLIP = 0.9
"""How alike two names are when one is the other mistyped. `get_user` and `set_user` fall short."""


def why_dead(pattern: CallPattern, tools: Mapping[str, Tool]) -> Iterator[str]:
    """An undeclared tool may be forbidden, since it can be the agent's own: only slips are found."""
    if pattern.tool not in tools:
        yield from _name_slips(pattern.tool, tools)
    elif isinstance(known := (tools[pattern.tool].parameters or {}).get("properties"), dict):
        for name in pattern.args:
            if name not in known and (meant := _meant(name, tuple(known))):
                yield f"{pattern.tool} has no parameter {name!r}, so this would forbid nothing. Did you mean {meant!r}?"
    for value in pattern.args.values():
        yield from _value_slips(value)


def _name_slips(name: str, tools: Collection[str]) -> Iterator[str]:
    if len(parts := re.split(r"\s*[,;|]\s*|\s+-", name.removeprefix("-"))) > 1:
        yield f"{name!r} is read as one tool, so it would forbid nothing. Write a list: [{', '.join(parts)}]"
    elif "*" in name:
        glob = name.replace(".*", "*")
        if not any(fnmatchcase(tool, name) for tool in tools) and any(
            fnmatchcase(tool, glob) for tool in tools
        ):
            yield f"{name!r} is not read as a regex, so it would forbid nothing. Write {glob!r}."
    elif (meant := _meant(name, tuple(tools))) and letters(meant) != letters(name):
        yield (
            f"There is no tool {name!r}, so this would forbid nothing. Did you mean {meant!r}? "
            "If it is another tool, add it to `tools`."
        )


def _value_slips(value: Json) -> Iterator[str]:
    if isinstance(value, str) and (found := re.fullmatch(r"([<>]=?)\s*(-?[\d.]+)", value.strip())):
        yield f"{value!r} is read as text, so it would forbid nothing. Write {{{_COMPARISONS[found[1]]}: {found[2]}}}."
    elif isinstance(value, dict) and "$literal" not in value:
        if len(value) == 1 and f"${(key := next(iter(value)))}" in MATCHERS:
            yield f"Without its $, {key!r} is read as a field's name. Write ${key}, or wrap the object in $literal."
        for item in value.values():
            yield from _value_slips(item)


@lru_cache(maxsize=1024)
def _meant(name: str, known: tuple[str, ...]) -> str | None:
    spellings = {each.casefold(): each for each in known}
    nearest = difflib.get_close_matches(name.casefold(), spellings, 1, _SLIP)
    return spellings[nearest[0]] if nearest else None
