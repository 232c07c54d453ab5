"""Format values, counts and lists for messages."""

from collections.abc import Sequence

import msgspec

from seatrial.core.base import Json


def one_line(value: Json) -> str:
    """As JSON, with a space after each comma and colon."""
    return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()


def brief(value: Json, limit: int = 120) -> str:
    """`value` as one short line of JSON, for a message."""
    written = msgspec.json.encode(value[: limit + 1] if isinstance(value, str) else value).decode()
    return written if len(written) <= limit else written[:limit] + "…"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some_of(names: Sequence[str], most: int = 8, separator: str = ", ") -> str:
    """The first few, and how many more there are."""
    last = " " if separator == ", " else separator
    return separator.join(names[:most]) + (
        f"{last}and {len(names) - most:,} more" if len(names) > most else ""
    )
