"""Match names across naming conventions and typos."""

import difflib
import re
from collections.abc import Collection
from fnmatch import fnmatchcase
from functools import lru_cache

from seatrial.core.errors import did_you_mean
from seatrial.core.matching.text import letters
from seatrial.core.text import some_of

_MISTYPED_LIKENESS = 0.9
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_]+")
_SYNONYMS = (
    {"to", "recipient", "receiver", "email", "addres", "destination"},
    {"to", "recipient", "phone", "mobile"},
    {"amount", "total", "sum", "value", "price", "cost"},
)
"""Words for one argument, without a final s."""
PROSE_NAMES = frozenset(
    ("body", "text", "message", "content", "note", "notes", "comment", "description", "summary", "reason")
)
"""Words that name an argument of free text."""
STRUCTURED_ANSWER = re.compile(r"final_result(_\w+)?")
"""pydantic-ai has the model give its answer as a call of this."""
_HANDOFF = re.compile(r"(?:transfer|handoff)_(?:back_)?to_(?:\w+_)?(?:agent|supervisor)")
_PEOPLE = frozenset(("human", "live", "person", "real"))


def gives_the_answer(name: str) -> bool:
    """Whether a framework has its model answer by calling a tool of this name."""
    return name == "final_answer" or bool(STRUCTURED_ANSWER.fullmatch(name))


def hands_off(name: str) -> bool:
    """Whether a tool of this name passes the conversation to another agent, and not to a person."""
    return bool(_HANDOFF.fullmatch(name)) and _PEOPLE.isdisjoint(words_of(name))


def words_of(name: str) -> list[str]:
    """Split a name in any convention into its words, in lower case, without its prefix."""
    return list(_words_of(name))


@lru_cache(maxsize=1024)
def _words_of(name: str) -> tuple[str, ...]:
    return tuple(word.casefold() for word in _WORD.findall(re.split(r"__|[./:]", name)[-1]))


def names_alike(one: str, other: str) -> bool:
    """Whether two arguments may be one: `amount` and `amount_usd`, or `to` and `recipients`."""
    ours, theirs = ({word.removesuffix("s") for word in words_of(each)} for each in (one, other))
    if ours and theirs and (ours <= theirs or theirs <= ours):
        return True
    return "id" not in ours ^ theirs and any(ours & each and theirs & each for each in _SYNONYMS)


@lru_cache(maxsize=4096)
def names_tool(name: str, tool: str) -> bool:
    """Whether `name` is `tool`, also as `deleteAccount` or with a prefix (`mcp__crm__delete_account`)."""
    spellings = (name, re.split(r"__|[./:]", name)[-1])
    if "*" in tool:
        return any(fnmatchcase(each.casefold(), tool.casefold()) for each in spellings)
    return letters(tool) in map(letters, spellings)


@lru_cache(maxsize=1024)
def meant_by(name: str, known: tuple[str, ...]) -> str | None:
    """Return the known name of which `name` is a typo. `set_user` is not a typo of `get_user`."""
    spellings = {each.casefold(): each for each in known}
    if nearest := difflib.get_close_matches(name.casefold(), spellings, 1, _MISTYPED_LIKENESS):
        return spellings[nearest[0]]
    # One slip takes a short name below that likeness.
    alike = (each for each in known if each[:1] == name[:1] and one_typo_apart(letters(each), letters(name)))
    return next(alike, None)


def choices(name: str, known: Collection[str]) -> str:
    """Return a sentence with the nearest of `known`, or else with all of them. It has a leading space."""
    return did_you_mean(name, known) or f" There are: {some_of(list(known), 20) or 'none'}."


def one_typo_apart(left: str, right: str) -> bool:
    """Whether two words of five or more letters differ by one added, dropped, changed or swapped letter."""
    if min(len(left), len(right)) < 5 or left == right or not (left + right).isalpha():
        return False
    at = next((at for at, pair in enumerate(zip(left, right, strict=False)) if pair[0] != pair[1]), None)
    if at is None:
        return abs(len(left) - len(right)) == 1
    left, right = left[at:], right[at:]
    return left[1:] in (right, right[1:]) or left == right[1:] or left[1::-1] + left[2:] == right
