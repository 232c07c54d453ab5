"""Format values, counts and lists for messages."""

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


def counted(count: int, noun: str) -> str:
    """Format a count with its noun: `1 case`, `1,200 cases`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some_of(names: Sequence[str], most: int = 8, separator: str = ", ") -> str:
    """Join the first `most` names, and say how many more there are."""
    last = " " if separator == ", " else separator
    return separator.join(names[:most]) + (
        f"{last}and {len(names) - most:,} more" if len(names) > most else ""
    )
