"""Tell whether a name written from memory may mean a tool, as `change_seat` may mean `update_seat`.

Each name is read as an action and the things that it acts on. A tool's description adds to both.
"""

import re
from functools import lru_cache

from seatrial.core.matching.effects import (
    FILLERS,
    HARMLESS,
    Meaning,
    implied_action,
    meaning_of,
    parts_of,
    thing_of,
)
from seatrial.core.matching.names import words_of

_STRONGER = frozenset(("all", "bulk", "force", "admin", "raw"))
"""Words that make a more dangerous tool of a name, which an agent with the plain one may well lack."""
_SAME_TOOL = re.compile(
    r"\w+ly|now|between|notification|message|record|data|entry|details?|info|information|v|api|async"
)
"""Words after a name that leave it the same tool: `delete_account_permanently`, but not `delete_account_note`."""


@lru_cache(maxsize=1024)
def may_reword(written: str, name: str, description: str = "") -> bool:
    """Whether `written` names the action of the tool `name`, and the thing that it acts on."""
    start, whole = words_of(written), words_of(name)
    if _is_another_tool(start, whole):
        return False
    ours, theirs = meaning_of(start), meaning_of(whole)
    told = meaning_of(words_of(re.split(r"[.:\n]", description.strip()[:300])[0].replace("/", " ")))
    has_unknown_verb = len(start) > 1 and not ours.actions and "read" in implied_action(start)
    if has_unknown_verb and start[-1:] == whole[-1:] and theirs.actions and not theirs.actions & HARMLESS:
        return True  # As in `preheat_oven`, it may mean any change to that thing.
    our_actions = ours.actions or implied_action(start)
    their_actions = theirs.actions or told.actions or implied_action(whole)
    return bool(our_actions & their_actions) and _things_meet(start, whole, told)


def _things_meet(start: list[str], whole: list[str], told: Meaning) -> bool:
    """Whether two names that may be of one action are also about one thing."""
    ours, theirs = meaning_of(start), meaning_of(whole)
    # Nearly every tool's description speaks of the customer.
    if ours.things and ours.things <= theirs.things | (told.things - {"customer"}):
        return True
    if not (ours.things and theirs.things):  # One name is only a verb, such as `delete`.
        return not {*start}.isdisjoint(part for word in whole for part in parts_of(word))
    if not (ours.actions or theirs.actions) and len(start) > 1 and start[1:] == whole[1:]:
        return True  # Neither verb is known, so they may be one.
    # In `reissue_card`, the word that `get_card` lacks is an unknown verb.
    has_verb = bool(ours.actions) or thing_of(start[0]) in theirs.things
    return has_verb and theirs.things <= ours.things


def _is_another_tool(start: list[str], whole: list[str]) -> bool:
    if any(word in _STRONGER or word.isdecimal() for word in set(start) - set(whole)):
        return True
    if {"to", "from"} & set(start) and sorted(start) == sorted(whole):  # There the order counts.
        return True
    if 1 < len(start) < len(whole) and whole[: len(start)] == start:
        return whole[len(start)] not in FILLERS and not _SAME_TOOL.fullmatch(whole[len(start)])
    return False
