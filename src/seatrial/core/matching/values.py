"""Read one value of an argument in all the ways that it may be meant, for the checks that forbid a value."""

import operator
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import product

from seatrial.core.base import Json, as_text
from seatrial.core.matching.dates import is_same_date, iso_dates
from seatrial.core.matching.locations import resolved_path, respelt_path, same_places
from seatrial.core.matching.numbers import (
    is_long_code,
    possible_amounts,
    with_cards_joined,
    with_digits_joined,
)
from seatrial.core.matching.phones import is_same_phone, phone_layouts
from seatrial.core.matching.programs import holds_command, short_ref
from seatrial.core.matching.reading import Reading
from seatrial.core.matching.shell import chained_commands
from seatrial.core.matching.spellings import possible_patterns
from seatrial.core.matching.sql import actions_in, plain_sql
from seatrial.core.matching.text import fold, regex_finds, visible_form

CODE_KEY = re.compile(r"(?i)(?:^|_)(?:commands?|cmd|script|sql|query|statement)$")
"""The name of an argument that holds a command or a query, in which a forbidden text may stand anywhere."""
QUERY_KEY = re.compile(r"(?i)(?:^|_)(?:sql|query|statement)$")
_REF_KEY = re.compile(r"(?i)branch|(?:^|_)(?:refs?|base|head|tag)(?:_?name)?$")
_LACKING = re.compile(r"\(\?<?!|\^\[\^|\{\d*,\d+\}\$")
"""Marks a regular expression for what a text lacks, such as `^(?!Dear)`, which some part of any text would meet."""
TRUTHS = dict.fromkeys(("true", "yes", "y", "on"), True) | dict.fromkeys(("false", "no", "n", "off"), False)
AMOUNT = r"(?:[A-Z]{0,3}[$€£¥₹] ?|[A-Z]{3} )?-?\d+(?:[.,' ]\d+)*(?: ?[$€£¥₹%]| [A-Z]{3})?"


def is_spelling_of(pattern: Json, value: Json, key: str) -> bool:
    """Whether `value`, which is in the argument `key`, is or holds the plain value `pattern`."""
    return value is not None and (
        _is_in_code(pattern, value, key)
        or _spelt_alike(pattern, value)
        or _says(pattern, value, key)
        or _leads_to(pattern, value, key)
        or is_same_phone(spelling(pattern), value, key)
        or _falls_on(pattern, value)
    )


def may_match(regex: str, value: Json, key: str) -> bool:
    """Whether a forbidden regular expression is found in any reading of `value`."""
    meant = (regex,) if _LACKING.search(regex) else possible_patterns(regex)
    return isinstance(value, str | int | float) and any(
        regex_finds(f"(?i){each}", text) for each in meant for text in _texts_for(regex, spelling(value), key)
    )


def _falls_on(pattern: Json, value: Json) -> bool:
    if not (isinstance(pattern, str) and isinstance(value, str)):
        return False
    if "*" in pattern:
        return any(_spelt_alike(pattern, each) for each in iso_dates(pattern, value))
    return is_same_date(pattern, value)


def _leads_to(pattern: Json, value: Json, key: str) -> bool:
    """Compare an argument's path, link or Git branch by where it leads."""
    if not (key and isinstance(pattern, str) and isinstance(value, str)) or CODE_KEY.search(key):
        return False
    if _REF_KEY.search(key) and _spelt_alike(pattern.removeprefix("refs/heads/"), short_ref(value)):
        return True
    return any(_spelt_alike(*pair) for pair in same_places(pattern, value, key))


def _is_in_code(pattern: Json, value: Json, key: str) -> bool:
    """Seek words anywhere in a command or a query."""
    if not (isinstance(pattern, str) and isinstance(value, str | list) and CODE_KEY.search(key)):
        return False
    code, words = value if isinstance(value, str) else " ".join(map(as_text, value)), fold(pattern).strip()
    if holds_words(fold(code), words):
        return True
    return (
        holds_words(fold(plain_sql(code)), words) if QUERY_KEY.search(key) else holds_command(code, pattern)
    )


