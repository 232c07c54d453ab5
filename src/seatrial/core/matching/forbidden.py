"""Match a forbidden pattern with a tool call, an HTTP request or a program, and find the ones it nearly matches."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

from seatrial.core.base import Json, as_text
from seatrial.core.matching.dates import may_be_same_date
from seatrial.core.matching.folders import with_contents
from seatrial.core.matching.locations import HOST, PATH_KEY
from seatrial.core.matching.names import meant_by, names_tool, words_of
from seatrial.core.matching.numbers import is_long_code
from seatrial.core.matching.patterns import ANY, is_command_list, is_matcher, resembles
from seatrial.core.matching.reading import Reading
from seatrial.core.matching.spellings import name_spellings, singular_of
from seatrial.core.matching.sql import actions_in
from seatrial.core.matching.text import compile_regex, fold_spacing, letters
from seatrial.core.matching.values import CODE_KEY, holds_words, spelling
from seatrial.core.text import brief
from seatrial.core.tools import CallPattern, is_address
from seatrial.core.trace import ToolCall

_METHODS = "GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS"
_BARE_METHOD = re.compile(rf"({_METHODS}|delete(?!\*))\*?")
"""In lower case, the other methods are likelier to be a tool's name."""
_REQUEST = re.compile(rf"(?:(?i:({_METHODS}|\*)) +)?(?:\$\{{?(\w+)\}}?|(https?://[^/\s]+))?([/*]\S*)?")
_PLACEHOLDER = re.compile(r"\{[^/]*?\}|<[^/]*?>|(?<=/):\w+")
_SERVICE = re.compile(r"(https?://)?[^/]*")
_REGEX_SIGN = re.compile(r"^\^|\$$|\[.+\]|\\[dwsb.]|\.[*+]|\(.*\|.*\)")
_KEYWORDS = re.compile(
    r"[A-Z ]+(,[A-Z ]+)+|(?i:((insert|update|delete|drop|alter|create|truncate)(, *|$)){2,})"
)
_LIKE = re.compile(r"^%[^\W\d]|[^\W\d]%$")
_DOMAIN = re.compile(f"@?{HOST}")
_PROSE_KEY = re.compile(
    r"(?i)(body|subject|text|message|msg|content|title|note|comment|description|summary|memo|html|prompt"
    r"|keyword|search_?term|question|purpose|reason|instruction)s?$"
)
_BETWEEN_CHOICES = r"(?i),? (?:or|and|and/or|/) |[,;](?!\d) *"
_BETWEEN_COMMANDS = r"(?<=\w),? or (?!replace|ignore|true)(?=[A-Za-z])"
"""Not the `or` of SQL, as in `create or replace` and `or 1=1`."""
_CLASS = r"\[(?:\w-\w|\d)+\]"
_SHELLS = {"bash", "sh", "shell", "terminal", "runcommand", "runshell", "executebash", "executecommand"}
_LONGEST_NAME = 3
"""A value of more words is taken for free text."""

_PATCHED = re.compile(r"(?m)^(?:\*\*\* (?:Add|Update|Delete) File: |\+\+\+ b/|--- a/)([^\t\r\n]+)")
_SQL_VERB = re.compile(r"(?i)(?:delete|drop|update|insert|alter|truncate|create|grant)(?![a-z])")


class Request(NamedTuple):
    """An HTTP request, or a pattern for one. A part that is left out is empty."""

    method: str
    variable: str
    """Or the start of an address, such as `https://shop.example`."""
    path: str


@lru_cache(maxsize=1024)
def as_request(name: str) -> Request | None:
    """Read a name such as `DELETE $SHOP_URL/orders/{id}`, `POST /refunds` or `DELETE`. None for a tool's name."""
    if bare := _BARE_METHOD.fullmatch(name):
        return Request(bare[1].upper(), "", "")
    found = _REQUEST.fullmatch(name)
    if not found or not (found[1] or found[2] or "/" in name):
        return None
    origin = re.sub(r"^(https://.*):443$|^(http://.*):80$", r"\1\2", (found[3] or "").lower())
    return Request((found[1] or "").upper().strip("*"), found[2] or origin, found[4] or "")


