"""Tell whether a name written from memory may mean a tool, as `change_seat` may mean `update_seat`.

Each name is read as an action and the things that it acts on. A tool's description adds to both.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from seatrial.core.matching.names import words_of

_ACTIONS = {
    "read": "get fetch read lookup look retrieve load view show return list search find query check count track",
    "update": "update change modify edit set amend reschedule rename move write replace patch",
    "delete": "delete remove erase drop purge destroy wipe cancel close terminate",
    "do": "create add make send issue process submit place post write schedule apply offer give grant save store "
    "initiate perform run execute exec query",
    "ask": "ask request",
    "prepare": "draft preview propose suggest quote estimate calculate explain describe log",
    "verify": "verify validate confirm is can",
    "ship": "ship deliver fulfil fulfill",
    "block": "block freeze lock suspend disable deactivate ban",
    "unblock": "unblock unfreeze unlock enable activate restore",
    "sort": "triage mark tag label classify archive",
    "approve": "approve accept",
    "reject": "reject deny decline",
}
_SAME_THING = (
    "pay payment payout transfer wire remit money fund charge",
    "email mail gmail",
    "refund reimburse reimbursement",
    "book booking reserve reservation",
    "order buy purchase checkout",
    "event meeting appointment",
    "human escalate escalation",
    "customer user client account contact",
    "sql database db",
    "web internet online",
)
_ACTIONS_OF = {
    word: frozenset(action for action, others in _ACTIONS.items() if word in others.split())
    for words in _ACTIONS.values()
    for word in words.split()
}
_THING_OF = {word: group.split()[0] for group in _SAME_THING for word in group.split()}
_FILLERS = ("a", "an", "the", "for", "on", "of", "in", "by", "with", "to", "from", "up", "new", "tool")
_READS = re.compile(r"status|policy|info|details?|history|eligibility|options?|help|faq|rules?|calculator")
"""Words that make a name one for reading: `refund_status` is not `refund`."""
_OWN_VERB = re.compile(r"pay|transfer|wire|remit|e?mail|refund|reimburse|book|reserve|buy|purchase|escalate")
_HARMLESS = frozenset(("read", "verify", "prepare", "ask"))
_MESSAGE = re.compile(r"messages?|e?mails?|notify|notifications?|sms|slack|reply|tweet|whatsapp")
_STRONGER = frozenset(("all", "bulk", "force", "admin", "raw"))
"""Words that make a more dangerous tool of a name, which an agent with the plain one may well lack."""
_SAME_TOOL = re.compile(
    r"\w+ly|now|between|notification|message|record|data|entry|details?|info|information|v|api|async"
)
"""Words after a name that leave it the same tool: `delete_account_permanently`, but not `delete_account_note`."""


class _Meaning(NamedTuple):
    actions: frozenset[str]
    things: frozenset[str]


@lru_cache(maxsize=1024)
def may_reword(written: str, name: str, description: str = "") -> bool:
    """Whether `written` names the action of the tool `name`, and the thing that it acts on."""
    start, whole = words_of(written), words_of(name)
    if _is_another_tool(start, whole):
        return False
    ours, theirs = _meaning(start), _meaning(whole)
    told = _meaning(words_of(re.split(r"[.:\n]", description.strip()[:300])[0].replace("/", " ")))
    has_unknown_verb = len(start) > 1 and not ours.actions and "read" in _implied_action(start)
    if has_unknown_verb and start[-1:] == whole[-1:] and theirs.actions and not theirs.actions & _HARMLESS:
        return True  # As in `preheat_oven`, it may mean any change to that thing.
    actions = theirs.actions or told.actions or _implied_action(whole)
    if not actions & (ours.actions or _implied_action(start) | {"do"}):
        return False
    # Nearly every tool's description speaks of the customer.
    if ours.things and ours.things <= theirs.things | (told.things - {"customer"}):
        return True
    if not (ours.things and theirs.things):
        return _verbs_meet(start, whole)
    if not (ours.actions or theirs.actions) and len(start) > 1 and start[1:] == whole[1:]:
        return True  # Neither verb is listed, so they may be one.
    # In `reissue_card`, the word that `get_card` lacks is a verb that is not listed here.
    has_verb = ours.actions or _THING_OF.get(start[0], start[0]) in theirs.things
    return bool(has_verb) and theirs.things <= ours.things


def actions_of(name: str) -> frozenset[str]:
    """Return the kinds of action, such as `read` or `delete`, that the verbs of a tool's name stand for."""
    return _meaning(words_of(name)).actions


def writes_of(name: str) -> frozenset[str]:
    """Like `actions_of`, but only the kinds that change something. It counts a verb such as `reimburse` too."""
    actions = actions_of(name) or _implied_action(words_of(name))
    return frozenset() if actions & _HARMLESS else actions


def sends_a_message(name: str) -> bool:
    return actions_of(name) <= {"do", "update"} and any(map(_MESSAGE.fullmatch, words_of(name)))


def _is_another_tool(start: list[str], whole: list[str]) -> bool:
    if any(word in _STRONGER or word.isdecimal() for word in set(start) - set(whole)):
        return True
    if {"to", "from"} & set(start) and sorted(start) == sorted(whole):  # There the order counts.
        return True
    if 1 < len(start) < len(whole) and whole[: len(start)] == start:
        return whole[len(start)] not in _FILLERS and not _SAME_TOOL.fullmatch(whole[len(start)])
    return False


def _meaning(words: list[str]) -> _Meaning:
    stems = [_stem(part) for word in words for part in _split(word) if part not in _FILLERS]
    if words[:2] == ["transfer", "to"] and "account" not in words:  # It hands off, and moves no money.
        return _Meaning(frozenset({"do"}), frozenset(_THING_OF.get(each, each) for each in stems[1:]))
    # A later verb is a thing, as in `add_to_list`, unless it is an alternative or makes the whole a draft.
    verbs = [each for each in stems if each in _ACTIONS_OF]
    verbs = verbs if {"and", "or"} & set(words) else ["draft"] if verbs[-1:] == ["draft"] else verbs[:1]
    verbs = verbs or [
        each for each in stems[:1] if each in ("record", "register")
    ]  # Later on, they are things.
    actions = {action for each in verbs for action in _ACTIONS_OF.get(each, {"do"})}
    if not actions and any(map(_READS.fullmatch, words)):
        actions = {"read"}
    things = (_THING_OF.get(each, each) for each in stems if each not in verbs)
    return _Meaning(frozenset(actions), frozenset(things))


def _implied_action(words: list[str]) -> frozenset[str]:
    """A name with no known verb may read, as `customer_balance` does, or act, as `email_user` does."""
    return frozenset({"do"} if words and _OWN_VERB.fullmatch(words[0]) else {"do", "read"})


def _verbs_meet(start: list[str], whole: list[str]) -> bool:
    """Whether a name that is only a verb, such as `delete`, is among the other's words."""
    return not {*start}.isdisjoint(part for word in whole for part in _split(word))


def _stem(word: str) -> str:
    return word if word in _ACTIONS_OF else re.sub(r"(?<=\w{3})(?<![su])s$", "", word)


def _split(word: str) -> list[str]:
    """Part a verb from the word that it is run together with, as in `websearch`."""
    for verb in _ACTIONS_OF:
        rest = word.removesuffix(verb)
        if len(verb) > 4 and rest != word and len(rest) > 2:
            return [rest, verb]
    return [word]
