"""Say what a change reached, and what sharing replies saved."""

from collections.abc import Iterator

from seatrial.core.comparison import Comparison
from seatrial.core.text import counted
from seatrial.report.blocks import Block, Paragraph
from seatrial.report.format import dollars

_ADVICE = (
    "If that is not your change, make it the same for both agents so that they can share replies. "
    "For a date or a time, set `now` in the suite, which freezes the clock."
)


def reach_blocks(comparison: Comparison) -> Iterator[Block]:
    if reach := comparison.reach:
        text = f"{reach.different:,} of {counted(reach.cases, 'case')} sent a different request."
        if reach.difference:
            text += f" First difference: {reach.difference.in_words}."
        yield Paragraph(text)
        if reach.difference and reach.different == reach.cases:
            yield Paragraph(_ADVICE, quiet=True)
    if spend := comparison.spend:
        paid = "" if spend.paid_usd is None else f"Both runs together spent {dollars(spend.paid_usd)}. "
        saved = f"Shared replies saved {dollars(spend.saved_usd)}; each agent's own cost counts them in full."
        yield Paragraph(paid + saved, quiet=True)