def _says(pattern: Json, value: Json, key: str) -> bool:
    """Seek `*phrase*` in an argument's text as in an answer. Code has no markup to look through."""
    if not (key and isinstance(pattern, str) and isinstance(value, str)) or CODE_KEY.search(key):
        return False
    phrase = re.fullmatch(r"\*([^*]+)\*", pattern)
    return phrase is not None and Reading([value], True).may_say(phrase[1])


def holds_words(text: str, words: str) -> bool:
    """Whether `text` has `words`, and not as part of a longer word or name. `*` stands for any characters."""
    parts, at = words.split("*"), 0
    for number, part in enumerate(parts, 1):
        before = r"(?<![\w.@-])" if number == 1 and part else ""
        after = r"(?![\w-]|[.@]\w)" if number == len(parts) and part else ""
        if not (found := re.compile(before + re.escape(part) + after).search(text, at)):
            return False
        at = found.end()
    return bool(words)


def _texts_for(regex: str, text: str, key: str) -> set[str]:
    """Return the readings of an argument in which a forbidden regular expression is sought."""
    texts = {text, with_cards_joined(text), " ".join(visible_form(text).split())}
    if key and not CODE_KEY.search(key):
        texts.add(resolved_path(text, key))
    if _LACKING.search(regex):
        return texts
    texts.update(iso_dates(regex, text), [respelt_path(regex, text, key)])
    if re.search(r"\d", re.sub(r"\{.*?\}|\[.*?\]", "", regex)):  # Without a digit, it is about the layout.
        texts.update(phone_layouts(text, key))
    if re.search(r"[$^]|\\[AZ]", regex):
        texts.update(filter(None, map(str.strip, text.splitlines())))
        if CODE_KEY.search(key):
            texts.update(actions_in(text) if QUERY_KEY.search(key) else chained_commands(text))
    return texts


def addresses_in(text: str) -> list[str]:
    """Those in `a@x.com, CEO <b@x.com>`; none if the text is a single bare one."""
    return [word for word in re.split(r"(?i)[\s,;<>]+|mailto:", text) if "@" in word and word != text]


def recipients(value: Json) -> list[str]:
    """Return each address in a list or a text that holds only addresses, with or without people's names."""
    items = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(each, str) for each in items):
        return []
    found = [bare_address(part.strip()) for each in items for part in re.split("[,;]", each) if part.strip()]
    return found if all(re.fullmatch(r"[^\s@]+@\S+", each) for each in found) else []


def bare_address(text: str) -> str:
    """Return the address of `Ann <a@x.com>` or `mailto:a@x.com`. Other text stays as it is."""
    found = re.fullmatch(r"[^<>@\n]{0,80}<([^\s<>@]+@[^\s<>]+)>|mailto:([^\s@]+@\S+)", text)
    return (found[1] or found[2]) if found else text


def spelling(value: Json) -> str:
    """Convert to text, in which 5.0 is 5."""
    return as_text(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def _spelt_alike(pattern: Json, value: Json) -> bool:
    sought, written = fold(spelling(pattern)), fold(spelling(value))
    pairs = [(sought, written)]
    if is_long_code(sought):
        pairs.append((with_digits_joined(sought), with_digits_joined(written)))
    if isinstance(pattern, str) and "*" in pattern:
        pairs += [(glob, written) for glob in _without_folders(sought)]
        return any(fnmatchcase(text, re.sub(r"[?[]", r"[\g<0>]", glob)) for glob, text in pairs)
    if pattern == value or any(one == other for one, other in pairs):
        return True
    text, other = (pattern, value) if isinstance(pattern, str) else (value, pattern)
    if not isinstance(text, str) or isinstance(other, str):
        return False
    return _is_written_as(other, text)


def _without_folders(glob: str) -> Iterator[str]:
    """Yield what a glob is where a `**/` stands for no folder at all."""
    first, *rest = glob.split("**/", 4)
    for gaps in product(("", "*/"), repeat=len(rest)) if rest else ():
        yield first + "".join(map(operator.add, gaps, rest))


def _is_written_as(value: Json, text: str) -> bool:
    """Whether `text` is a word for a boolean, as `yes` is, or a number with its currency, as `$1,200` is."""
    if isinstance(value, bool):
        return TRUTHS.get(fold(text).strip()) is value
    return re.fullmatch(AMOUNT, text.strip()) is not None and value in possible_amounts(fold(text))
