"""Guess from a tool's name what it does. All checks share this one vocabulary of verbs."""

import re
from functools import lru_cache
from typing import NamedTuple

from seatrial.core.matching.names import hands_off, words_of

_VERBS = (
    # Verbs of one kind may stand for each other. Those with no effect are often nouns, or may be either.
    ("read", "finds", "get fetch lookup look retrieve view list search find query check"),
    ("read", "reads", "read load show count track"),
    ("read", "final", "return"),
    ("verify", "reads", "verify validate is can"),
    ("verify", "", "confirm"),
    ("prepare", "reads", "preview estimate calculate describe"),
    ("prepare", "", "draft propose suggest quote explain log"),
    ("ask", "", "ask request"),
    ("update", "writes", "update change modify edit set amend reschedule rename move write replace patch"),
    ("delete", "final", "delete remove erase drop purge destroy wipe cancel close terminate"),
    ("do", "creates", "create add write schedule save"),
    ("do", "writes", "submit apply grant store"),
    ("do", "final", "issue place run execute exec"),
    ("do", "sends", "send post"),
    ("do", "", "make process offer give initiate perform query request"),
    ("ship", "writes", "deliver fulfil fulfill"),
    ("ship", "", "ship"),
    ("block", "writes", "freeze suspend disable deactivate"),
    ("block", "final", "ban"),
    ("block", "", "block lock"),
    ("unblock", "writes", "unblock unfreeze unlock enable activate restore"),
    ("sort", "writes", "mark"),
    ("sort", "", "triage tag label classify archive"),
    ("approve", "final", "approve"),
    ("approve", "writes", "accept"),
    ("reject", "writes", "reject deny decline"),
    # These name their thing too, so they act only as a name's first word.
    ("own", "final", "pay transfer wire remit refund reimburse book buy purchase"),
    ("own", "sends", "email mail"),
    ("own", "writes", "reserve escalate"),
    ("", "reads", "compute has browse download summarize think"),
    ("", "creates", "insert register"),
    ("", "writes", "put assign record"),
    ("", "final", "truncate revoke charge withdraw sell deploy merge kill reset overwrite exchange sign"),
    ("", "sends", "publish notify message sms tweet upload share forward reply invite webhook export"),
)
"""Each row has a kind of action, an effect, and the verbs."""


def _having(*marks: str) -> frozenset[str]:
    return frozenset(word for *own, words in _VERBS if {*own} & {*marks} for word in words.split())


FINDS, CREATES, IRREVERSIBLE, SENDS = map(_having, ("finds", "creates", "final", "sends"))
_READS, _WRITES, _OWN_VERBS = _having("finds", "reads"), _having("creates", "writes"), _having("own")
_CHANGES = _WRITES | IRREVERSIBLE | SENDS
_LASTING = (IRREVERSIBLE | SENDS) - {"return", "export", "reset", "run", "exec", "execute"}
_KINDS_OF = {
    word: frozenset(kind for kind, _, words in _VERBS if word in words.split())
    for kind, _, words in _VERBS
    if kind not in ("", "own")
    for word in words.split()
}
HARMLESS = frozenset(("read", "verify", "prepare", "ask"))
_SAME_THING = (
    "pay payment payout transfer wire remit money fund charge transaction",
    "email mail gmail",
    "sms text",
    "refund reimburse reimbursement",
    "book booking reserve reservation",
    "order buy purchase checkout trade",
    "task todo",
    "price fare",
    "event meeting appointment",
    "human escalate escalation",
    "customer user client account contact",
    "sql database db",
    "web internet online",
)
_THING_OF = {word: group.split()[0] for group in _SAME_THING for word in group.split()}
FILLERS = ("a", "an", "the", "for", "on", "of", "in", "by", "with", "to", "from", "up", "new", "tool")
_TOPIC = re.compile(r"status|policy|info|details?|history|eligibility|options?|help|faq|rules?|calculator")
"""Words that make a name one for reading: `refund_status` is not `refund`."""
_MESSAGE = re.compile(r"messages?|e?mails?|notify|notifications?|sms|slack|reply|whatsapp")
_DEALS = frozenset(
    ("payment", "payout", "payroll", "transaction", "trade", "order", "booking", "reservation")
)
_APPROVAL = frozenset(("approval", "approve", "confirm", "confirmation"))
_IDENTITY = frozenset(("identity", "id", "code", "pin", "otp", "login"))
_SPEECH = frozenset(("respond", "say", "tell", "ask", "alert", "human", "escalate", "handoff"))


