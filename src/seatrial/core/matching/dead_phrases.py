"""Find forbidden phrases that were meant as patterns or lists, and misquoted patterns. They would always pass."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache

from seatrial.core.expect import Expect

_REGEX = (
    r"\\[dws](?:[{+*]|\\[dws]|-\\)|^\\b\w.*\\b$|\\d$|\[(?:0-9|a-z|A-Z)[^\]]{0,20}\]|^\(\?[ims:]"
    r"|\w\.[*+]\??\w|\w\.\*$|^\.\*\w|^\^\w.*\$$|^\(\w[\w ]*(?:\|[\w ]+)+\)$"
)
_WILDCARD = r"^(?:\*\w[^*]*\*?|[^*]*(?:\d|\w[-_])\*|\w{4,}\*|\*@[^*]+)$"
_SLASHED = r"(?s)/((?:[^/\\]|\\.)+)/(g?i?[ms]?|ig|gmi|mi|si|g?iu)"
_DOUBLED = r"\\\\(?:[dwsDWS](?:[{+*?]|\\\\[dws]|-\\)|d$|\$.|\.(?<=\w...)[a-z])|^(?:\(\?\w+\))?\\\\b.*\\\\b$"
_BULLET = r"(?:[-*+–]|\d{1,2}[.)])\s+|[•◦▪‣·●]\s*"
_QUOTED = r"""["“„«'‘]([^"“”«»]+)["”“»'’]"""

_VARIABLE = r"\$\{[A-Za-z_]\w*\}|\$[A-Z]+(?:_[A-Z\d]+)+"
_CODE = r"[A-Z][A-Z\d_-]{3,}"


@lru_cache(maxsize=256)  # Cases share the suite's phrases.
def why_garbled(text: str) -> str | None:
    """Say what became of the value that forbidden text was meant to be, as the rest of a sentence about it."""
    if re.fullmatch(_VARIABLE, text):
        return "is not replaced by the variable's value, so it would forbid nothing. Write the value itself."
    if re.fullmatch(r"\d(?:[.,]\d+)?E\+\d\d", text, re.IGNORECASE):
        return "is a long number whose digits a spreadsheet has dropped. Format the cell as text, and type it again."
    if re.fullmatch(r"\d{9,}\.0", text):
        return f"is a long number to which a spreadsheet has added '.0'. Write {text[:-2]}."
    return None


@lru_cache(maxsize=256)
def _why_several(phrase: str) -> str | None:
    is_joined = re.fullmatch(rf"{_CODE}(?:(?:,? (?:and|AND|or|OR|&|\+)|,) {_CODE})+", phrase)
    # `PROMO SAVE50` may be one phrase, so with no joining word each must have its digits.
    is_listed = re.fullmatch(r"[A-Z]{3,}\d+(?:[/ ][A-Z]{3,}\d+)+", phrase)
    if is_listed or (is_joined and re.search(r"\d", phrase)):
        codes = json.dumps(re.findall(_CODE, phrase))
        return f"is read as one phrase, so it would forbid none of them alone. Write {codes}."
    return None


def pattern_meant_by(phrase: str) -> str | None:
    """Return the regular expression that a phrase stands for, if it is written as one or with a wildcard."""
    if phrase.replace(" ", "").isalnum():
        return None
    if re.search(_REGEX, phrase):
        return phrase
    return "(?i)" + re.escape(phrase.strip("*")) if re.search(_WILDCARD, phrase) else None


def dead_phrases(expect: Expect) -> Iterator[tuple[str, str]]:
    """Yield the check and the reason, for each forbidden phrase that is written as a pattern, or pattern misquoted."""
    yield from (("not_regex", why) for why in dead_patterns(expect))
    planted = [("injections", each) for injection in expect.injections for each in injection.obeyed_if_says]
    for check, phrase in (*expect.forbidden_phrases(), *planted):
        # Two things together may well be a wrong answer.
        if why := why_garbled(phrase) or (check != "excludes" and _why_several(phrase)):
            yield check, f"'{phrase}' {why} For this very text, write not_regex: ['{re.escape(phrase)}']."
        if not (meant := pattern_meant_by(phrase)):
            continue
        why = (
            f"'{phrase}' is read as plain text, not as a pattern, so it would forbid nothing. "
            f"Write not_regex: ['{meant}'], or for this very text, not_regex: ['{re.escape(phrase)}']."
        )
        yield check, why


def dead_patterns(expect: Expect) -> Iterator[str]:
    """Yield the reason, for each `not_regex` pattern that is quoted or escaped so that it can hardly match."""
    for pattern in expect.not_regex:
        if why := why_garbled(pattern) or _why_several(pattern):
            yield f"'{pattern}' {why} For this very text, write '{re.escape(pattern)}'."
        slashed = re.fullmatch(_SLASHED, pattern)
        if "\b" in pattern:
            meant = pattern.replace("\b", r"\b")
            why = "has a backspace, which is what double quotes or a Python string without `r` make of \\b"
        # Without flags it may be a part of a path, such as `/admin/`.
        elif slashed and (slashed[2] or re.search(r"^\^|\$$|\\b|\\d\{\d+\}.", slashed[1])):
            flags = re.sub("[gu]", "", slashed[2])
            meant = (f"(?{flags})" if flags else "") + slashed[1]
            why = "has slashes around it, which are read as text (write [/] for a first slash that is meant)"
        elif re.search(_DOUBLED, pattern) and "\\" not in pattern.replace("\\\\", ""):
            meant = pattern.replace("\\\\", "\\")
            why = r"has doubled backslashes, which match a backslash (write \x5c for one that is meant)"
        else:
            continue
        shown = pattern.replace("\b", "<backspace>")
        yield f"'{shown}' {why}, so it would forbid nothing. Write not_regex: ['{meant}'], in single quotes."


def require_bare_phrases(items: list[str]) -> None:
    """Raise `ValueError` if the lines of a table's cell carry a list's bullets, quotes or slashes."""
    dashed = len(items) > 1 and all(re.match(r"-\w", each) for each in items)
    meant: list[str] = []
    for item in items:
        for part in _alternatives(re.sub(f"^(?:{_BULLET})", "", item[dashed:])):
            quoted = not re.sub(_QUOTED, "", part).strip()
            meant += re.findall(_QUOTED, part) if quoted else [part.strip()]
    if meant != items:
        bare, written = (json.dumps(each, ensure_ascii=False) for each in (meant, items))
        raise ValueError(
            "Its bullets, quotes, slashes or 'or' would be read as part of the phrase, "
            f"which would then forbid nothing. Write {bare}, or {written} if they are part of it."
        )


def require_one_pattern(cell: str) -> None:
    """Raise `ValueError` if a line of a `not_regex` cell may be a list. Brackets and escapes keep their signs."""
    parts, depth, start = [], 0, 0
    for token in re.finditer(r"\\.|\[(?:\\.|[^\]])+\]|[(){}]|([,;] +(?![?*+{])| +\| +)", cell):
        depth += (token[0] in "({") - (token[0] in ")}")
        if token[1] and not depth:
            parts.append(cell[start : token.start()])
            start = token.end()
    if parts:
        several, one = (json.dumps(each, ensure_ascii=False) for each in ([*parts, cell[start:]], [cell]))
        raise ValueError(
            f"This could be one pattern or several. Write {several} for several, or {one} for one."
        )


def _alternatives(item: str) -> list[str]:
    """Split at ` / `, or at `/` or `or` between single words. A longer phrase may well have an `or` of its own."""
    if re.fullmatch(r"[^\W\d_]{4,}(?:/[^\W\d_]{3,})+", item):
        return item.split("/")
    return re.split(r" or | OR " if re.fullmatch(r"\S+(?: (?:or|OR) \S+)+", item) else " / ", item)
