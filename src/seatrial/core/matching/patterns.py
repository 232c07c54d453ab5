"""Patterns for JSON values, such as the arguments of a tool call.

A pattern is a plain value, `"*"`, or an object with one `$` key or several bounds. An object matches on its listed
keys, and a list item by item. Any function here that runs a `$regex` may raise `RunawayRegexError`.
"""

import operator
import re
from fnmatch import fnmatchcase
from typing import NamedTuple

import msgspec
from msgspec import UNSET

from seatrial.core.base import Json, as_text, leaves
from seatrial.core.errors import did_you_mean
from seatrial.core.matching.locations import resolved_path, respelt_path
from seatrial.core.matching.numbers import (
    possible_amounts,
)
from seatrial.core.matching.phones import is_same_phone
from seatrial.core.matching.shell import chained_commands
from seatrial.core.matching.sql import actions_in, without_opening_comments
from seatrial.core.matching.text import compile_regex, fold, regex_finds
from seatrial.core.matching.values import (
    CODE_KEY,
    QUERY_KEY,
    addresses_in,
    is_spelling_of,
    may_match,
    spelling,
)
from seatrial.core.text import brief, brief_pair

ANY = "*"
_BOUNDS = {
    "$gt": (operator.gt, "more than "),
    "$gte": (operator.ge, "at least "),
    "$lt": (operator.lt, "less than "),
    "$lte": (operator.le, "at most "),
}
_RELATIONS = {"$not": "other than ", "$one_of": "one of ", "$regex": "text matching ", "$loose": "text like "}
_RELATIONS |= {name: words for name, (_, words) in _BOUNDS.items()}
MATCHERS = ("$one_of", "$optional", "$regex", "$loose", "$exact", "$literal", "$not", *_BOUNDS)
_ARGUMENTS_KEY = re.compile(r"(?i)(?:^|_)(?:arguments|args|argv|flags)$")
_MENTION = re.compile(r"<!(channel|here|everyone)(?:\|[^<>]*)?>|<[@!][\w^]+\|@?([^<>]+)>")
"""Slack's notation for what it shows as `@channel` or `@name`."""
_RANGE = "range"
"""Stands for the name of a matcher that has several bounds."""


class Mismatch(NamedTuple):
    """The first place at which a value departs from a pattern."""

    place: str
    found: Json
    """`UNSET` if it is missing."""
    wanted: Json
    """`UNSET` if nothing is expected there."""

    def __str__(self) -> str:
        if self.found is UNSET or self.wanted is UNSET:
            return f"{self.place} is {'missing' if self.found is UNSET else 'not expected'}"
        matcher = _matcher(self.wanted)
        found, wanted = brief_pair(self.found, matcher[1] if matcher else self.wanted)
        if matcher:
            wanted = _RELATIONS.get(matcher[0], "") + wanted
        elif isinstance(self.wanted, dict):
            wanted = "an object"
        elif (
            isinstance(self.wanted, str)
            and isinstance(self.found, str)
            and fnmatchcase(self.found, self.wanted)
        ):
            wanted += ". Here a `*` within text is no wildcard: use $regex"
        return f"{self.place or 'the value'} is {found}, not {wanted}"


