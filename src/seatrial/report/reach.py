"""Say what a change reached, and what sharing replies saved."""

import re
from collections.abc import Iterator

from seatrial.core.comparison import Comparison
from seatrial.core.text import counted
from seatrial.core.trace import RequestDifference
from seatrial.report.blocks import Block, Paragraph
from seatrial.report.format import dollars

_ADVICE = (
    "If that is not your change, make it the same for both agents so that they can share replies. "
    "For a date or a time, set `now` in the suite, which freezes the clock."
)
_MOMENT = re.compile(
    r"\d{4}-\d\d-\d\d|\d\d?/\d\d?/\d{2,4}|\d:\d\d(?::\d\d)?(?:\.\d+)?|\b[12]\d{9}(?:\d{3}|\d{6}|\d{9})?(?:\.\d+)?\b"
    r"|\b(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]* \d+"
)


def _is_in_a_moment(difference: RequestDifference) -> bool:
    """Return whether the two excerpts first differ within a date or a time."""
    pairs = enumerate(zip(difference.before, difference.after, strict=False))
    at = next((at for at, (old, new) in pairs if old != new), -1)
    return all(
        any(found.start() <= at <= found.end() for found in _MOMENT.finditer(text))
        for text in (difference.before, difference.after)
    )


def reach_blocks(comparison: Comparison, details: bool = True) -> Iterator[Block]:
    if reach := comparison.reach:
        text = f"{reach.different:,} of {counted(reach.cases, 'case')} sent a different request."
        is_timed = reach.difference and _is_in_a_moment(reach.difference)
        if reach.difference and (details or is_timed):
            text += f" First difference: {reach.difference.in_words}."
        if reach.answered_differently:
            text += (
                f" {counted(reach.answered_differently, 'case')} gave a different answer to the same replies."
            )
        yield Paragraph(text)
        if is_timed:
            yield Paragraph(_ADVICE, quiet=True)
    if comparison.baseline_crashes:
        yield Paragraph(f"{counted(comparison.baseline_crashes, 'trial')} of the baseline crashed.")
    if details and (spend := comparison.spend):
        paid = "" if spend.paid_usd is None else f"Both runs together spent {dollars(spend.paid_usd)}. "
        saved = f"Shared replies saved {dollars(spend.saved_usd)}; each agent's own cost counts them in full."
        yield Paragraph(paid + saved, quiet=True)