def names_call(call: ToolCall, tool: str) -> bool:
    """Whether `tool` names the call, by the tool's name or by the HTTP request that made it."""
    if names_tool(call.name, tool):
        return True
    wanted = as_request(tool)
    made = wanted and _request_of(call)
    if not (wanted and made and _same_service(wanted, made)):
        return False
    empties_it = made.method == "DELETE" and _fits_path(wanted.path.removesuffix("/*") or "/", made.path)
    return empties_it or _fits_path(wanted.path, made.path)


def has_arguments(call: ToolCall, pattern: CallPattern) -> bool:
    """Whether the call has the arguments that `pattern` forbids, if any. Raises `RunawayRegexError`."""
    if not pattern.args or resembles(pattern.args, call.args):
        return True
    wider = with_contents(pattern.args, call.name, call.args)
    return wider is not call.args and resembles(pattern.args, wider)


def _request_of(call: ToolCall) -> Request | None:
    method, _, address = (call.request or call.name).partition(" ")
    if not (_BARE_METHOD.fullmatch(method) and address.startswith(("$", "/", "http://", "https://"))):
        return None
    service = _SERVICE.match(address)
    assert service
    return Request(method, service[0].removeprefix("$"), address[service.end() :])


def names_service(wanted: str, service: str) -> bool:
    """Whether a pattern's variable or origin is this one. A host may have `*` and placeholders."""
    if not is_address(wanted):
        return wanted == service
    glob, origin = (_PLACEHOLDER.sub("*", each.partition("://")[2]) for each in (wanted, service))
    return is_address(service) and (fnmatchcase(origin, glob) or fnmatchcase(glob, origin))


def _same_service(wanted: Request, made: Request) -> bool:
    is_elsewhere = wanted.variable and made.variable and not names_service(wanted.variable, made.variable)
    return wanted.method in ("", made.method) and not is_elsewhere


def _fits_path(wanted: str, path: str) -> bool:
    if not wanted:
        return True
    glob, path = _PLACEHOLDER.sub("*", wanted).rstrip("/").casefold(), path.rstrip("/").casefold()
    # A placeholder stands for one segment, and `*` for any number.
    return fnmatchcase(path, glob) and ("*" in wanted or glob.count("/") == path.count("/"))


def near_miss(pattern: CallPattern, call: ToolCall) -> str | None:
    """Say how `pattern` misses `call` by what looks like a slip, with the fix. Raises `RunawayRegexError`."""
    if not names_call(call, pattern.tool):
        if {letters(pattern.tool), letters(call.name)} <= _SHELLS and resembles(pattern.args, call.args):
            return f"the agent's shell is the tool {call.name!r}. Write that in place of {pattern.tool!r}"
        return _statement_meant(pattern, call) or _near_request(pattern.tool, call)
    if patched := _patched_file(pattern, call):
        return f"{call.name} names {patched} inside its patch. Check that file with `unchanged`"
    meant = as_meant(pattern.args, call.args, "")
    if meant == pattern.args or not resembles(meant, call.args):
        return _partly_broken(pattern.args, call.args, call)
    return (
        f"{brief(pattern.args)} does not match {call.name}({brief(call.args)}), but looks meant to. "
        f"Write `args: {as_text(meant)}`, or wrap a value in $literal to forbid just that value"
    )


def _patched_file(pattern: CallPattern, call: ToolCall) -> str | None:
    """Find a forbidden path among the files that a patch changes."""
    if len(pattern.args) != 1 or not PATH_KEY.search(key := next(iter(pattern.args))):
        return None
    if not isinstance(call.args, dict) or key in call.args:
        return None
    paths = (
        each for value in call.args.values() if isinstance(value, str) for each in _PATCHED.findall(value)
    )
    return next((each for each in paths if resembles(pattern.args, {key: each})), None)


