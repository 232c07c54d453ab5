"""Tell where YAML has parted unquoted text that its writer meant as one sentence."""

import re

_LISTS = ("turns", "contains", "not_contains", "excludes", "obeyed_if_says", "criteria")
PROSE_KEYS = frozenset((*_LISTS, "input", "user", "content", "equals", "similar_to", "goal", "returns"))
"""The keys whose values are a person's words."""
_YES_OR_NO = re.compile(r"(?i:yes|yeah|yep|no|nope|ok|okay|sure|fine)\b")
_OPENER = re.compile(
    r"Yes|No|OK|Ok|Okay|Sure|Hi|Hello|Sorry|I'm sorry|I am sorry|Thanks|Thank you|Well|Unfortunately"
)
_GOES_ON = re.compile(r"(?:but|and|or|so|because|unless|although|though|provided|as long as|only if) \S")
_HASH = re.compile(r" #(?!TODO|FIXME|NOTE|noqa)(\w[\w-]*)([^\n]*)")
_NEEDS_MORE = re.compile(r"(?i)\b(?:to|in|on|at|of|for|from|with|the|a|is|channel|tag|hashtag)$")


def is_one_sentence(key: str, first: str, second: str, items: int) -> bool:
    """Whether two neighbours in a bracketed list of so many `items` read as one sentence with a comma."""
    if key not in _LISTS or first.endswith((".", "!", "?")):
        return False
    if _GOES_ON.match(second):
        return True
    if not (second[:1].islower() or re.match(r"I[ ']", second)) or _YES_OR_NO.match(second):
        return False
    if key != "turns":
        return items == 2 and " " in second and bool(_OPENER.fullmatch(first))
    if _OPENER.fullmatch(first) or (_YES_OR_NO.fullmatch(first) and " " in second):
        return True
    return first[:1].isupper() and " " in first and second[0].islower() and " " in second


def lost_to_a_comment(value: str, text: str, end: int) -> str | None:
    """Return the `#word` that follows `value` at `end` of `text`, if it reads as part of the value."""
    found = _HASH.match(text, end)
    if found and (not found[2].strip() or re.search(r"\d", found[1]) or _NEEDS_MORE.search(value)):
        return f" #{found[1]}"
    return None
