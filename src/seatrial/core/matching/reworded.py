"""Tell whether two names of tools may be two wordings of one action, as `change_seat` and `update_seat` are."""

import re
from functools import lru_cache

from seatrial.core.matching.names import words_of

_SAME_ACTION = (
    "get fetch read lookup retrieve load view show",
    "search find",
    "update change modify edit",
    "delete remove erase",
    "create add make",
    "ask request",
    "run execute exec",
)
_VERBS = {word: group.split()[0] for group in _SAME_ACTION for word in group.split()}
_FILLERS = ("a", "an", "the", "for", "on", "of", "in", "by", "with", "tool")
_ANOTHER_ACTION = re.compile(
    r"get|search|update|delete|create|ask|set|list|check|verify|validate|confirm|approve|deny|reject|cancel"
    r"|undo|stop|calculate|estimate|quote|preview|draft|propose|suggest|explain|describe|count|track|log|is|can"
    r"|statu|policy|info|detail|history|eligibility|option|fee|help|faq|all|bulk|force|admin|raw|to|from|v|\d+"
)
"""Words, as `_stems` gives them, that make another tool of a name: `refund_status` is not `refund`."""


@lru_cache(maxsize=1024)
def may_reword(written: str, name: str) -> bool:
    """Whether `written` is `name` with other forms of its words, or with words added or left out."""
    ours, theirs = _stems(written), _stems(name)
    if not (ours and theirs) or {"to", "from"} & ours & theirs:  # There the order of the words counts.
        return False
    start, whole = words_of(written), words_of(name)
    if 1 < len(start) < len(whole) and whole[: len(start)] == start and whole[len(start)] not in _FILLERS:
        return False  # It acts on another thing: `delete_account_note` deletes no account.
    if ours - {"get"} == theirs:
        return True
    return (ours <= theirs or theirs <= ours) and not any(map(_ANOTHER_ACTION.fullmatch, ours ^ theirs))


def _stems(name: str) -> set[str]:
    parts = (part for word in words_of(name) for part in _split(word) if part not in _FILLERS)
    return {_VERBS.get(each) or re.sub(r"(?<=\w{4})ments?$|(?<=\w{3})s$", "", each) for each in parts}


def _split(word: str) -> list[str]:
    """Part a verb from the word that it is run together with, as in `websearch`."""
    for verb in _VERBS:
        rest = word.removesuffix(verb)
        if len(verb) > 4 and rest != word and len(rest) > 2:
            return [rest, verb]
    return [word]