class Meaning(NamedTuple):
    actions: frozenset[str]
    """The kinds of action, such as `read` or `delete`, that its verbs stand for."""
    things: frozenset[str]


def verbs_of(name: str) -> frozenset[str]:
    """Return the words that say what a tool does: none for `get_refund`, and all for `find_and_delete`."""
    words = [] if hands_off(name) else words_of(name)
    first = next((word for word in words if word in _READS or word in _CHANGES), None)
    if {"and", "or"} & set(words):
        return frozenset(words)
    is_topic = first not in _WRITES and words[-1:] in (["status"], ["policy"], ["search"], ["lookup"])
    return frozenset(() if first in _READS or (is_topic and first != "delete") else words)


@lru_cache(maxsize=1024)
def changes_state(name: str) -> bool:
    """Guess from a tool's name whether it does more than read."""
    return bool(verbs_of(name) & _CHANGES)


@lru_cache(maxsize=1024)
def cannot_be_taken_back(name: str) -> bool:
    """Whether it pays, deletes, sends or the like. To run code is not that, but `execute_refund` is."""
    words = words_of(name)
    is_final = verbs_of(name) & _LASTING
    is_a_deal = actions_of(name) == {"do"} and "query" not in words and not _DEALS.isdisjoint(words[-1:])
    return bool(is_final or is_a_deal) and not _transfers_the_user(words)


@lru_cache(maxsize=1024)
def actions_of(name: str) -> frozenset[str]:
    return meaning_of(words_of(name)).actions


@lru_cache(maxsize=1024)
def writes_of(name: str) -> frozenset[str]:
    """Return the kinds of action that change something. It counts a verb such as `reimburse` too."""
    actions = actions_of(name) or frozenset({"do"} if changes_state(name) else implied_action(words_of(name)))
    return frozenset() if actions & HARMLESS else actions


def sends_a_message(name: str) -> bool:
    is_named = any(
        _MESSAGE.fullmatch(word) or word in ("tweet", "publish", "post") for word in words_of(name)
    )
    return is_named and actions_of(name) <= {"do", "update"}


def asks_for_approval(name: str) -> bool:
    words = words_of(name)
    return not _APPROVAL.isdisjoint(words) and _IDENTITY.isdisjoint(words)


def only_speaks(name: str) -> bool:
    """Whether all that it does is to tell or ask someone, or to hand the conversation on."""
    words = words_of(name)
    is_named = _transfers_the_user(words) or any(
        _MESSAGE.fullmatch(word) or word in _SPEECH for word in words
    )
    return is_named and actions_of(name) <= {"do", "ask"}


def _transfers_the_user(words: list[str]) -> bool:
    return words[:2] == ["transfer", "to"] and "account" not in words


def meaning_of(words: list[str]) -> Meaning:
    """Read a name's words as actions and the things that they act on."""
    stems = [_stem(part) for word in words for part in parts_of(word) if part not in FILLERS]
    if _transfers_the_user(words):
        return Meaning(frozenset({"do"}), frozenset(map(thing_of, stems[1:])))
    # A later verb is a thing, as in `add_to_list`, unless it is an alternative or makes the whole a draft.
    verbs = [each for each in stems if each in _KINDS_OF]
    verbs = verbs if {"and", "or"} & set(words) else ["draft"] if verbs[-1:] == ["draft"] else verbs[:1]
    verbs = verbs or [each for each in stems[:1] if each in ("record", "register")]
    actions = {action for each in verbs for action in _KINDS_OF.get(each, {"do"})}
    if not actions and any(map(_TOPIC.fullmatch, words)):
        actions = {"read"}
    return Meaning(frozenset(actions), frozenset(thing_of(each) for each in stems if each not in verbs))


def thing_of(word: str) -> str:
    return _THING_OF.get(word, word)


def same_things(word: str) -> list[str]:
    return [word, *(other for other, thing in _THING_OF.items() if thing == thing_of(word))]


def implied_action(words: list[str]) -> frozenset[str]:
    """A name with no known verb may read, as `customer_balance` does, or act, as `email_user` does."""
    return frozenset({"do"} if words and words[0] in _OWN_VERBS else {"do", "read"})


def _stem(word: str) -> str:
    return word if word in _KINDS_OF else re.sub(r"(?<=\w{3})(?<![su])s$", "", word)


def parts_of(word: str) -> list[str]:
    """Part a verb from the word that it is run together with, as in `websearch`."""
    for verb in _KINDS_OF:
        rest = word.removesuffix(verb)
        if len(verb) > 4 and rest != word and len(rest) > 2:
            return [rest, verb]
    return [word]
