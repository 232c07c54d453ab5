"""Tell whether an imported answer was given to its case's question. An equal id alone does not show it."""

import re
from collections.abc import Iterator

from seatrial.core.base import Json, as_text, leaves
from seatrial.core.case import Case
from seatrial.core.matching.text import fold
from seatrial.core.text import brief
from seatrial.files.scalars import shown
from seatrial.interop.rows import ImportedTrial
from seatrial.providers.api import text_of
from seatrial.providers.decoding import mapping, objects, parse_if_json

_WORD = re.compile(r"[0-9a-z]+|[^\W_]")
"""Other scripts go letter by letter, since some have no spaces."""


def require_same_question(imported: ImportedTrial, case: Case) -> None:
    """Raise `ValueError` if the file says what was asked, and that is not the case's input.

    Case, spacing and punctuation may differ, and a prompt may be wrapped around the question.
    """
    question = None if case.user_opens else _question_of(case)
    parts = [words for each in _texts(question) if (words := _words(each))]
    if not parts:
        return
    if imported.variables and _has_all([case.input, case.context], imported.variables):
        return
    for asked in _records(imported):
        if _words(asked) and not _has_all([asked, imported.variables], question):
            raise ValueError(
                f"This answers {shown(next(_texts(asked)))}, but the case's input is {brief(case.text)}. "
                "Give the row the id of its own case, or the case the input that was asked."
            )


def _question_of(case: Case) -> Json:
    if isinstance(case.input, str | dict):
        return case.input
    return [text_of(each.get("content")) for each in case.input if each.get("role") == "user"][-1:]


def _records(imported: ImportedTrial) -> Iterator[Json]:
    """Yield each account of what was asked. The user's messages come first, and the rest may quote the question."""
    if imported.variables:
        yield imported.variables
        return
    yield imported.asked
    calls = imported.trace.model_calls if imported.trace else []
    sent = [each for call in calls for each in objects(mapping(call.request).get("messages"))]
    messages = sent or imported.row.messages or ()
    roles = (each.get("role") for each in messages if each.get("role") not in ("system", "developer"))
    if next(roles, None) == "user":  # Otherwise the record starts after the question.
        given = [each for each in messages if each.get("role") in ("user", "system", "developer")]
        said = [
            text_of(each.get("content")) for each in sorted(given, key=lambda each: each["role"] != "user")
        ]
        yield said if said[0] else None


def _has_all(holder: Json, sought: Json) -> bool:
    words = _words(holder)
    return all(_words(each) in words for each in _texts(sought))


def _texts(value: Json) -> Iterator[str]:
    """Yield the texts in data, also in JSON that a text holds."""
    for each in leaves(value):
        inner = parse_if_json(each) if isinstance(each, str) and each[:1] in "[{" else each
        yield from map(as_text, leaves(inner))


def _words(value: Json) -> str:
    words = _WORD.findall(fold(" ".join(_texts(value))))
    return f" {' '.join(words)} " if words else ""