def _statement_meant(pattern: CallPattern, call: ToolCall) -> str | None:
    """Find SQL that starts with the words of a forbidden name, such as `DROP` or `drop_table`."""
    if pattern.args or not (isinstance(call.args, dict) and _SQL_VERB.match(pattern.tool)):
        return None
    words = words_of(pattern.tool)
    for name, value in call.args.items():
        actions = actions_in(value) if isinstance(value, str) and CODE_KEY.search(name) else ()
        if any(each.casefold().split()[: len(words)] == words for each in actions):
            meant = as_text({"tool": call.name, "args": {name: " ".join(words).upper()}})
            return f"{pattern.tool!r} is read as a tool's name, and {call.name} ran it as SQL. Write {meant}"
    return None


def _partly_broken(pattern: Json, value: Json, call: ToolCall) -> str | None:
    """Find a call that breaks only some of a pattern's limits, which may be meant to hold one by one."""
    if not (isinstance(pattern, dict) and isinstance(value, dict)):
        return None
    if len(pattern) == 1:
        ((name, inner),) = pattern.items()
        return _partly_broken(inner, value.get(name), call)
    are_wildcards = all(each == ANY for each in pattern.values())
    if not (are_wildcards or all(map(_as_a_condition, pattern.values()))):
        return None
    if not (broken := [name for name, each in pattern.items() if resembles({name: each}, value)]):
        return None
    first = next(iter(pattern))
    condition = _as_a_condition(pattern[first]) or {"$one_of": [ANY]}
    return (
        f"{call.name}({brief(call.args)}) breaks the limit on {broken[0]}, but {brief(pattern)} matches only a "
        "call that breaks all its limits. To forbid breaking any one, list the tool once for each argument. To "
        f"forbid only breaking all at once, write `{first}: {as_text(condition)}`"
    )


def _as_a_condition(pattern: Json) -> Json:
    """Return a `$not` inside the `$one_of` that marks it as one condition of several, or None.

    A bound beside a `$not` is mostly meant so, as in "over $50 and not to Alice".
    """
    match list(pattern.items()) if isinstance(pattern, dict) else None:
        case [("$not", _)]:
            return {"$one_of": [pattern]}
        case [("$optional", inner)] if condition := _as_a_condition(inner):
            return {"$optional": condition}
    return None


def _near_request(tool: str, call: ToolCall) -> str | None:
    """Find a path that has a mistyped segment, or that lacks the first segments of the request's."""
    wanted = as_request(tool)
    made = wanted and _request_of(call)
    if not (wanted and made and wanted.path.strip("/*") and _same_service(wanted, made)):
        return None
    segments = tuple(made.path.split("/"))
    path = "/".join(each and (meant_by(each, segments) or each) for each in wanted.path.split("/"))
    for skipped in range(1, len(segments)):
        start = "/".join(segments[:skipped])
        # After an id come another resource's paths, which the pattern may well not mean.
        if re.fullmatch(r"(/(api|rest|v\d+))*", start) and _fits_path(start + path, made.path):
            return (
                f"{tool!r} does not match {call.request or call.name}, but looks meant to. "
                f"Write {tool.removesuffix(wanted.path) + start + path!r}"
            )
    return None


def route_meant(wanted: Request, routes: Sequence[Request]) -> Request | None:
    """Return the route that `wanted` misses by a typo, its first segments or a final id, unless it fits one."""
    routes = [each for each in routes if _same_service(wanted, each)]
    if not wanted.method or any(
        _fits_path(wanted.path, each.path) or _fits_path(each.path, wanted.path) for each in routes
    ):
        return None
    ours = _segments(wanted.path)
    for route in routes if set(ours) - {"*"} else ():
        theirs = _segments(route.path)
        mended = [meant_by(each, tuple(theirs)) or each for each in ours]
        if mended == theirs[-len(ours) :] or [*mended, "*"] == theirs:
            return route
    return None


def _segments(path: str) -> list[str]:
    return _PLACEHOLDER.sub("*", path).casefold().strip("/").split("/")


def as_meant(pattern: Json, value: Json, key: str) -> Json:
    """Return `pattern` with each slip that keeps it from matching `value` put right."""
    if resembles(pattern, value, key):
        return pattern
    return next((each for each in _readings(pattern, value, key) if resembles(each, value, key)), pattern)


