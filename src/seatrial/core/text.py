"""Format values, counts and lists for messages."""

from bisect import bisect_left
from collections.abc import Sequence

import msgspec

from seatrial.core.base import Json


def one_line(value: Json) -> str:
    """Format as JSON, with a space after each comma and colon."""
    return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()


def brief(value: Json, limit: int = 120) -> str:
    """Format `value` as one line of JSON, cut to `limit` characters."""
    written = msgspec.json.encode(value[: limit + 1] if isinstance(value, str) else value).decode()
    return written if len(written) <= limit else written[:limit] + "…"


def common_length(one: str, other: str) -> int:
    """Return the length of the start that two texts share."""
    places = range(1, min(len(one), len(other)) + 1)
    return bisect_left(places, True, key=lambda length: one[:length] != other[:length])


def around(text: str, place: int, limit: int = 120) -> str:
    """Cut `text` to `limit` characters that hold `place`, with `…` for what is left out."""
    start = place - limit // 4 if place > limit // 2 and len(text) > limit else 0
    return "…" * bool(start) + text[start : start + limit] + "…" * (start + limit < len(text))


def around_difference(one: str, other: str, limit: int = 120) -> tuple[str, str]:
    """Cut two texts to `limit` characters each, so that both show where they first differ."""
    place = common_length(one, other)
    return around(one, place, limit), around(other, place, limit)


def brief_pair(one: Json, other: Json, limit: int = 120) -> tuple[str, str]:
    """Like `brief` for two values, each cut around the first difference."""
    first, second = (msgspec.json.encode(each).decode() for each in (one, other))
    first, second = around_difference(first, second, limit)
    return _reopened(first, one), _reopened(second, other)


def _reopened(cut: str, value: Json) -> str:
    return f'"{cut}' if isinstance(value, str) and cut.startswith("…") else cut


def counted(count: int, noun: str) -> str:
    """Format a count with its noun: `1 case`, `1,200 cases`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some_of(names: Sequence[str], most: int = 8, separator: str = ", ") -> str:
    """Join the first `most` names, and say how many more there are."""
    last = " " if separator == ", " else separator
    return separator.join(names[:most]) + (
        f"{last}and {len(names) - most:,} more" if len(names) > most else ""
    )
