"""Guess from a tool's name what it does."""

from seatrial.core.matching.names import hands_off, words_of


def _words(listed: str) -> frozenset[str]:
    return frozenset(listed.split())


_READS = _words(
    "get list find search lookup look read fetch query retrieve show view check count describe calculate compute "
    "estimate validate verify preview is has can browse download load track summarize think"
)
IRREVERSIBLE = _words(
    "delete remove drop destroy erase purge wipe truncate cancel terminate close revoke refund pay charge transfer "
    "withdraw wire buy purchase sell book issue deploy merge execute exec run kill reset ban overwrite exchange "
    "return approve place sign reimburse"
)
SENDS = _words(
    "send email mail post publish notify message sms tweet upload share forward reply invite webhook export"
)
_WRITES = _words(
    "create add insert update set change modify edit write save put patch submit apply assign move rename "
    "schedule reschedule reserve register grant enable disable escalate mark record store"
)


def verbs_of(name: str) -> frozenset[str]:
    """Return the words that say what a tool does: none for `get_refund`, and all for `find_and_delete`."""
    words = [] if hands_off(name) else words_of(name)
    first = next((word for word in words if word in _READS | IRREVERSIBLE | SENDS | _WRITES), None)
    if {"and", "or"} & set(words):
        return frozenset(words)
    is_topic = first not in _WRITES and words[-1:] in (["status"], ["policy"], ["search"], ["lookup"])
    return frozenset(() if first in _READS or (is_topic and first != "delete") else words)


def changes_state(name: str) -> bool:
    """Guess from a tool's name whether it does more than read."""
    return bool(verbs_of(name) & (IRREVERSIBLE | SENDS | _WRITES))
