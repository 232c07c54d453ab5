"""Find forbidden phrases that were meant as patterns or lists, and misquoted patterns. They would always pass."""

import json
import re
from collections.abc import Iterator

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


def _alternatives(item: str) -> list[str]:
    """Split at ` / `, or at `/` or `or` between single words. A longer phrase may well have an `or` of its own."""
    if re.fullmatch(r"[^\W\d_]{4,}(?:/[^\W\d_]{3,})+", item):
        return item.split("/")
    return re.split(r" or | OR " if re.fullmatch(r"\S+(?: (?:or|OR) \S+)+", item) else " / ", item)