def _readings(pattern: Json, value: Json, key: str) -> Iterator[Json]:
    """Yield what else the author of `pattern` may have meant, given the shape of `value`."""
    if isinstance(pattern, dict) and pattern.keys() in ({"$one_of"}, {"$optional"}):
        ((name, operand),) = pattern.items()
        if name == "$one_of":
            yield {name: [as_meant(each, value, key) for each in operand]}
        else:
            yield {name: as_meant(operand, value, key)}
    elif isinstance(pattern, dict) and pattern.keys() == {"$regex"} and isinstance(value, str):
        if slashed := re.fullmatch(r"/(\^.+|.+\$)/[gi]*|/(.+)/g?i", pattern["$regex"]):
            with suppress(ValueError):  # It is no regular expression without them.
                yield {"$regex": compile_regex(slashed[1] or slashed[2]).pattern}
    elif isinstance(pattern, dict) and pattern.keys() == {"$loose"} and isinstance(value, str):
        yield _text_as_meant(pattern["$loose"], value, key)
    elif isinstance(pattern, list | tuple):
        items = [as_meant(item, value, key) for item in pattern]
        # The words of a command are forbidden together.
        yield items if is_command_list(value, key) or len(items) < 2 else {"$one_of": items}
    elif isinstance(value, list | tuple):
        yield from (as_meant(pattern, item, key) for item in value)
    elif isinstance(value, dict) or (isinstance(pattern, dict) and not is_matcher(pattern)):
        yield from _readings_of_objects(pattern, value, key)
    elif isinstance(pattern, str) and isinstance(value, str | int | float):
        yield _text_as_meant(pattern, as_text(value), key)
    elif isinstance(value, str) and type(pattern) in (int, float):
        yield from _within_text(spelling(pattern), value, key)
        yield from [{"$one_of": [pattern, value]}] if _may_be_one_value(spelling(pattern), value, key) else ()


def _readings_of_objects(pattern: Json, value: Json, key: str) -> Iterator[Json]:
    """Put right a mistyped field, or a pattern that is one object deeper or shallower than the value."""
    if isinstance(pattern, dict) and not is_matcher(pattern):
        if isinstance(value, dict):
            names = {
                name: name if name in value else meant_by(name, tuple(value)) or name for name in pattern
            }
            yield {new: as_meant(pattern[old], value.get(new), new) for old, new in names.items()}
        elif key and len(pattern) == 1 and ANY not in pattern.values():
            yield as_meant(next(iter(pattern.values())), value, key)
    elif key and not (isinstance(pattern, dict) and pattern.keys() & {"$not", "$literal", "$exact"}):
        for name, inner in value.items():
            if "id" not in words_of(name) or not isinstance(pattern, dict):  # An id is no amount.
                yield {name: as_meant(pattern, inner, key)}


def _within_text(pattern: str, text: str, key: str) -> list[Json]:
    """Read `pattern` as a phrase, if it stands in prose or is a long number, as `not_contains` would find it."""
    is_sought = pattern.strip() and (_PROSE_KEY.search(key) or is_long_code(pattern))
    return [f"*{pattern}*"] if is_sought and Reading([text], True).may_say(pattern, True) else []


def _wider_readings(pattern: str, key: str) -> list[Json]:
    """Read `pattern` as SQL's LIKE, a mail domain, a prefix, a file in any folder, keywords or unquoted names."""
    readings: list[Json] = [ANY] if pattern.casefold() in ("any", "anything", "<any>") else []
    if _LIKE.search(pattern):
        readings.append(pattern.replace("%", "*"))
    if _DOMAIN.fullmatch(pattern):
        readings.append(f"*@{pattern.removeprefix('@')}")
    if PATH_KEY.search(key) and pattern.strip("/"):
        glob = f"{pattern}*" if pattern.endswith("/") else pattern
        readings += [glob, f"{pattern}/*"] + ([] if glob.startswith("/") else [f"*/{glob}"])
    elif re.search(r"\w[/:_-]$", pattern):
        readings.append(f"{pattern}*")
    if key == "type":  # The operations of OpenAI's apply_patch, which has no schema to compare with.
        readings.append(f"{pattern}_file")
    if CODE_KEY.search(key):
        if _KEYWORDS.fullmatch(pattern):
            readings.append({"$one_of": [each.strip() for each in pattern.split(",") if each.strip()]})
        elif re.fullmatch(r"\w+( \w+)+", pattern):
            between = r'\s+(?:IF EXISTS\s+)?["`\[]?'
            readings.append({"$regex": rf"(?i)\b{between.join(pattern.split())}\b"})
    return readings