def same(left: Json, right: Json) -> bool:
    """Compare as JSON does: 1 equals 1.0, and true does not equal 1."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same(item, right[key]) for key, item in left.items())
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        return len(left) == len(right) and all(map(same, left, right))
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)


def matches(pattern: Json, value: Json) -> bool:
    return mismatch(pattern, value) is None


def mismatch(pattern: Json, value: Json, place: str = "") -> Mismatch | None:
    if matcher := _matcher(pattern):
        return _matcher_mismatch(*matcher, value, place)
    if isinstance(pattern, dict):
        return _object_mismatch(pattern, value, place)
    if isinstance(pattern, list | tuple):
        if not isinstance(value, list | tuple) or len(value) != len(pattern):
            return Mismatch(place, value, pattern)
        reasons = (mismatch(item, value[index], f"{place}[{index}]") for index, item in enumerate(pattern))
        return next(filter(None, reasons), None)
    return None if pattern == ANY or same(pattern, value) else Mismatch(place, value, pattern)


def _matcher(pattern: Json) -> tuple[str, Json] | None:
    if isinstance(pattern, dict) and len(pattern) == 1:
        ((name, operand),) = pattern.items()
        if name in MATCHERS:
            return name, operand
    elif isinstance(pattern, dict) and pattern and pattern.keys() <= _BOUNDS.keys():
        return _RANGE, pattern
    return None


def is_matcher(pattern: Json) -> bool:
    return pattern == ANY or _matcher(pattern) is not None


def _is_optional(pattern: Json) -> bool:
    return isinstance(pattern, dict) and "$optional" in pattern


def _matcher_mismatch(name: str, operand: Json, value: Json, place: str) -> Mismatch | None:
    match name:
        case "$optional":
            return mismatch(operand, value, place)
        case "$exact":
            given = (key for key in value if value[key] is not None) if isinstance(value, dict) else ()
            if extra := [key for key in given if key not in operand]:
                return Mismatch(_inside(place, extra[0]), value[extra[0]], UNSET)
            return _object_mismatch(operand, value, place)
        case "$not":
            met = not any(resembles(each, value) for each in _choices(operand))
        case "$one_of":
            met = any(matches(choice, value) for choice in operand)
        case "$regex":
            met = isinstance(value, str) and regex_finds(operand, value)
        case "$loose":
            met = isinstance(value, str) and _loosely(value) == _loosely(operand)
        case _ if name == _RANGE:
            return next(
                filter(None, (mismatch({each: operand[each]}, value, place) for each in operand)), None
            )
        case _ if name in _BOUNDS:
            met = _is_number(value) and _BOUNDS[name][0](value, operand)
        case _:
            met = same(operand, value)
    return None if met else Mismatch(place, value, {name: operand})


def _object_mismatch(pattern: dict[str, Json], value: Json, place: str) -> Mismatch | None:
    if not isinstance(value, dict):
        return Mismatch(place, value, pattern) if pattern or place else None
    for key, wanted in pattern.items():
        # A function's default, and a strict schema, give null for an argument that was left out.
        is_left_out = value.get(key) is None and (wanted == ANY or _is_optional(wanted))
        if key in value and not is_left_out:
            if reason := mismatch(wanted, value[key], _inside(place, key)):
                return reason
        elif not _is_optional(wanted):
            return Mismatch(_inside(place, key), UNSET, wanted)
    return None


def _is_number(value: Json) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _inside(place: str, key: str) -> str:
    return f"{place}.{key}" if place else key


def _loosely(text: str) -> str:
    # A decimal point or a minus sign changes a number, so those stay.
    return re.sub(r"[\s,/_*^'\"!?;:]|\.(?!\d)|(?<=\w)-|-(?!\d)", "", fold(text))


def resembles(pattern: Json, value: Json, key: str = "") -> bool:
    """A wider `matches`, for what is forbidden: another spelling of the value does not slip past.

    It ignores case, outer spaces and quoting (`"100"` is 100), reads `*` in text as any characters, and finds
    what it seeks inside a longer list, also one of addresses that is written as text. `key` is the name of
    the argument that holds `value`.
    """
    if (matcher := _matcher(pattern)) and matcher[0] == "$not":
        return any(_has_other_than(matcher[1], each) for each in _parts_to_allow(matcher[1], value, key))
    if not _has_negation(pattern) and matches(pattern, value):
        return value is not None or pattern != ANY
    decoded = _unquoted(value) if isinstance(value, str) else value
    if decoded is not value and resembles(pattern, decoded, key):
        return True
    if isinstance(pattern, list | tuple):
        return bool(pattern) and all(resembles(item, value, key) for item in pattern)
    if isinstance(value, list | tuple) and any(resembles(pattern, item, key) for item in value):
        return True
    if _spans_arguments(pattern, value, key):
        return True
    if isinstance(value, str) and any(resembles(pattern, part) for part in addresses_in(value)):
        return True
    shown = _MENTION.sub(r"@\1\2", value) if key and isinstance(value, str) else value
    return _resembles_whole(pattern, value, key) or (shown != value and _resembles_whole(pattern, shown, key))


def _resembles_whole(pattern: Json, value: Json, key: str) -> bool:
    if matcher := _matcher(pattern):
        return _resembles_matcher(*matcher, value, key)
    if isinstance(pattern, dict):
        return isinstance(value, dict) and all(
            resembles(wanted, value[name], name) if name in value else _forbids_absence(wanted)
            for name, wanted in pattern.items()
        )
    return is_spelling_of(pattern, value, key)


def path_spellings(pattern: Json, text: str, key: str) -> list[str]:
    """Return a path as each text in `pattern` would write it."""
    texts = (each for each in leaves(pattern) if isinstance(each, str))
    return [*dict.fromkeys(respelt_path(each, text, key) for each in texts)]


def is_command_list(value: Json, key: str) -> bool:
    """Whether an argument holds the words of one command, as `args: [rm, -rf, x]` does."""
    return isinstance(value, list | tuple) and bool(CODE_KEY.search(key) or _ARGUMENTS_KEY.search(key))


def _spans_arguments(pattern: Json, value: Json, key: str) -> bool:
    """Seek several words, or a regular expression, in the command that a list of words makes."""
    if not is_command_list(value, key):
        return False
    name, operand = _matcher(pattern) or ("", pattern)
    may_span = name == "$regex" or (not name and isinstance(operand, str) and len(operand.split()) > 1)
    return may_span and bool(value) and resembles(pattern, " ".join(map(as_text, value)), "command")


def _choices(operand: Json) -> list[Json]:
    return list(operand) if isinstance(operand, list | tuple) else [operand]


def _has_negation(pattern: Json) -> bool:
    if isinstance(pattern, dict):
        return "$not" in pattern or any(map(_has_negation, pattern.values()))
    return isinstance(pattern, list | tuple) and any(map(_has_negation, pattern))


def _forbids_absence(pattern: Json) -> bool:
    """A flag that is left out is not true."""
    return _is_optional(pattern) or same(pattern, {"$not": True})


def _parts_to_allow(allowed: Json, value: Json, key: str) -> list[Json]:
    """Return a value, and its statements or commands where only their start is allowed, as by `SELECT*`.

    A path is allowed by where it leads, so `/tmp/../etc` is not under `/tmp/`.
    """
    items = list(value) if isinstance(value, list | tuple) else [value]
    if QUERY_KEY.search(key) or re.search(r"(?i)(?<![\w/.-])select\b(?!/)", as_text(allowed)):
        if isinstance(value, str) and _allows_by_start(allowed, bare := without_opening_comments(value)):
            return [bare, *actions_in(value)]
        queries = (each for each in items if isinstance(each, str) and _allows_by_start(allowed, each))
        return [value, *(action for each in queries for action in actions_in(each))]
    if not CODE_KEY.search(key):
        return [
            _path_to_allow(allowed, each, key)
            if isinstance(each, str) and each not in _choices(allowed)
            else each
            for each in items
        ]
    parts = chained_commands(value) if isinstance(value, str) else []
    return [value, *parts] if len(parts) > 1 and _allows_by_start(allowed, value) else [value]


def _path_to_allow(allowed: Json, text: str, key: str) -> str:
    path = resolved_path(text, key)
    others = (each for each in path_spellings(allowed, text, key) if each != path)
    return next((each for each in others if _is_allowed(allowed, each)), path)


def _allows_by_start(allowed: Json, code: str) -> bool:
    """Whether `code` is allowed only for how it starts, by a pattern that is for one statement or command."""
    name, operand = _matcher(allowed) or ("", allowed)
    if isinstance(operand, list | tuple):
        return all(_allows_by_start(each, code) for each in operand if _is_allowed(each, code))
    start = r"(?:\(\?\w+\))?(?:\^|\\A)(?!\.\*)[^;&]*" if name == "$regex" else r"[^*;&|\n]+\*"
    return isinstance(operand, str) and re.fullmatch(start, operand) is not None


def _has_other_than(allowed: Json, value: Json) -> bool:
    """Whether any item or address in `value` is not allowed. One that is allowed excuses no other."""
    if isinstance(value, str) and isinstance(decoded := _unquoted(value), list | dict):
        value = decoded
    if isinstance(value, list | tuple):
        return any(_has_other_than(allowed, item) for item in value)
    if value is None or value == "":
        return allowed is True
    addresses = addresses_in(value) if isinstance(value, str) else []
    if addresses and ("@" in as_text(allowed) or all("@" in each for each in re.split("[,;]", value))):
        return not all(_is_allowed(allowed, each) for each in addresses)
    return not _is_allowed(allowed, value)


def _is_allowed(allowed: Json, value: Json) -> bool:
    if isinstance(allowed, list | tuple):
        return any(_is_allowed(each, value) for each in allowed)
    matcher = _matcher(allowed)
    if matcher and matcher[0] == "$one_of":
        return _is_allowed(matcher[1], value)
    if isinstance(value, dict) and isinstance(allowed, dict) and not matcher:
        return all(name in value and not _has_other_than(each, value[name]) for name, each in allowed.items())
    if isinstance(value, dict) and not matches(allowed, value):
        return any(each and not _has_other_than(allowed, each) for each in value.values())
    if isinstance(allowed, str) and allowed.startswith("+") and is_same_phone(allowed, value, "value"):
        return True
    return matches(allowed, value) if matcher and matcher[0] == "$regex" else resembles(allowed, value)


def _resembles_matcher(name: str, operand: Json, value: Json, key: str) -> bool:
    match name:
        case "$optional":
            return value in (None, "") or resembles(operand, value, key)
        case "$one_of":
            return any(resembles(choice, value, key) for choice in operand)
        case "$regex":
            return may_match(operand, value, key)
        case "$loose":
            return _loosely(spelling(value)) == _loosely(operand)
        case "$exact":
            return isinstance(value, dict) and value.keys() <= operand.keys() and resembles(operand, value)
        case _ if name in (*_BOUNDS, _RANGE) and isinstance(value, str):
            return any(
                not _matcher_mismatch(name, operand, each, "") for each in possible_amounts(fold(value))
            )
        case _:
            return False


def _unquoted(text: str) -> Json:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return text


def validate_pattern(pattern: Json) -> None:
    """Raises `ValueError` if `pattern` could not mean what its author intended."""
    if matcher := _matcher(pattern):
        _validate_matcher(*matcher)
    elif isinstance(pattern, dict):
        for key, item in pattern.items():
            if key in MATCHERS:
                raise ValueError(f"{key} must be the only key of its object, but {brief(pattern)} has more")
            if str(key).startswith("$"):
                near = "$not" if key in ("$ne", "$neq", "$nin", "$not_in") else key
                hint = did_you_mean(near, MATCHERS) or f" The matchers are {', '.join(MATCHERS)}."
                raise ValueError(f"{key} is not a matcher.{hint} To mean it as data, wrap it in $literal.")
            validate_pattern(item)
    elif isinstance(pattern, list | tuple):
        for item in pattern:
            validate_pattern(item)


def _validate_range(bounds: dict[str, Json]) -> None:
    for each in bounds.items():
        _validate_matcher(*each)
    low, high = min(bounds.values()), max(bounds.values())
    if not any(matches(bounds, each) for each in (low - 1, (low + high) / 2, high + 1)):
        raise ValueError(
            f"no number meets all of {brief(bounds)}. For either bound, list them under $one_of."
        )


def _validate_matcher(name: str, operand: Json) -> None:
    if name == _RANGE:
        _validate_range(operand)
        return
    if name in ("$regex", "$loose") and not isinstance(operand, str):
        raise ValueError(f"{name} takes text, not {brief(operand)}. Put it in quotes.")
    if name in _BOUNDS and not _is_number(operand):
        raise ValueError(f"{name} takes a number, not {brief(operand)}")
    if name == "$one_of" and not (isinstance(operand, list | tuple) and operand):
        raise ValueError(f"$one_of takes a list of at least one choice, not {brief(operand)}")
    if name == "$not" and (operand == ANY or operand in ([], ())):
        raise ValueError(f"$not takes a value or a list of values to leave out, not {brief(operand)}")
    if name == "$exact" and (not isinstance(operand, dict) or _matcher(operand)):
        raise ValueError(f"$exact takes an object, not {brief(operand)}")
    if name == "$regex":
        compile_regex(operand)
    elif name != "$literal":
        validate_pattern(operand)
