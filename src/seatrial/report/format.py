"""Format numbers, times and users' text the same way in every report."""

import re
from collections.abc import Callable
from datetime import UTC, datetime

from seatrial.core.verdict import Acceptance

IN_JSON = "--json lists them all"
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str, most: int | None = None) -> str:
    """Spell out control characters. With `most`, also put the text on one line and cut it to that length."""
    if most is not None:
        read = most * 20  # Enough to fill the line, unless nearly all of it is spacing.
        line = " ".join(text[:read].split())
        text = line if len(line) <= most and len(text) <= read else f"{line[: most - 1]}…"
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def figure(value: float | None, places: int = 2) -> str:
    return "unknown" if value is None else f"{value:,.{places}f}"


def utc(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def acceptance_text(acceptance: Acceptance, run_id: str) -> str:
    """Say who accepted a review, when and why, on one line."""
    earlier = f", for run {acceptance.run}" if acceptance.run not in (None, run_id) else ""
    reason = " ".join(acceptance.reason.split())
    return printable(f"By {acceptance.by} on {utc(acceptance.at)}{earlier}: {reason}")


def percent(share: float | None) -> str:
    return "unknown" if share is None else f"{share:.1%}"


def signed_points(difference: float) -> str:
    return f"{difference * 100:+.1f}"


def dollars(amount: float | None) -> str:
    """Format an amount in cents, or to three significant digits if it is under a dollar."""
    if amount is None:
        return "unknown"
    size, sign = abs(amount), "-" * (amount < 0)
    if size >= 0.9995 or size == 0:
        return f"{sign}${size:,.2f}"
    digits = f"{float(f'{size:.3g}'):.12f}".rstrip("0").ljust(4, "0")
    return f"{sign}${digits}"


def duration(ms: float | None) -> str:
    if ms is None:
        return "unknown"
    return f"{ms / 1000:,.1f} s" if abs(ms) >= 1000 else f"{ms:.0f} ms" if abs(ms) >= 10 else f"{ms:.1f} ms"


UNITS: dict[str, Callable[[float], str]] = {"latency_ms": duration, "cost_usd": dollars}
"""How to format each metric that is not a rate."""


def first_of(shown: int, total: int) -> str:
    return f"The first {shown:,} of {total:,}."


def and_more(count: int, where: str = IN_JSON) -> str:
    return f"and {count:,} more; {where}"