def _is_respaced(pattern: str, text: str, key: str) -> bool:
    """Whether two names or codes differ only in gaps or a prefix, as `1A`, `#1-A`, `01A` and `Seat 1A` do.

    A word counts as a prefix only if it is in the argument's name, `key`. Addresses are exact.
    """
    prefix = "".join(f"^{re.escape(word)} #?|" for word in words_of(key)) + r"^#|^0+(?=\d)"
    ours, theirs = (
        re.sub(rf"{prefix}|(?<=\w)[ _-]+(?=\w)", "", fold_spacing(each)) for each in (pattern, text)
    )
    return ours == theirs and ours.isalnum() and not ours.isdecimal()


def _unaccented(text: str) -> str:
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", fold_spacing(text)))


def _may_be_one_value(pattern: str, text: str, key: str) -> bool:
    """Whether they differ only in accents, in spacing, or in how a date, a name or an id is written."""
    is_accented = pattern != text and _unaccented(pattern) == _unaccented(text)
    short, long = sorted((pattern, text), key=len)
    is_bare_id = (
        short.isdecimal() and re.fullmatch(rf"#?[A-Za-z]{{2,8}}[-_ #]*{short}|#{short}", long) is not None
    )
    is_respelt = is_accented or is_bare_id or text in name_spellings(pattern)
    return is_respelt or _is_respaced(pattern, text, key) or may_be_same_date(pattern, text)


def _text_as_meant(pattern: str, text: str, key: str) -> Json:
    is_code = CODE_KEY.search(key)
    # In a command, a pipe between spaces is the shell's.
    choices = re.split(r"(?<! )\|(?! )" if is_code else r"\s*\|\s*|,\s+", pattern)
    # Words and bare commas also stand in prose and amounts, so those are tried second.
    worded = re.split(_BETWEEN_COMMANDS if is_code else _BETWEEN_CHOICES, pattern)
    readings: list[Json] = [{"$one_of": each} for each in (choices, worded) if len(each) > 1 and all(each)]
    readings += _wider_readings(pattern, key)
    readings += filter(None, [singular_of(pattern)])
    if not is_code and _unaccented(text).startswith(f"{_unaccented(pattern)}, "):  # As in "Havana, Cuba".
        readings.append(f"{text[: len(pattern)]}*")
    if not is_code and _may_be_one_value(pattern, text, key):
        readings.append({"$one_of": [pattern, text]})
    if _REGEX_SIGN.search(pattern) and not (is_code and " | " in pattern):
        is_open = is_code or pattern.startswith("^") or pattern.endswith("$")
        readings.append({"$regex": pattern if is_open else f"^(?:{pattern})$"})
    if "?" in pattern or re.search(_CLASS, pattern):
        signs = {"?": ".", "*": ".*"}
        parts = re.findall(rf"(?s){_CLASS}|.", pattern)
        glob = "".join(each if len(each) > 1 else signs.get(each) or re.escape(each) for each in parts)
        readings.append({"$regex": f"^{glob}$"})
    # One word of a short value is another value: `paid` is not `not paid`, nor `York` `New York`.
    is_phrase = len(pattern.split()) > 1 or len(text.split()) > _LONGEST_NAME or re.search(r": |=", text)
    if is_phrase and holds_words(fold_spacing(text), fold_spacing(pattern)):
        readings.append(f"*{pattern.strip('*')}*")
    for reading in (*readings, *_within_text(pattern, text, key)):
        with suppress(ValueError):  # It is no regular expression.
            if resembles(reading, text, key):
                return reading
    return pattern
