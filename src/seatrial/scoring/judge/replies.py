"""Parse and validate a judge's reply. Nothing has a default: a reply that is not a clear verdict is unusable."""

import json
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar

import msgspec
from msgspec.structs import replace

from seatrial.core.base import Json, Share
from seatrial.core.dimension import Rating
from seatrial.core.judgement import PASS_MARK
from seatrial.core.text import brief
from seatrial.providers.base import Prompt
from seatrial.providers.client import strict_object
from seatrial.providers.decoding import unfenced
from seatrial.scoring.judge.evidence import Evidence

T = TypeVar("T")

_EXPLANATION = "explanation"
"""Claude may refuse a schema with a field called `reasoning`, as an attempt to extract its own."""
_FORMERLY = "reasoning"


class UnusableReplyError(Exception):
    def __init__(
        self, kind: Literal["refusal", "cut", "malformed", "invented_evidence"], reason: str
    ) -> None:
        super().__init__(reason)
        self.kind = kind


class DimensionRating(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A judge's score for one dimension, with its supporting quotations."""

    quotes: tuple[str, ...]
    reasoning: str = msgspec.field(name=_EXPLANATION)
    score: Rating
    confidence: Share


class Choice(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A judge's choice between two trials, with its supporting quotations."""

    quotes: tuple[str, ...]
    reasoning: str = msgspec.field(name=_EXPLANATION)
    winner: Literal["first", "second", "tie"]


# The evidence comes first, so that the model has written it before it decides.
_GROUNDS = {"quotes": {"type": "array", "items": {"type": "string"}}, _EXPLANATION: {"type": "string"}}
_MARK = strict_object(
    _GROUNDS | {"score": {"type": "integer", "enum": [1, 2, 3, 4, 5]}, "confidence": {"type": "number"}}
)
CHOICE_SCHEMA = strict_object(_GROUNDS | {"winner": {"type": "string", "enum": ["first", "second", "tie"]}})


def marks_schema(names: Sequence[str]) -> dict[str, Json]:
    return strict_object(dict.fromkeys(names, _MARK))


def as_first_worded(prompt: Prompt) -> Prompt:
    """Return a judge's prompt as the recordings of Seatrial 0.1 have it."""
    system, *rest = prompt.messages
    words = system["content"].replace(f'"{_EXPLANATION}": a few', f'"{_FORMERLY}": a few', 1)
    schema = json.dumps(prompt.schema).replace(f'"quotes", "{_EXPLANATION}"', f'"quotes", "{_FORMERLY}"')
    schema = schema.replace(f'"{_EXPLANATION}": {{"type": "string"}}', f'"{_FORMERLY}": {{"type": "string"}}')
    return replace(prompt, messages=[system | {"content": words}, *rest], schema=json.loads(schema))


def decode_marks(text: str) -> dict[str, DimensionRating]:
    if not (marks := _decode(text, dict[str, DimensionRating])):
        raise UnusableReplyError("malformed", "it scored nothing")
    return marks


def read_marks(text: str, names: Sequence[str], evidence: Evidence) -> dict[str, DimensionRating]:
    marks = decode_marks(text)
    if marks.keys() != set(names):
        raise UnusableReplyError("malformed", f"it scored {brief([*marks])}, not {brief(names)}")
    for mark in marks.values():
        _check_quotes(mark.quotes, evidence.in_trace, evidence.in_task, needed=mark.score >= PASS_MARK)
    return marks


def read_choice(text: str, first: Evidence, second: Evidence) -> Choice:
    def in_either(quote: str) -> bool:
        return first.in_trace(quote) or second.in_trace(quote)

    choice = _decode(text, Choice)
    _check_quotes(choice.quotes, in_either, first.in_task, needed=choice.winner != "tie")
    return choice


def _decode(text: str, shape: type[T]) -> T:
    text = unfenced(text)
    try:
        # Encoding refuses half a character, which Python's decoder lets through and no store can hold.
        return msgspec.json.decode(msgspec.json.encode(_decoder.decode(text)), type=shape)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise UnusableReplyError("malformed", f"it is not the JSON asked for: {error}") from None


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Refuse a repeated key. It could be two verdicts, of which a parser would silently keep the last."""
    found = {
        _EXPLANATION if key == _FORMERLY and isinstance(value, str) else key: value for key, value in pairs
    }
    if len(found) < len(pairs):
        raise ValueError("a key is repeated")
    return found


_decoder = json.JSONDecoder(object_pairs_hook=_unique_keys)


def _check_quotes(
    quotes: Sequence[str], in_trace: Callable[[str], bool], in_task: Callable[[str], bool], *, needed: bool
) -> None:
    """Verify the quotations. The task may be quoted too, but only the agent's own work can support a pass."""
    supported = False
    for quote in filter(str.strip, quotes):
        if in_trace(quote):
            supported = True
        elif not in_task(quote):
            raise UnusableReplyError("invented_evidence", f"the quotation {brief(quote)} is not in the trace")
    if needed and not supported:
        raise UnusableReplyError("malformed", "it quotes nothing from the agent's answer or tool calls")
